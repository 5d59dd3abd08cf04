"""The limits that decide whether a change is reported, how it is named, and whether it holds.

A change must be unlikely and large. How unlikely follows from the false-alarm budget, in
stats/significance.py. How large, and on how much evidence, is set here. The contract's
`sensitivity` scales every smallest change. The other limits choose between explanations of a change
that has passed both tests. Constants of one estimator, such as a histogram's bins, stay in stats/.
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
SUGGESTIVE = 3
"""The deviations that will do where other evidence, such as a new column, points the same way."""
BEYOND_CHANCE = 4
"""No budget allows fewer deviations, so a weaker rise is not worth measuring."""

# Shares of rows, in the words that all detectors use

NEARLY_ALL = 0.98
"""All, but for the strays that any real file has."""
DOMINANT = 0.9
"""So many that the rest cannot be a second ordinary state."""
MOST = 0.8
"""Enough to speak for the whole."""
TYPICAL = 0.7
"""What happens as a rule, with exceptions that are no surprise."""
SUBSTANTIAL = 0.4
"""Too many for coincidence, in a relation that is often revised."""
MINOR = 0.2
"""A part that does not characterise the whole."""
UNCOMMON = 0.1
"""What is left of something that has gone."""
RARE = 0.05
"""Little enough that a batch full of it is another batch."""
STRAY = 0.02
"""The strays that any real file has."""
TAILS = (0.005, 0.995)
"""The quantiles that bound the usual range, so that single wild values do not."""

# How much evidence is needed

FEWEST_ROWS = 3
"""Fewer changed rows than this are single values, and no change of the batch."""
LEVEL_ROWS = 5
"""Fewer values have no level to compare."""
SEGMENT_ROWS = 8
"""A segment with fewer rows has no share or level of its own."""
SHAPE_ROWS = 10
"""Fewer values show neither their edges nor what they go with."""
USUAL_VALUES = 20
"""Fewer values give no usual range, and no correlation."""
FEWEST_BATCHES = 3
"""With fewer, the variation between batches is unknown."""
LATEST_BATCHES = 3
"""What these latest have in common is usual too: a trend, or a change that was accepted."""
RHYTHM_BATCHES = 5
"""With fewer, a steady size or lag can be luck."""
LEARNING_BATCHES = 7
"""With fewer, a report says that only gross changes stand out."""
ENOUGH_BATCHES = 14
"""With fewer, "it has never happened" says little."""
ODD_BATCH = 12
"""One earlier batch in this many may be an event, and is left out of what is usual."""
SMALL_BATCH = 300
"""A batch with more rows shows on its own whatever is large enough to report."""
POOLED_BATCHES = 12
"""How many consecutive batches are taken together, at most, to show what one cannot."""

# Other explanations

EXPLAINED = 0.6
"""A cause that accounts for this share of the missing, extra or odd rows is the only finding."""
BURST_PRECEDENT = 0.25
"""A burst of one value is ordinary if its field has had one of this share of its size."""
SPILL = 0.3
"""A change is confined to a segment if the other rows have had at most this share of it."""
SAME_ROWS = 0.93
"""The overlap from which the changed rows are a segment, and a repair may select them by it."""
GROWTH_MARGIN = 3
"""A new unit is a step: this many times the largest one that was seen before."""
GROWTH_SHARE = 0.25
"""A shift is growth if the usual growth since the last batch makes up this share of it."""

# Holding a batch, and offering a repair

HOLD_ROWS = 8
"""A few odd rows are likelier to be real, such as three short trips, than a fault of the feed."""
HOLD_HISTORY_ROWS = 50
"""The earlier values that a repair must be measured against."""
LEFT_AFTER_REPAIR = 0.3
"""A repair must bring the odd rows back. If more than this share stay odd, the cause is another."""
ODD_ANYWAY = 0.03
"""The share of any batch's rows that may be outside the usual range."""
SEPARATION = 1.5
"""A repair selects rows by their size only if this ratio lies between them and the rest."""

# The smallest rises in a share of rows. The less the data has to imitate a fault, the smaller.

