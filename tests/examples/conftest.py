import runpy
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def output_of(workspace, capsys):
    """Run an example at a given size, check that it saved its plot, and return what it printed."""

    def run(name, **size):
        runpy.run_path(str(EXAMPLES / f"{name}.py"))["main"](**size)
        assert (workspace / f"{name}.png").read_bytes().startswith(b"\x89PNG")
        return capsys.readouterr().out

    return run
