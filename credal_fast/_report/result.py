"""The result of `report`."""

from __future__ import annotations

import html
import os
from collections.abc import Iterable
from typing import TYPE_CHECKING, Literal

from credal_fast._arrays import scalars
from credal_fast._atomic import atomic_write
from credal_fast._messages import counted
from credal_fast._plots.shift import plot_timeline
from credal_fast._report import story
from credal_fast._report.content import Content
from credal_fast._report.content import ReportDetails as ReportDetails  # pickles look for it here
from credal_fast._report.page import render
from credal_fast._report.record import KINDS

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes


class DriftReport(Content):
    """What a log shows, period by period. Print it for a summary, or save the page with `to_html`.

    Attributes
    ----------
    status : "failing", "changed", "undetermined" or "ok"
        Of the latest closed period and the open one together. The first that applies: a finding of quality, any other
        finding, a limit that is not decided, or none of those.
    findings : pandas.DataFrame
        The worst first: the period's `start`; `kind`, which is "quality", "outputs", "data" or "drift"; `subject`, a
        metric, a column, "rows" or None; `segment` of the column `by`, or None; `text`; `state`, which is "new",
        "lasting" or "over"; `advice`; for quality the `cause`, which is "inputs", "link" or "model"; `harm`, by which
        they are ranked; the `check` that found it; and `checked`, whether `failing` looks at it.
    metrics : pandas.DataFrame
        A row for each period, segment and metric: `start`, `segment`, `metric`, `reference`, `estimate`, `lower`,
        `upper`, `realised`, `labelled`, `by`. `realised` is of the labelled rows alone. The estimate and its range keep
        within what the labels leave possible. A segment gets only those bounds.
    drift : bool
        Whether there is any finding of that kind. To act on all kinds, use `status` or `check`.
    onset : Timestamp, number or None
        The start of the period in which the first drift probably began.
    onset_range : pair or None
        The earliest and the latest plausible time.
    calibration : "rows" or "periods"
        "periods" if stretches of the reference differ, as seasons do. The level is then empirical.
    periods : pandas.DataFrame
        A row for each period, even an empty one: `start`, `rows`, `mmd`, `pvalue`, `drift`; `columns`, a list of those
        that moved; `metrics`, a dict with "reference", "estimate", "lower", "upper" and "realised" for each metric;
        `labelled`, a count; `decision`, the worst on any limit; `closed`; and `checked`. A p-value allows for all the
        tests of a year, and is 1 for a shift under the floor.
    columns : pandas.DataFrame
        A row for each period and column: `start`, `column`, `pvalue`, `drift`; `change`, a list out of "level",
        "spread", "nulls", "new categories", "shares", "distribution" and "joint"; `detail`, in words; and the `size` of
        a drift in standard deviations.
    segments : pandas.DataFrame
        A row for each period and segment: `start`, `by`, `segment`, `rows`, `mmd`, `pvalue`, `drift`, `columns`.
    unusual_rows : pandas.DataFrame
        Up to 25: the `row`'s position in `current`, its period's `start`, and its `distance` from the nearest reference
        row, where 1 is as far as the reference's loneliest rows lie.
    unmatched_labels : int
        How many of `labels` belong to no row.
    positive : class or None
        The class that precision and recall are about.
    warnings : tuple of str
    alpha, max_risk, limits
        As given.
    """

    __module__ = "credal_fast"

    def failing(self, fail_on: str | Iterable[str] | None = None) -> pd.DataFrame:
        """The findings that fail `--check`: all; or with a `state`, those of the periods just judged and the latest.

        Parameters
        ----------
        fail_on : str or several, optional
            The kinds of finding that count; by default all. With "new" among them, only new findings do.
        """
        kinds, found = _read_fail_on(fail_on), self.findings
        return found[(found["state"] == "new" if "new" in kinds else found["checked"]) & found["kind"].isin(kinds)]

    def check(self, fail_on: str | Iterable[str] | None = None) -> Literal["failed", "undetermined", "passed"]:
        """The outcome that `--check` turns into the exit status 3, 4 or 0.

        Parameters
        ----------
        fail_on : str or several, optional
            As in `failing`. With "quality", it is undetermined if a limit is not decided or no label matches a row.
        """
        kinds = _read_fail_on(fail_on)
        if len(self.failing(kinds)):
            return "failed"
        is_open = (self.periods["decision"] == "undetermined") & self.periods.get("checked", True)
        is_blind = self.unmatched_labels and not self.periods["labelled"].any()
        return "undetermined" if "quality" in kinds and (is_open.any() or is_blind) else "passed"

    def to_html(self, path: str | os.PathLike[str] | None = None) -> str:
        """The page, as one file that needs no network. Returns its text, and writes it to `path` if that is given.

        Parameters
        ----------
        path : str or path, optional
            Where to save the page.
        """
        text = render(self)
        if path is not None:
            with atomic_write(path) as stream:
                stream.write(text.encode())
        return text

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw each period's MMD, with the flagged ones marked, and return the Matplotlib axes.

        Parameters
        ----------
        ax : Matplotlib axes, optional
            By default those of a new figure.
        """
        periods, starts = self.periods, story.starts(self)
        flags = periods["start"].isin(self.findings["start"]).to_numpy()
        return plot_timeline(ax, starts, periods["mmd"].to_numpy(), flags, self._details.mmd_floor)

    def _repr_html_(self) -> str:
        frame = 'sandbox title="Drift report" style="width:100%;height:760px;border:0"'
        return f'<iframe {frame} srcdoc="{html.escape(self.to_html())}"></iframe>'

    def __str__(self) -> str:
        return story.summary(self)

    def __repr__(self) -> str:
        found, periods = counted(len(self.findings), "finding"), counted(len(self.periods), "period")
        return f"<DriftReport: {self.status}, {found} in {periods}>"


def _read_fail_on(value: str | Iterable[str] | None) -> list[str]:
    """The kinds that count, and "new" if it was asked for."""
    given = value.split(",") if isinstance(value, str) else value or ()
    asked = [scalars.choice(str(kind).strip().lower(), "fail_on", (*KINDS, "new")) for kind in given]
    return asked if set(asked) & set(KINDS) else [*asked, *KINDS]