IN_SEGMENT = 0.4
"""Inside one segment, whose mix of rows varies far more than the batch's."""
SCALED_ROWS = 0.003
"""Rows that are off by one factor. Each can ruin a total."""
LOST_ZEROS = 0.005
"""Codes that are shorter than any was. Each breaks a join."""
RESPELLED = 0.01
"""Known values in a new spelling. Each splits a group."""
OUT_OF_RANGE = 0.01
"""Values past a limit that always held."""
TELLTALE = 0.02
"""Rows with a mark that no usual one has: a sentinel, finer digits, one length."""
MORE_NULLS = 0.03
"""Below this, gaps cost a consumer little."""
ROUNDED = 0.03
"""Round values, of which a few more come with any change of mix."""
ODD_HOURS = 0.08
"""Events at hours that have none, which one late opening can fill."""
DEFAULTED = 0.1
"""A value such as zero, which real rows have too."""
RESENT = 0.1
"""Rows of an earlier batch, of which overlapping windows have some."""
BROKEN_RELATION = 0.1
"""Rows that break a relation which nearly all earlier rows kept."""
REWRITTEN = 0.1
"""A snapshot's rows whose field has changed."""
MOVED_VALUES = 0.12
"""Values on one side of a usual decile, and the Jensen-Shannon distance that goes with it."""
JOINT_NULLS = 0.14
"""Nulls in fields that are usually missing together, as a storm cancels flights."""
FEWER_NULLS = 0.15
"""Values where there were none, which is mostly good news."""
RESTYLED = 0.15
"""Text in another style, which new entities bring too."""
MOVED_LABEL = 0.2
"""One label's share, which campaigns and weather move."""
LOOSE_RELATION = 0.25
"""Rows that break a relation which many earlier rows broke too."""
DUPLICATES = 0.004
"""Repeated rows, in a feed that has none."""
DUPLICATE_BURSTS = 6
"""Where rows do repeat honestly, they come in bursts of this many times the usual share."""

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
RIVAL_RHYTHM = 1.15
"""A rhythm with this many times the best one's error is as good, and a batch need fit only one."""
LOST_VALUES = 5
"""If more values than this have gone from a short batch, they are its symptom and not its cause."""

# Units. Sizes of change are logarithms.

UNIT_EXACT = 0.04
"""Against each entity's own fixed value, such as a product's price."""
UNIT_RELATED = 0.15
"""Against a value that only predicts it."""
UNIT_PLAIN = 0.35
"""Against the field's usual level, which the mix of rows moves."""
UNIT_SCATTERED = 2.0
"""In rows that nothing else sets apart."""
DIGITS_ERRORS = 4
"""The factor in the digits is taken if the measured one is within this many errors of it."""
SAME_FACTOR = 0.001
"""A factor read from digits is exact, but for floating point."""
WILD = 20
"""A single value is wild this many times the usual range beyond it."""
SCALE_MARGIN = 5
"""One conversion of temperature must fit this many times better than any other, and than none."""

# Distributions and levels. A margin is how many times the largest earlier distance it takes.

LOCATION_MARGIN = 1.3
"""For the values of a number."""
LABEL_MARGIN = 1.75
"""For the mix of labels, of which the largest change is picked from many."""
DISTINCT_MARGIN = 2.5
"""For the count of distinct values, which is only estimated."""
DISTINCT_CHANGE = 0.7
"""As a logarithm: twice or half as many."""
DISTINCT_GAP = 10
"""Fewer values than this come and go in any field."""
FAR_OUT = 3
"""With no firm limit, values must pass the old range by this many times its width."""
WANDERING = 0.5
"""A field has no usual level if its batches' medians spread this share as far as its values."""
TREND_BATCHES = 24
"""Slow drift needs a steady start to be measured from, and time to show."""
TREND_STEADY = 1.2
"""That start may vary this many times as much as the steps between its batches imply."""
TREND_FIT = 1.5
"""A ramp must explain the rest to this many times the noise."""

# Relations

PROPORTIONAL = 0.7
"""The rank correlation from which one amount is measured against another in its row."""
CORRELATED = 0.5
"""The one from which two amounts rise and fall together."""
PREDICTIVE = 0.35
"""The share of a stranger's error that knowing the entity must remove."""
FIRM = 0.015
"""A relation that at most this share of earlier rows broke is a rule."""
SAME_AMOUNT = 0.1
"""An amount within this share of its entity's usual one is only revised."""

