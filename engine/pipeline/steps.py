"""The five steps, top to bottom.

A new batch, a poll of a monitored table and an action that reads rows again all take them. They
differ only in the plan that they bring, and in what they report at the end.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from driftdesk.engine.ledger.commits import Commit
from driftdesk.engine.ledger.store import Store
from driftdesk.engine.model.errors import ConcurrentChange, WorkspaceBusy
from driftdesk.engine.pipeline.analyse import analyse
from driftdesk.engine.pipeline.apply import Decision, apply
from driftdesk.engine.pipeline.decide import decide
from driftdesk.engine.pipeline.departures import follow_table
from driftdesk.engine.pipeline.plan import Options, Plan, with_history
from driftdesk.engine.pipeline.settle import settle
from driftdesk.engine.pipeline.transaction import committing, in_turns
from driftdesk.engine.pipeline.validate import validate
from driftdesk.engine.system import sql

Result = TypeVar("Result")
_ATTEMPTS = 20


def run_steps(
    store: Store,
    receive: Callable[[sql.Connection], Plan],
    finish: Callable[[Commit, Plan, list[Decision]], Result],
    options: Options,
) -> Result:
    """Carry out the plan that `receive` makes from the ledger, and return what `finish` says of it.

    Only the last two steps and `finish` are in the transaction. If another command has outdated
    the plan by then, everything starts again.
    """
    for _ in range(_ATTEMPTS):
        with suppress(ConcurrentChange), store.session() as db:
            # 1. Receive: which rows of which batches, and with which recipes.
            with store.reading(db):
                plan = with_history(store, db, receive(db))

            # 2. Validate: typed values, a reason for each failure, a profile and a sample.
            with validate(store, db, plan, options) as validated:
                # 3. Analyse: compare each batch with its history.
                analysed = analyse(db, plan, validated, options.on_progress)

                with committing(store, db, plan, options) as commit:
                    decisions = []
                    for turn in in_turns(commit, analysed):
                        # 4. Decide: check keys and other sources, and give each row its state.
                        decided = decide(commit, turn, plan.accept)
                        # 5. Apply: move the rows, and then the others with their keys.
                        if not plan.report_only:
                            apply(commit, decided)
                            settle(store, commit)
                        decisions += decided
                    if plan.settles_every_key and not plan.table:
                        settle(store, commit, every_key=True)
                    of_files = plan.action == "ingest" and plan.targets[0].taken is None
                    if not (of_files or plan.report_only or plan.table):
                        follow_table(store, commit)
                    return finish(commit, plan, decisions)
    raise WorkspaceBusy("The source kept changing while its rows were validated. Try again.")
