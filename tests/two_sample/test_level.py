"""Keeps `python -m tests.two_sample.test_level` running. The simulation is in tests/mmd/two_sample."""

import runpy

if __name__ == "__main__":
    runpy.run_module("tests.mmd.two_sample.test_level", run_name="__main__")
