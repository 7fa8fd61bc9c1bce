"""Our side of each comparison under pytest-benchmark, to compare revisions: pytest bench --benchmark-autosave"""

from contextlib import closing

import pytest

from bench.ratios import CONTESTS


@pytest.mark.parametrize("name", CONTESTS)
def test_speed(benchmark, name):
    with closing(CONTESTS[name]()) as contest:
        ours = benchmark.pedantic(contest.ours, rounds=5, warmup_rounds=1)
        for rival, call in contest.rivals.items():
            contest.check(rival, call(), ours)
