"""Scale-out: Spark's executors run the same gate on each part of a batch."""
