import re
import runpy
from pathlib import Path

import matplotlib
import matplotlib.pyplot as plt


def test_the_demo_prints_what_happened_and_saves_a_plot(tmp_path, monkeypatch, capsys):
    matplotlib.use("agg")
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(Path(__file__).parents[2] / "examples" / "demo.py"), run_name="__main__")
    plt.close("all")
    output = capsys.readouterr().out
    steps = re.findall(r"^ *\d+ +(\S+) +(\S+) +\[(\S+), (\S+)\]([ !]) (\w+)", output, re.MULTILINE)
    assert len(steps) == 8
    assert [step[0] for step in steps] == sorted(step[0] for step in steps)
    assert (steps[0][5], steps[-1][5]) == ("within", "undetermined")
    assert steps[-1][4] == "!"  # the README cites this miss
    assert f"held in {sum(step[4] == ' ' for step in steps)} of 8" in output
    assert plt.imread(tmp_path / "demo.png").std() > 0
