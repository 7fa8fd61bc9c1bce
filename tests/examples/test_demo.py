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
    steps = re.findall(r"^ *\d+ +(\S+) +(\S+) \[.*?\] \w+ +(\d+) \[.*?\] (\w+) +(\S+)$", output, re.MULTILINE)
    assert len(steps) == 8
    assert float(steps[0][0]) > 0.05 > float(steps[-1][0])
    assert float(steps[0][1]) < 0.1 < 0.3 < float(steps[-1][1])
    assert [step[3] for step in steps] == ["within" if float(step[4]) <= 0.2 else "exceeds" for step in steps]
    assert max(int(steps[0][2]), int(steps[-1][2])) <= 50
    assert plt.imread(tmp_path / "demo.png").std() > 0
