"""Keeping consumers' copies of the landed rows current: in a folder, a bucket or Postgres."""
