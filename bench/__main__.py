"""python -m bench: see docs/benchmark.md."""

import sys

from bench.sweep.main import main

if __name__ == "__main__":
    sys.exit(main())
