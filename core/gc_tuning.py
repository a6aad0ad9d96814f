"""Less frequent garbage collection during long operations."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

GC_THRESHOLD = 100_000  # Allocations between two collections.


@contextmanager
def raise_gc_threshold() -> Iterator[None]:
    """Use `GC_THRESHOLD`. At a threshold of 700, collection takes a fifth of the import time of torch or pingouin."""
    previous_thresholds = gc.get_threshold()
    gc.set_threshold(GC_THRESHOLD)
    try:
        yield
    finally:
        gc.set_threshold(*previous_thresholds)
