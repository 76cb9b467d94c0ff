import re
import runpy
from pathlib import Path

import matplotlib.pyplot as plt

EXAMPLE = Path(__file__).parents[2] / "examples" / "identify_log.py"


def test_finds_the_dead_time_and_controls_the_heater(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    runpy.run_path(str(EXAMPLE))["main"](rows=700, effort=0.05, steps=150)
    plt.close("all")
    printed = capsys.readouterr().out
    assert 6 <= int(re.search(r"power: (\d+)", printed)[1]) <= 8
    assert float(re.search(r"closed loop: ([\d.]+)%", printed)[1]) < 3
    assert {path.suffix for path in tmp_path.iterdir()} == {".html", ".png"}
