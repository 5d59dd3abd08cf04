"""Running the detectors in a second process, while the first one commits an earlier batch.

A thread would gain little, as both kinds of work hold Python's interpreter lock. `multiprocessing`
would import the user's own script again, and a fork would inherit the warehouse's lock.
"""

import pickle
import select
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import IO

from driftdesk.engine.detect.diagnose import diagnose
from driftdesk.engine.detect.inputs import Diagnosis, EarlierBatch, Observed
from driftdesk.engine.detect.stats.evidence import Evidence
from driftdesk.engine.model.startup import start_quickly

_GONE = (OSError, EOFError, pickle.UnpicklingError)


@dataclass
class Worker:
    """It only ever saves time: what it has not worked out is diagnosed in this process."""

    requests: IO[bytes]
    answers: IO[bytes]
    _ready: bool = False
    _begun: tuple[Observed, list[EarlierBatch]] | None = None
    _sent: dict[int, EarlierBatch] = field(default_factory=dict)
    """The last history, by `id`. The process has kept it, so only what is new is sent."""

    def is_ready(self) -> bool:
        """False while the process is starting, and once it has ended."""
        if not self._ready and select.select([self.answers], [], [], 0)[0]:
            self._ready = bool(self.answers.read(1))
        return self._ready

    def begin(self, batch: Observed, history: Sequence[EarlierBatch], evidence: Evidence) -> None:
        """Start on a diagnosis that is likely to be asked for next."""
        self._answer()
        wanted = {id(past): past for past in history}
        new = {key: past for key, past in wanted.items() if key not in self._sent}
        self._sent, self._ready = wanted, False
        with suppress(*_GONE):
            pickle.dump((batch, evidence, [*wanted], new), self.requests, pickle.HIGHEST_PROTOCOL)
            self.requests.flush()
            self._begun, self._ready = (batch, list(history)), True

    def diagnose(self, batch: Observed, history: Sequence[EarlierBatch]) -> Diagnosis:
        foreseen = self._begun == (batch, list(history))
        return (self._answer() if foreseen else None) or diagnose(batch, history)

    def _answer(self) -> Diagnosis | None:
        begun, self._begun = self._begun, None
        with suppress(*_GONE):
            return pickle.load(self.answers) if begun else None
        return None


@contextmanager
def started() -> Iterator[Worker]:
    # If a detector fails there, it fails here too, where its error is reported.
    command, pipe = [sys.executable, "-P", "-m", __name__], subprocess.PIPE
    process = subprocess.Popen(
        command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, pipesize=2**20
    )
    assert process.stdin and process.stdout
    try:
        yield Worker(process.stdin, process.stdout)
    finally:
        process.kill()
        process.communicate()


def _serve(requests: IO[bytes], answers: IO[bytes]) -> None:
    """Ends with an error when the other process does, however that ends."""
    start_quickly()
    history: dict[int, EarlierBatch] = {}
    answers.write(b"!")
    while True:
        answers.flush()
        batch, evidence, wanted, new = pickle.load(requests)
        history = {key: new.get(key) or history[key] for key in wanted}
        pickle.dump(
            diagnose(batch, [*history.values()], evidence), answers, pickle.HIGHEST_PROTOCOL
        )


if __name__ == "__main__":
    _serve(sys.stdin.buffer, sys.stdout.buffer)
