"""Drift detection: what changed in a batch against its source's own history, and why.

The batch under test is laid beside samples of earlier batches, so that any property of a row can be
counted for each batch. The detectors share these ideas:

- Rhythm. Batches are compared by the period that they are for, so Saturday's file is compared with
  Saturdays whenever it came. Size is forecast from up to 100 days, by whichever rhythm has
  predicted it best.
- Age. Five live batches show how old the newest event usually is. Events that start where the last
  batch's ended are a backlog, and only times that jump are a shift of the clock.
- Segments. Counts are also taken inside each value of a field with at most 60 values. A finding
  names a segment only if the other rows are as usual.
- Entities. The key without its times, or else up to three labels that recur with one row for each
  time, name an entity. One that always came is missed, and one that was steady cannot leap.
- Relations. A row is compared with the median of its own entity's last three batches. Two times of
  a row keep their distance, and two amounts their proportion and their order.
- Small batches. Up to 12 consecutive batches of at most 300 rows are taken together.
- Noise. A change is measured against sampling noise plus the variation between batches. The last
  three batches count too, so growth does not alarm. Identifiers, calendar parts and clock readings
  get no test of their level.

To hold a batch, a change of unit must show in at least 8 rows against 50 earlier values, be a step
and not growth or a change of mix, and have a known factor or come with no other unexplained change.
A file that the contract was drafted from is compared only with the samples before it, and drift
never holds it.
"""
