import re

import pytest


def test_finds_the_dead_time_and_controls_the_heater(output_of, workspace):
    printed = output_of("identify_log", rows=700, effort=0.05, steps=150)
    assert float(re.search(r"dead time ([\d.]+)", printed)[1]) == pytest.approx(5.5, abs=1)
    assert float(re.search(r"closed loop: ([\d.]+)%", printed)[1]) < 3
    assert {path.suffix for path in workspace.iterdir()} == {".html", ".png"}
