"""A run's report in words: the Markdown page, and the lines shown while it runs."""

from __future__ import annotations

from collections.abc import Iterable

from bench.sweep import growth
from bench.sweep.growth import Record
from bench.sweep.plan import BACKENDS, EXACT, FASHION_MNIST, Task
from bench.timing import duration

_STATUS = {"wrong": "WRONG VALUE", "error": "could not run", "skipped": "skipped"}


def problem(record: Record) -> str:
    order = "" if record["shuffle"] or record["estimator"] in EXACT else " in order"
    data = FASHION_MNIST if record["data"] == FASHION_MNIST else f"d = {record['columns']}"
    return f"{record['estimator']}{order}, {data}, {record['dtype']}"


def contender(record: Record) -> str:
    name = f"credal_fast {record['contender']}" if record["contender"] in BACKENDS else record["contender"]
    return f"{name}, {record['threads']} thread{'s' * (record['threads'] > 1)}"


def line(result: Record) -> str:
    outcome = duration(result["seconds"]) if result["status"] == "ok" else _failure(result)
    return f"{problem(result)}, n = {result['rows']:,}; {contender(result)}: {outcome}"


def machine(report: Record) -> str:
    hardware = report["hardware"]
    parts = (hardware["cpu"], hardware["isa"], f"{hardware['cores']} cores", hardware.get("gpu"), hardware["platform"])
    return ", ".join(filter(None, parts))


def markdown(report: Record) -> str:
    results = sorted(
        report["results"],
        key=lambda r: (r["data"] == FASHION_MNIST, r["estimator"], r["dtype"], r["columns"], r["rows"], -r["threads"]),
    )
    timed = [result for result in results if result["status"] == "ok"]
    peaks = (f"{p['flops'] / 1e9:.0f} GFLOP/s in {p['dtype']} on {p['threads']}" for p in report["peaks"])
    sections = [
        "# credal_fast benchmark",
        f"{report['started']}, {report['mode']} mode: {len(results)} of {report['planned']} cases. {machine(report)}.",
        ", ".join(f"{name} {version}" for name, version in report["versions"].items()) + ".",
        f"Peak rate of NumPy's matrix product, by threads: {'; '.join(peaks)}.",
        "\n".join(f"- {note}" for note in report["notes"]),
        _table("Not timed", ["Why"], ((r, [_failure(r)]) for r in results if r["status"] != "ok")),
        _table(
            "Times",
            ["Time", "Best peer's time / this", "Share of peak", "Memory, MB", "Off by"],
            ((result, _measures(result, timed)) for result in timed),
        ),
        _table(
            "Growth from a tenth of the rows",
            ["Work", "Time", "Memory"],
            ((v, [f"×{v['work_ratio']:.1f}", _ratio(v, "time"), _ratio(v, "memory")]) for v in report["growth"]),
        ),
        _table(
            "Error against the closed form",
            ["Time", "Draws", "Population MMD²", "RMS error"],
            (
                (r, [duration(r["seconds"]), str(r["draws"]), f"{r['population']:.4g}", f"{r['rms_error']:.2g}"])
                for r in timed
                if r["draws"]
            ),
        ),
    ]
    return "\n\n".join(filter(None, sections)) + "\n"


def growth_lines(report: Record) -> list[str]:
    return [
        f"{problem(verdict)}, n = {verdict['rows']:,}; {contender(verdict)}: {what} {_ratio(verdict, what)}"
        for verdict in report["growth"]
        for what in ("time", "memory")
        if verdict[what] == growth.TOO_FAST
    ]


def _failure(result: Record) -> str:
    return f"{_STATUS[result['status']]}: {result['reason']}"


def _ratio(verdict: Record, what: str) -> str:
    ratio = verdict[f"{what}_ratio"]
    return verdict[what] if ratio is None else f"×{ratio:.1f}, {verdict[what]}"


def _measures(result: Record, timed: list[Record]) -> list[str]:
    peers = [
        other["seconds"]
        for other in timed
        if other["contender"] not in BACKENDS and all(other[key] == result[key] for key in (*Task._fields, "threads"))
    ]
    return [
        duration(result["seconds"]),
        f"{min(peers) / result['seconds']:.2f}" if peers else "",
        "" if result["share_of_peak"] is None else f"{result['share_of_peak']:.0%}",
        "" if result["peak_bytes"] is None else f"{result['peak_bytes'] / 1e6:,.1f}",
        f"{abs(result['value'] - result['expected']):.0e}",
    ]


def _table(title: str, headings: list[str], entries: Iterable[tuple[Record, list[str]]]) -> str:
    rows = [[problem(record), f"{record['rows']:,}", contender(record), *cells] for record, cells in entries]
    headings = ["Problem", "Rows", "Contender", *headings]
    lines = (" | ".join(cell.replace("|", r"\|") for cell in row) for row in (headings, ["---"] * len(headings), *rows))
    return f"## {title}\n\n" + "\n".join(f"| {text} |" for text in lines) if rows else ""
