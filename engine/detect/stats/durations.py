"""Lengths of time in seconds, as detection counts them."""

MINUTE = 60
HOUR = 3600
DAY = 86400
WEEK = 7 * DAY
FREQUENT = 13 * HOUR
"""Batches that come at most this far apart each hold only a part of the day."""
