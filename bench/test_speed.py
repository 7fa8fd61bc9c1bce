"""Our side of each comparison under pytest-benchmark, to compare revisions: pytest bench --benchmark-autosave"""

from contextlib import closing

import pytest

from bench.rows import all_rows

ROWS = all_rows()


@pytest.mark.parametrize("name", ROWS)
def test_speed(benchmark, name):
    with closing(ROWS[name].build(ROWS[name].rows)) as contest:
        contest.check(benchmark.pedantic(contest.ours, rounds=5, warmup_rounds=1), contest.rivals)
