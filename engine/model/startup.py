"""Settings for a process that is driftdesk's own, made before the heavy libraries load."""

import gc
import os
import sys


class _WithoutPandas:
    """pyarrow imports pandas if it can. No command needs it, and each would wait for it."""

    @staticmethod
    def find_spec(name: str, *_: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError("driftdesk's commands run without pandas", name=name)


def start_quickly() -> None:
    # numpy would start a thread per core for linear algebra that is never used.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Pydantic would read every package's metadata.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")
    sys.meta_path.insert(0, _WithoutPandas)
    # Imports make some 130,000 objects and no garbage.
    gc.set_threshold(200_000)
