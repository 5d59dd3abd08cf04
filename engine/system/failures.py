"""Failures of the disk, memory and permissions, as errors that say what to do."""

import errno
import re
from collections.abc import Iterator
from contextlib import contextmanager

import duckdb

from driftdesk.engine.model.errors import DriftdeskError


@contextmanager
def plain_errors() -> Iterator[None]:
    """Turn a failure of the disk, memory or permissions in the block into a DriftdeskError."""
    again = "Nothing is lost: run the command again"
    try:
        yield
    except BrokenPipeError:
        raise
    except RuntimeError as error:
        if str(error) == "Query interrupted":  # How DuckDB passes on a Ctrl-C.
            raise KeyboardInterrupt from None
        raise
    except duckdb.OutOfMemoryException as error:
        cause = "disk space for temporary files" if "offload" in str(error) else "memory"
        raise DriftdeskError(
            f"Out of {cause}. {again} with a larger DRIFTDESK_MEMORY (such as 4GB) or TMPDIR."
        ) from None
    except (OSError, duckdb.Error) as error:
        code = getattr(error, "errno", None)
        if code in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG) or any(
            words in str(error) for words in ("No space left", "File too large", "quota exceeded")
        ):
            raise DriftdeskError(f"The disk is full. {again} once there is room.") from None
        if gone := re.search(
            r'No files found that match the pattern "(.*/parquet/.*)/', str(error)
        ):
            raise DriftdeskError(
                f"{gone[1]} should have the rows of a batch that was loaded through Spark."
                " Restore the workspace's parquet/ folder from a backup."
            ) from None
        if isinstance(error, OSError) and error.strerror:
            raise DriftdeskError(
                f"{error.filename or 'A file'}: {error.strerror}. {again} once that is put right."
            ) from None
        raise
