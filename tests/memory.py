"""Memory use, as Python and NumPy allocate it."""

import tracemalloc


def with_peak_bytes(call):
    """What the call returns, and the most that it held at once.

    Every thread is counted, and xdist's takes a megabyte or so whenever it hands tests over. A test with less room than
    several megabytes must measure in a process of its own.
    """
    tracemalloc.start()
    try:
        return call(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
