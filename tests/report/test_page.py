"""The page in a real browser, and the command that writes it."""

import os
import pickle
import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import credal_fast as cf
from bench import logs
from tests.cli.conftest import cli  # noqa: F401
from tests.report.logs import MODEL, MONDAY, REFERENCE, scored, week

HOSTILE = '</b>"><img src=x onerror=alert(1)><script>alert(1)</script>{{7*7}}$\\x$' + "long" * 30


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        (pytest.fail if os.environ.get("CREDAL_FAST_REQUIRE_BROWSER") else pytest.skip)("chromium is not installed")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium)


@pytest.fixture(scope="module")
def frames():
    frames = logs.planted(8000, 8, numbers=6)[:2]
    for frame in frames:
        frame["p"] = 1 / (1 + np.exp(-frame["x0"]))
        frame["y"] = frame["x0"] + frame["x5"] / 3 > 0
    return frames


@pytest.mark.filterwarnings("ignore::credal_fast.CredalWarning")
def test_it_fits_any_screen_fetches_nothing_and_keeps_text_as_text(browser, frames, tmp_path):
    spoiled = [
        part.rename(columns={"x3": HOSTILE}).replace({"Level two": HOSTILE, "level 1": f"1{HOSTILE}"})
        for part in frames
    ]
    result = cf.report(*spoiled, time="time", label="y", probability="p", by="c0", max_risk=0.3)
    result.to_html(path := tmp_path / "report.html")
    for width in (1200, 360):
        page, requests = browser.new_page(viewport={"width": width, "height": 800}), []
        page.on("request", lambda request, requests=requests: requests.append(request.url))
        page.goto(path.as_uri())
        assert requests == [path.as_uri()]
        assert page.evaluate("document.documentElement.scrollWidth") == width
        assert page.locator("script, img").count() == 0
        assert page.locator("h1").inner_text().startswith(str(result)[:20])
        assert HOSTILE[:55] in page.locator(".cards").last.inner_text()
        assert min(chart.bounding_box()["width"] for chart in page.locator("[role=img]").all()) > 230
        marked = page.locator(".map").first.locator("[title].changed, [title].failing").count()
        assert marked == len(result.findings.drop_duplicates(["start", "kind"]))
    page.set_content(result._repr_html_())
    assert page.frame_locator("iframe").locator("h1").inner_text().startswith(str(result)[:20])


