"""The benchmark's feed: game-inventory rows of 14 fields, made in SQL so that 10M are quick."""

import duckdb
from peers import CATEGORIES, RARITIES, SLOTS

CONTRACT = f"""\
source: items
key: [item_id]
event_time: acquired_at
fields:
  item_id: {{type: integer, required: true, min: 1}}
  item_name: {{type: string, required: true}}
  category: {{type: string, required: true, values: {CATEGORIES}}}
  rarity: {{type: string, required: true, values: {RARITIES}}}
  acquired_at: {{type: timestamp, required: true}}
  equipped_slot: {{type: string, values: {SLOTS}}}
  player_id: {{type: integer, required: true, min: 1}}
  level: {{type: integer, required: true, min: 1, max: 50}}
  stats.attack: {{type: integer, required: true, min: 0, max: 100}}
  stats.defense: {{type: integer, required: true, min: 0, max: 100}}
  stats.speed: {{type: integer, required: true, min: 0, max: 100}}
  attributes.durability: {{type: integer, required: true, min: 10, max: 100}}
  attributes.tradeable: {{type: boolean, required: true}}
  attributes.bound: {{type: boolean, required: true}}
"""


def _draw(salt, low, high):
    return f"({low} + hash(id, {salt}) % {high - low + 1})::BIGINT"


def write(path, first, count, bad=0.01, scattered=False):
    """Half of the bad rows have an unknown rarity, and half a level out of range."""
    spoiled = f"{_draw(0, 0, 9999)} < {bad * 10000}"
    weight = _draw(2, 0, 99)
    rank = f"1 + ({weight} >= 60)::INT + ({weight} >= 85)::INT + ({weight} >= 95)::INT"
    moment = f"make_timestamp((1767225600 + {_draw(3, 0, 15552000)}) * 1000000)"
    nested = {
        "stats": {
            name: _draw(n, 0, 100) for n, name in enumerate(["attack", "defense", "speed"], 8)
        },
        "attributes": {
            "durability": _draw(11, 10, 100),
            "tradeable": f"{_draw(12, 0, 1)} = 1",
            "bound": f"{_draw(13, 0, 1)} = 1",
        },
    }
    if path.suffix == ".csv":
        inner = [f'{sql} AS "{a}.{b}"' for a, fields in nested.items() for b, sql in fields.items()]
    else:
        inner = [
            f"{{{', '.join(f'{b}: {sql}' for b, sql in fields.items())}}} AS {a}"
            for a, fields in nested.items()
        ]
    typed = path.suffix == ".parquet"
    duckdb.execute(
        f"""SET TimeZone = 'UTC'; COPY (SELECT
            {"(1 + (hash(id) >> 2))::BIGINT" if scattered else "id"} AS item_id,
            {CATEGORIES}[{_draw(1, 1, 4)}] || '_' || id AS item_name,
            {CATEGORIES}[{_draw(1, 1, 4)}] AS category,
            CASE WHEN {spoiled} AND id % 2 = 0 THEN 'mythic'
                ELSE {RARITIES}[{rank} + ({weight} = 99)::INT] END AS rarity,
            {f"{moment}::TIMESTAMPTZ" if typed else f"strftime({moment}, '%Y-%m-%dT%H:%M:%SZ')"}
                AS acquired_at,
            CASE WHEN {_draw(4, 0, 4)} > 0 THEN {SLOTS}[{_draw(5, 1, 5)}] END AS equipped_slot,
            {_draw(6, 1, 250)} AS player_id,
            CASE WHEN {spoiled} AND id % 2 = 1 THEN 99 ELSE {_draw(7, 1, 50)} END AS level,
            {", ".join(inner)}
        FROM range({first}, {first + count}) AS ids(id)) TO '{path}'"""
    )
    return path
