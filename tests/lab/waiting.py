"""Waiting for what other processes bring about."""

import time


def eventually(check, timeout=90, *, interval=0.1, ignoring=()):
    """Call `check` until it returns something true, and return that. A failed assert counts as "not yet"."""
    deadline = time.monotonic() + timeout
    while True:
        late = time.monotonic() > deadline
        try:
            result = check()
        except (AssertionError, *ignoring):
            if late:
                raise
        else:
            if result:
                return result
            if late:
                raise AssertionError(f"Still {result!r} after {timeout} s: {check}")
        time.sleep(interval)
