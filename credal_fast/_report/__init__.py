"""`report`: drift and quality, period by period.

log, times, periods   the two frames as one numbered list of rows, cut into periods
tally, pool           the evidence: counts for each plain column, and kernel sums on a subsample
calibration           from evidence to p-values, against shuffled rows or against the reference's own periods
changes, onset        how a column moved, and since when
quality               the model's metrics, from `assess` and from the labels that have arrived
result, story, page   the result, its sentences, and its HTML
"""
