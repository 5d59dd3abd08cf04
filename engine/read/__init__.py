"""Readers: from a file's bytes to numbered records whose cells the gate can check in SQL."""
