import pytest

from closed_loop import controller_scores
from scenarios import SETS

# The mean cost over seeds 0 to 2, in closed_loop.py's "given" mode. Lower one when it improves.
PINNED = {
    "reactor": 0.020867,
    "ph": 0.014573,
    "four_tanks": 0.004770,
    "heater_load": 0.008745,
    "drum": 0.087818,
}


@pytest.mark.parametrize("name", PINNED)
def test_the_closed_loop_cost_has_not_risen_by_three_per_cent(name):
    [scenario] = (one for group in SETS.values() for one in group if one.name == name)
    scores = controller_scores(scenario, range(3), "given", "OptimalController", {})
    assert scores.cost < 1.03 * PINNED[name]
