"""The limits that decide whether a change is reported, and whether it may hold a batch.

A change must be unlikely and large. How unlikely follows from the false-alarm budget, in
stats/significance.py. How large, and on how much evidence, is set here. The contract's
`sensitivity` scales every smallest change. Constants of a single estimator, such as a histogram's
bins, stay beside it.
"""

# The false-alarm budget

FALSE_ALARMS = {"low": 0.00002, "normal": 0.002, "high": 0.03}
"""The chance that noise alone flags a batch, by sensitivity."""
EFFECT_SCALES = {"low": 1.5, "normal": 1.0, "high": 0.5}
"""What each smallest change is multiplied by."""
TESTS_PER_FIELD = 12
"""About how many tests share a field's part of the budget."""
TESTS_PER_BATCH = 8
"""The same for tests of the whole delivery, such as its size."""

# How much evidence is needed

FEWEST_ROWS = 3
"""Fewer changed rows than this are single values, and no change of the batch."""
SEGMENT_ROWS = 8
"""A segment with fewer rows has no share or level of its own."""
USUAL_VALUES = 20
"""Fewer earlier values give no usual range."""
FEWEST_BATCHES = 3
"""With fewer, the variation between batches is unknown."""
RHYTHM_BATCHES = 5
"""With fewer, a steady size or lag can be luck."""
LEARNING_BATCHES = 7
"""With fewer, a report says that only gross changes stand out."""
POOLED_BATCHES = 12
"""How many consecutive batches are taken together, at most, to show what one cannot."""

# Holding a batch, and offering a repair

HOLD_ROWS = 8
"""A few odd rows are likelier to be real, such as three short trips, than a fault of the feed."""
HOLD_HISTORY_ROWS = 50
"""The earlier values that a repair must be measured against."""
GROWTH_MARGIN = 3
"""A new unit is a step: this many times the largest one between two earlier batches."""
LEFT_AFTER_REPAIR = 0.3
"""A repair must bring the odd rows back. If more than this share stay odd, the cause is another."""

# Size

FEWER_ROWS = 0.12
"""Less than this is a quiet day, however steady the feed."""
MORE_ROWS = 0.25
"""Busy days lose no data, so it takes more."""
BUSY_DAY_TAIL = 1.5
"""They also have a longer tail, so it takes this many times the deviations."""
SNAPSHOT_ROWS = 0.02
"""A whole table has no quiet days."""
SIZE_GAP_ROWS = 5
"""Fewer rows than this are not missed in any feed."""
HOLIDAY_SIZE = 0.4
"""Until a feed has had a holiday, one may be this share of its quietest day."""
EXPLAINED_SIZE = 0.6
"""A cause that accounts for this share of the missing or extra rows is the only finding."""

# Entities

ENTITY_UNIQUE = 0.98
"""Fields name an entity if, with the time, they tell this share of a batch's rows apart."""
ENTITY_RECURS = 0.75
"""And if this share of a batch's entities were in the one before."""

# Relations

PROPORTIONAL = 0.7
"""The rank correlation from which one amount is measured against another in its row."""
BROKEN_RELATION = 0.1
"""The rise in rows that break a relation which nearly all earlier rows kept."""
SWAP_ODDS = 6
"""The log odds that two labels have changed places, where no earlier batch leaned that way."""
INTERVAL_ODDS = 5
"""The log odds by which one shift between two times must beat every other, and none."""

# Entities and snapshots

ROSTER_LAPSES = 0.05
"""One missing entity is news only if regulars have missed in at most this share of batches."""
SILENT_BATCHES = 4
"""A frequent feed's silent entity is reported this often within a day, even if it is accepted."""
LIVELY = 0.3
"""A reading can be stuck only if it repeated its last value at most this often."""
STUCK_READINGS = 6
"""Fewer equal readings in a row are a calm spell."""
REWRITTEN = 0.1
"""The rise in a snapshot's rows whose field has changed."""
REPLACED = 0.3
"""The share of a snapshot's keys that others have replaced."""
QUIET_TABLE = 0.5
"""A snapshot that has kept this share of its rows before may keep them all, and is not stale."""
NEW_MEANING = 0.9
"""A field that has lost the usual values of this share of its rows holds something else."""

# The smallest rises in a share of rows

IN_SEGMENT = 0.4
"""Inside one segment, whose mix of rows varies far more than the batch's."""
MORE_NULLS = 0.03
"""Below this, gaps cost a consumer little."""
MOVED_VALUES = 0.12
"""Values on one side of a usual decile."""

# Levels

WILD = 20
"""A single value is wild this many times the usual range beyond it."""
TREND_BATCHES = 24
"""Slow drift needs a steady start to be measured from, and time to show."""

# Time

DECLARED_GRACE = 1.25
"""A batch is overdue after this many times the cadence that its contract declares."""
