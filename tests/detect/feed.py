"""A feed that goes through the gate and the detectors, and keeps its history in memory."""

import random
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import duckdb

from driftdesk.engine.contract.load import parse
from driftdesk.engine.detect.diagnose import diagnose, remember
from driftdesk.engine.detect.inputs import EarlierBatch
from driftdesk.engine.gate.run import Gate, Part, validate
from driftdesk.engine.pipeline.analyse import observe
from support import write_csv

START = datetime(2025, 3, 3, tzinfo=UTC)


class Feed:
    def __init__(self, folder, contract, rows, batches, every=timedelta(days=1)):
        """`rows` makes a batch from its number and a seeded generator."""
        self.file, self.every, self.make = folder / "batch.csv", every, rows
        self.contract = parse(f"source: feed\n{contract}", "feed.yaml").contract
        self.db, self.history = duckdb.connect(), []
        for _ in range(batches):
            self.history = self.extended(self.history, self.rows(len(self.history)))

    def rows(self, number=None):
        number = len(self.history) if number is None else number
        return self.make(number, random.Random(number))

    def findings(self, rows, history=None):
        history = history or self.history
        return diagnose(self.observed(rows, len(history)), history).findings

    def extended(self, history, rows):
        batch = self.observed(rows, len(history))
        kept = (batch.layout, batch.profile, remember(batch), [], None)
        return [*history, EarlierBatch(f"b-{len(history)}", batch.at, True, *kept)]

    def observed(self, rows, number):
        result = validate(self.db, Gate(self.contract), [Part(write_csv(self.file, rows), "batch")])
        at = START + (number + 1) * self.every
        return replace(observe(self.db, self.contract, result, at), timed=True)


def said(findings):
    return [(finding.severity, finding.kind, *finding.fields) for finding in findings]