@pytest.mark.filterwarnings("ignore::credal_fast.CredalWarning")
def test_the_charts_show_the_truth_the_limit_and_the_gaps(browser):
    log = scored(35, 1)
    log = log.assign(y=log["y"].mask(week(log, 3), 1 - log["y"]).mask(week(log, 4)))[~week(log, 1)]
    result = replace(cf.report(REFERENCE, log, **MODEL, max_risk=0.5), warnings=("<b>Mind this",))
    page = browser.new_page()
    page.set_content(result.to_html())

    def points(title, style):
        """The period and the value of each mark, read from where the browser puts it beside the axis's labels."""
        card = page.locator(".card", has=page.locator(f"[aria-label='{title}']"))
        ticks, path = card.locator(".ticks span").all(), card.locator(f"[role=img] [class='{style}']")
        values = [float(tick.inner_text().replace(",", "")) for tick in ticks]
        heights = [tick.bounding_box()["y"] for tick in ticks]
        top, scale = path.evaluate("path => [path.getScreenCTM().f, path.getScreenCTM().d]")
        marks = re.findall(r"M([\d.]+) ([\d.]+)(?:h[\d.]+V([\d.]+))?", path.get_attribute("d"))
        return {int(float(x)): np.interp(top + scale * float(end or y), heights, values) for x, y, end in marks}

    errors = ((log["p"] > 0.5) != log["y"]).groupby((log["t"] - MONDAY).dt.days // 7).mean()
    assert points("Error rate", "dot") == pytest.approx(errors[[0, 2, 3]].to_dict(), abs=0.02)
    assert points("Error rate", "limit") == pytest.approx({0: 0.5}, abs=0.02)
    assert (list(points("Error rate", "failing dot")), list(points("Error rate", "line"))) == ([3], [4])
    assert points("Rows", "plain") == pytest.approx({0: 280, 1: 0, 2: 280, 3: 280, 4: 280}, abs=6)
    assert list(points("Rows", "changed dot")) == [1]
    assert points("Labels", "plain") == pytest.approx({0: 100, 1: 0, 2: 100, 3: 100, 4: 0}, abs=2)
    assert points("Scores", "blue")[2] == pytest.approx(log["p"][week(log, 2)].quantile(0.75), abs=0.03)
    assert "<b>Mind this" in page.locator("header.failing + .warning").inner_text()


def test_the_command_gives_the_librarys_report(cli, frames):  # noqa: F811
    for name, frame in zip("ab", frames, strict=True):
        frame.assign(time=frame["time"].dt.strftime("%d/%m/%Y %H:%M")).to_csv(f"{name}.csv", sep=";", index=False)
    expected = cf.report(*frames, time="time", every="week", label="y", probability="p")
    outcome = cli("report a.csv b.csv --time TIME --every Week --label y --probability p --html r.html --json --check")
    assert outcome.status == 3
    for found, part in zip(outcome.data["periods"], expected.to_dict()["periods"], strict=True):
        assert (found["start"], found["columns"]) == (part["start"], part["columns"])
        assert found["metrics"]["f1"]["realised"] == part["metrics"]["f1"]["realised"]
    assert "What it cost" in Path("r.html").read_text()


def test_the_commands_statuses_and_a_column_of_lists(cli):  # noqa: F811
    random = np.random.default_rng(0)
    for name in "ab":
        x = random.normal(size=(400, 3))
        frame = pd.DataFrame({"text": x.tolist(), "said": x[:, 0] > 0, "y": x[:, 0] + x[:, 1] > 0, "day": "03/04/2024"})
        frame.drop(columns=["y"] if name == "b" else []).to_json(f"{name}.jsonl", orient="records", lines=True)
    line = "report a.jsonl b.jsonl --label y --prediction said --time day --check"
    assert "--dayfirst or --no-dayfirst" in cli(line).error
    assert [cli(f"{line} --dayfirst --max-risk {risk}").status for risk in (0.9, 0.01, 0.26)] == [0, 3, 4]
    assert [part["column"] for part in cli(f"{line} --dayfirst --json").data["columns"]] == ["text"]


@pytest.mark.filterwarnings("ignore::credal_fast.CredalWarning")
@pytest.mark.parametrize("drop", ["email", ()])
def test_a_column_that_is_not_compared_is_in_no_output(drop):
    rows = pd.DataFrame({"x": np.sin(np.arange(200)), "email": [f"{row}@example.invalid" for row in range(200)]})
    result = cf.report(rows[:100], rows[100:], drop=drop)
    assert "example.invalid" not in f"{result}{result._repr_html_()}{result.to_dict()}{pickle.dumps(result)}"


def test_the_command_as_a_daily_job(cli):  # noqa: F811
    log = scored(14, 1).assign(key=lambda rows: [f"{row:05}" for row in rows.index])
    log["z"] += 2 * week(log, 1)
    REFERENCE[:400].to_csv("a.csv", index=False)
    log[["key", "y"]][:300].to_csv("late.csv", index=False)
    log.drop(columns="y").to_csv("b.csv", index=False)
    line = "report a.csv b.csv --time t --every week --label y --probability p --id key --labels late.csv --state s.db"
    line += " --limit f1=0.2 --costs 1,3"
    assert "expected some of" in cli(f"{line} --fail-on drfit").error
    first = cli(f"{line} --fail-on new --json")
    assert (first.status, first.data["status"], first.data["periods"][1]["labelled"]) == (3, "changed", 20)
    assert [cli(f"{line} {flag}").status for flag in ("--fail-on new", "--check", "--fail-on data")] == [0, 3, 0]
    for name in ("b.csv", "late.csv"):
        pd.read_csv(name)[:0].to_csv(name, index=False)
    stopped = cli(f"{line} --now 2024-02-19 --fail-on data")
    assert (stopped.status, "The log has no rows" in stopped.err) == (3, True)


def test_a_pickle_without_findings_names_a_column_called_zero():
    rows = np.random.default_rng(0).normal(size=(100, 2))
    state = vars(cf.report(rows, rows + np.array([3, 0]))).copy()
    del state["findings"]
    stored = object.__new__(cf.DriftReport)
    stored.__setstate__(state)
    assert str(stored).startswith("Drift in '0'")
