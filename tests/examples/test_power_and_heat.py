import re

import pytest


@pytest.fixture
def figures_of(output_of):
    """Run an example, and return the numbers on each line that it prints, by the line's label."""

    def run(name, **size):
        lines = (line.partition(": ") for line in output_of(name, **size).splitlines())
        return {label: [*map(float, re.findall(r"\d+\.\d+", rest))] for label, _, rest in lines}

    return run


def test_the_learned_rating_meets_the_limit_that_the_nameplate_passes(figures_of):
    printed = figures_of("transformer_loading", days=1)
    assert printed["semi-physical"][1] == pytest.approx(90, abs=2)
    assert printed["nameplate alone"][1] > 95


@pytest.mark.extras
def test_two_heaters_track_about_as_well_as_a_tuned_pi_from_a_short_log(figures_of):
    pytest.importorskip("tclab")
    printed = figures_of("two_heaters", rows=400, effort=0.1, count=2)
    assert printed["lazyctl"][0] < 1.1 * printed["tuned PI"][0]


@pytest.mark.extras
def test_the_grid_returns_to_its_nominal_frequency(figures_of):
    pytest.importorskip("andes")
    printed = figures_of("grid_frequency", rows=200, effort=0.3, steps=25)
    (integrated, final), (uncontrolled, droop) = printed["lazyctl"], printed["governors alone"]
    assert droop == pytest.approx(1000 * 60 * 0.1 / (5 / 0.05), rel=0.05)
    assert final < 0.1 * droop
    assert integrated < 0.6 * uncontrolled
