"""What repeated keys say about a feed."""

from driftdesk.engine.model.catalogue.causes import cause
from driftdesk.engine.model.catalogue.parts import rows_of
from driftdesk.engine.model.catalogue.words import Words
from driftdesk.engine.model.wording import counted, listed


@cause
def dropped_repeats(rows: int, superseded: bool) -> Words:
    if superseded:
        return Words(f"{counted(rows, 'row')} gave way to a newer row with the same key.")
    return Words(f"{counted(rows, 'row')} only repeated a key's row, and did not land twice.")


@cause
def deletes_or_superseded(rows: int) -> Words:
    return Words(f"{counted(rows, 'row')} deleted a key, or gave way to a newer row with the same.")


@cause
def repeated_hour(keys: int) -> Words:
    return Words(
        f"{counted(keys, 'key')} came twice in the hour that repeats when clocks go back. Both rows"
        " of each land with the same time, which is an hour out for one.",
        "Ask the producer for times with an offset, or dismiss this.",
    )


@cause
def would_retract_several(key: list[str], rows: int) -> Words:
    return Words(
        f"Landing this would retract {counted(rows, 'landed row')}, several for each of its own,"
        f" as {listed(key)} does not tell them apart.",
        "Correct the key and replay. If those rows are to go, accept the batch.",
    )


@cause
def out_of_order(time: str, rows: int) -> Words:
    return Words(
        f"{counted(rows, 'row')} gave way to a row with the same key and an earlier {time},"
        " because that one arrived later.",
        f"If {time} says which is newer, set order_by. Otherwise dismiss this.",
    )


@cause
def like_a_snapshot(source: str, last_batch: str, rows: int, read: int, conflicts: int) -> Words:
    advice = (
        "If each batch is the whole table, it is a snapshot:"
        f" driftdesk edit {source} --option snapshot true --replay."
    )
    return Words(
        _repeats(rows, read, conflicts),
        f"{advice} If this one corrects {last_batch}, ingest it with --replaces {last_batch}.",
        monitored_action=advice,
    )


@cause
def like_a_change_feed(source: str, time: str, rows: int, read: int, conflicts: int) -> Words:
    return Words(
        _repeats(rows, read, conflicts),
        "If each row is a newer state of its key, it is a change feed:"
        f" driftdesk edit {source} --option on_repeat latest --option order_by {time} --replay."
        " Otherwise discard the rows, or change the key.",
        discards_rows=True,
    )


def _repeats(rows: int, read: int, conflicts: int) -> str:
    return f"{rows_of(rows, read)} repeat a key, {conflicts:,} of them with other values."


@cause
def repeats_under_new_key(source: str, rows: int) -> Words:
    return Words(
        f"Since the key was changed, it repeats in {counted(rows, 'landed row')}.",
        f"Change the key back, or apply it to those rows with `driftdesk replay {source} --whole`.",
    )


@cause
def wrong_rows_for_keys(source: str, keys: int) -> Words:
    return Words(
        f"For {counted(keys, 'key')}, what has landed is not what the deliveries and the contract"
        " give.",
        f"To put that right: driftdesk replay {source} --whole",
    )


@cause
def leaves_out_fields(source: str, fields: list[str], rows: int) -> Words:
    return Words(
        f"In {counted(rows, 'row')}, an update leaves out {listed(fields)}, which its key has a"
        " value for. Does that keep the value, or clear it?",
        f"Answer once with driftdesk edit {source} --option on_absent keep --replay, or with clear"
        " in place of keep.",
    )
