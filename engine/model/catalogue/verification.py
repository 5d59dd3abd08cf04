"""What `verify` found."""

from driftdesk.engine.model.catalogue.causes import cause
from driftdesk.engine.model.catalogue.words import Words
from driftdesk.engine.model.wording import counted


@cause
def failed_verification(source: str, problem: str, more: int) -> Words:
    others = f" It found {counted(more, 'more problem')}." if more else ""
    return Words(
        f"Verification failed. {problem}{others}",
        f"Put that right, then end this with: driftdesk verify {source}",
    )