# Names and swaps. Distances run from 0, for a field's usual content, to 1.

LIKE = 0.25
"""Content further than this from a field's is something else."""
LIKE_IF_ONLY = 0.5
"""It may be this far if it is the only candidate."""
SIMILAR_NAME = 0.75
"""The ratio of matching letters from which two names or labels are one."""
SAME_ROW_COUNT = 0.25
"""A value that replaces another has its rows to within this share."""
ON_LEVEL = 4
"""A wandering field could have a level within this many deviations of its earlier ones."""
OFF_LEVEL = 6
"""From this many it could not."""
SWAP_ODDS = 6
"""The log odds that two labels have changed places, where no earlier batch leaned that way."""

# Text

NEW_TEXTS = 8
"""A change of format shows in many values. Fewer are just new ones."""
CUT_TEXTS = 30
"""Where the length is a usual one, it takes this many."""
STYLE_GROWTH = 25
"""A style is new if it has this many times its usual share."""
UNHEARD_OF = 0.003
"""A length with a smaller share never occurred, but for errors."""
HASH_CLASHES = 8
"""Respelled rows must be this many times as many as clashes of hashes explain."""
SMALL_VOCABULARY = 50
"""Among more values than this, a new one is no news."""

# Entities and snapshots

ENTITY_UNIQUE = 0.98
"""Fields name an entity if, with the time, they tell this share of a batch's rows apart."""
ENTITY_RECURS = 0.75
"""And if this share of a batch's entities were in the one before."""
ATTENDANCE = 0.75
"""A regular has always had this share of its most rows."""
ROSTER_LAPSES = 0.05
"""One missing entity is news only if regulars have missed in at most this share of batches."""
STEADY_ROSTER = 0.01
"""Several rare values going at once is news only if at most this share of them usually goes."""
TIMETABLE = 5
"""A value whose rows are this many times their spread runs to a timetable."""
LIVELY = 0.3
"""A reading can be stuck only if it repeated its last value at most this often."""
STUCK_READINGS = 6
"""Fewer equal readings in a row are a calm spell."""
REPLACED = 0.3
"""The share of a snapshot's keys that others have replaced."""
QUIET_TABLE = 0.5
"""A snapshot that has kept this share of its rows before may keep them all, and is not stale."""

# Clocks. Odds are logarithms, and errors are in hours.

SHIFT_ODDS = 6
"""For a shift of the daily cycle, against none."""
SEGMENT_SHIFT_ODDS = 15
"""In one segment, which is picked from many."""
RESIZED_SHIFT_ODDS = 30
"""In a batch of an odd size, which may hold just a part of the day."""
INTERVAL_ODDS = 5
"""For one shift between two times, against every other and none."""
CYCLE_EVENTS = 500
"""With fewer earlier events, an hour can be empty by chance."""
LAG_ROWS = 100
"""With fewer earlier rows, the usual lag has no edges."""
LAG_ERRORS = 3.5
"""The start, middle and end of a batch must agree on a shift to within this many errors."""
EDGE_ERROR = 0.6
"""A start or an end that varies more than this cannot pin a shift."""
SHIFT_ERROR = 0.2
"""The error that tells a shift from the next half hour."""
WHOLE_HOUR = 0.35
"""Few zones are on the half hour, so a shift this near a whole one is taken for it."""
NO_LAG = 4
"""A lag that varies more than this says nothing."""
ON_SCHEDULE = 600
"""The seconds within which arrivals keep to a schedule."""
WIDEST_ZONE = 14
"""No zone is more hours from UTC."""
FUTURE_HOURS = 1.25
"""Daylight saving, and clocks that are a little apart."""
FUTURE_ROWS = 0.002
"""A smaller share of rows in the future is typing errors."""
STALE_STEPS = 0.75
"""Old data lags by nearly a whole interval."""
BACKLOG_STEPS = 3
"""A delivery off schedule that has new events is only late, up to this many intervals and a day."""
DECLARED_GRACE = 1.25
"""A batch is overdue after this many times the cadence that its contract declares."""
