import json

import numpy as np
import pytest

import credal_fast as cf
from tests.risk.worlds import bump

X, Y, LOSSES = bump(200, shift=0.3)
HALF = np.full(200, 0.5)


def test_it_scores_the_label_free_interval():
    batches = [(Y, 3 * HALF), (Y[:150], np.full(150, 4.75)), (Y + 30, HALF)]
    fractions = []
    report = cf.backtest(X, iter(batches), 5 * LOSSES, loss_range=(0, 5), progress=fractions.append)
    direct = [cf.certify(X, rows, 5 * LOSSES, loss_range=(0, 5)) for rows, _ in batches]
    assert [c.to_dict() for c in report.certificates] == [c.to_dict() for c in direct]
    assert report.risks == pytest.approx((1.5, 4.75, 0.5))
    assert report.held == (True, False, True)
    assert (report.coverage, report.vacuous_share) == pytest.approx((2 / 3, 1 / 3))
    assert report.median_width == np.median([c.upper - c.lower for c in direct])
    assert str(report).count("missed") == 1
    assert json.loads(json.dumps(report.to_dict()))["held"] == [True, False, True]
    assert fractions == sorted(fractions)
    assert fractions[-1] == 1


def test_confidence_reaches_each_batch():
    report = cf.backtest(X, [(Y, LOSSES, HALF)], LOSSES, confidence=1 - LOSSES / 2)
    assert report.certificates[0].upper == cf.certify(X, Y, LOSSES, confidence=(1 - LOSSES / 2, HALF)).upper


@pytest.mark.parametrize(
    ("batches", "options", "message"),
    [
        ([], {}, "batches is empty"),
        ([Y], {}, r"batches\[0\] must be a tuple"),
        ([(Y, HALF), (Y, HALF[1:])], {}, r"losses of batches\[1\] must hold"),
        ([(Y, HALF * np.nan)], {}, r"losses of batches\[0\] has a non-finite"),
        ([(Y, HALF), (Y * np.nan, HALF)], {}, r"batches\[1\] as the target"),
        ([(Y, HALF)], {"confidence": HALF}, "rows, losses, confidence"),
        ([(Y, HALF)], {"target_losses": HALF}, "takes no target_losses"),
    ],
)
def test_bad_input_is_refused(batches, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        cf.backtest(X, batches, LOSSES, **options)
