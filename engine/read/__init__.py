"""Readers: from a file's bytes to numbered records whose cells the gate can judge in SQL."""
