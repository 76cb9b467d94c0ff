import numpy as np
import pytest
from scipy.optimize import linprog, minimize

from lazyctl.kernels.laws.target import new_target, solve_target

SLACK = 1e-9  # keeps the oracle's later problems feasible despite rounding


def posed(gains, **settings):
    target = new_target(*np.shape(gains))
    for name, value in ({"gains": gains, "u_min": -1} | settings).items():
        getattr(target, name)[:] = value
    return target


def solved(gains, **settings):
    target = posed(gains, **settings)
    assert solve_target(target)
    return target


def random_unit(seed, largest=5):
    """Of any shape; dense, singular, or of whole numbers, which makes ties and dependent rows."""
    rng = np.random.default_rng(seed)
    outputs, inputs = rng.integers(1, largest + 1, 2)
    inner = rng.integers(1, min(outputs, inputs) + 1)
    gains = [
        rng.normal(size=(outputs, inputs)),
        rng.normal(size=(outputs, inner)) @ rng.normal(size=(inner, inputs)),
        rng.integers(-1, 2, (outputs, inputs)),
    ][seed % 3]

    def draw(size, share=1.0, otherwise=0.0):
        values = rng.integers(-2, 3, size) / 2 if seed % 3 == 2 else rng.uniform(-1.2, 1.2, size)
        return np.where(rng.random(size) < share, values, otherwise)

    held = draw(inputs, 0.15, np.nan)
    low, high = np.sort([draw(outputs), draw(outputs)], axis=0)
    return posed(
        gains,
        u=draw(inputs),
        y=draw(outputs),
        integrating=rng.random(outputs) < 0.1,
        u_min=np.nan_to_num(held, nan=-1),
        u_max=np.nan_to_num(held, nan=1),
        y_min=np.where(rng.random(outputs) < 0.4, low, -np.inf),
        y_max=np.where(rng.random(outputs) < 0.4, high, np.inf),
        setpoints=draw(outputs),
        y_weights=rng.uniform(0.2, 3, outputs) * (rng.random(outputs) < 0.5),
        y_rank=rng.integers(1, 4, outputs),
        u_target=draw(inputs, 0.2, np.nan),
        u_cost=draw(inputs, 0.4),
    )


def by_scipy(t):
    """A QP or LP for each rank, whose outcome is added to the constraints rows @ u <= most."""
    inputs, offsets = len(t.u), t.y - t.gains @ t.u
    eye, u = np.eye(inputs), np.clip(t.u, t.u_min, t.u_max)
    rows, most = np.vstack([eye, -eye]), np.r_[t.u_max, -t.u_min]

    def keep(new_rows, limits):
        nonlocal rows, most
        rows, most = np.vstack([rows, new_rows]), np.r_[most, limits]
        most = np.maximum(most, rows @ u + SLACK)

    def approach(chosen, slopes, low, high, weights=1.0):
        nonlocal u
        sides, ends = np.vstack([slopes, -slopes]), np.r_[high, -low]
        used = np.tile(chosen, 2) & np.isfinite(ends)
        sides, ends, weights = sides[used], ends[used], np.resize(weights, len(used))[used]
        if used.any():
            u = minimize(
                lambda u: weights @ np.maximum(sides @ u - ends, 0) ** 2 / 2,
                u,
                jac=lambda u: weights * np.maximum(sides @ u - ends, 0) @ sides,
                method="SLSQP",
                constraints={
                    "type": "ineq",
                    "fun": lambda u: most - rows @ u,
                    "jac": lambda u: -rows,
                },
                options={"ftol": 1e-16, "maxiter": 300},
            ).x
            keep(sides, ends)

    ranks = [(t.y_rank == rank) & (t.integrating == 0) for rank in np.unique(t.y_rank)]
    approach(t.integrating == 1, t.gains, -offsets, -offsets)
    for chosen in ranks:
        approach(chosen, t.gains, t.y_min - offsets, t.y_max - offsets)
    for chosen in ranks:
        wanted = t.setpoints - offsets
        approach(chosen & (t.y_weights > 0), t.gains, wanted, wanted, t.y_weights)
    approach(np.ones(inputs, bool), eye, t.u_target, t.u_target)
    if t.u_cost.any():
        u = linprog(t.u_cost, rows, most, bounds=(None, None), options={"presolve": False}).x
        keep(t.u_cost, t.u_cost @ u)
    approach(np.ones(inputs, bool), eye, t.u, t.u)
    return u


@pytest.mark.parametrize("seed", range(150))
def test_it_equals_a_ranked_solution_by_scipy(seed):
    target = random_unit(seed)
    assert solve_target(target)
    assert target.u_best == pytest.approx(by_scipy(target), abs=1e-4)
    y = target.y + target.gains @ (target.u_best - target.u)
    assert target.y_best == pytest.approx(y, abs=1e-8)
    passed = 1 * (y > target.y_max + 1e-6) - (y < target.y_min - 1e-6)
    assert target.given_up.tolist() == (passed * (1 - target.integrating)).tolist()


@pytest.mark.parametrize("doubt", [0, 0.02, 0.3])
def test_conflicts_never_fail_and_no_solve_depends_on_the_last(doubt):
    for seed in range(300):
        target = random_unit(seed, largest=12)
        target.gain_doubt[:] = np.random.default_rng(seed).uniform(0, doubt, target.gains.shape)
        assert solve_target(target)
        first = target.u_best.tolist()
        assert np.all((target.u_min <= first) & (first <= target.u_max))
        assert solve_target(target)
        assert target.u_best.tolist() == first


@pytest.mark.parametrize(("ranks", "u", "given_up"), [([1, 2], 1, [0, 1]), ([2, 1], 0, [-1, 0])])
def test_the_limit_ranked_first_prevails(ranks, u, given_up):
    limits = {"y_min": [1, -np.inf], "y_max": [np.inf, 0]}
    target = solved([[1], [1]], **limits, y_weights=0, y_rank=ranks, u_max=5)
    assert target.u_best == pytest.approx([u])
    assert target.given_up.tolist() == given_up


@pytest.mark.parametrize("ranks", [[1, 1], [1, 2]])
def test_a_weak_direction_is_chased_only_if_the_data_show_it(ranks):
    unit = {"gains": [[1, 1], [1, 1.02]], "setpoints": [0.2, 0.21], "y_rank": ranks}
    assert solved(**unit, gain_doubt=0.001).u_best == pytest.approx([-0.3, 0.5])
    assert solved(**unit, gain_doubt=0.02).u_best == pytest.approx([0.1, 0.1], abs=0.005)


def test_the_doubt_of_an_earlier_rank_counts_too():
    doubt = [[0.02, 0.02], [0, 0]]
    target = solved([[1, 1], [1, 1.02]], setpoints=[0.2, 0.21], y_rank=[1, 2], gain_doubt=doubt)
    assert target.u_best == pytest.approx([0.1, 0.1], abs=0.005)


def test_a_weak_direction_left_by_a_saturated_input_is_not_chased():
    gains = [[1, 1, 1], [1, 1.02, -1]]
    target = solved(gains, setpoints=[0.5, -0.5], u_max=[1, 1, 0], gain_doubt=0.02)
    assert target.u_best == pytest.approx([0, 0, 0], abs=0.01)


@pytest.mark.parametrize("setpoint", [-0.4, 0.4])
def test_a_set_point_out_of_reach_does_not_seize_an_input_of_doubtful_use(setpoint):
    target = solved([[1, 0.01], [0, 1]], setpoints=[3, setpoint], y_rank=[1, 2], gain_doubt=0.01)
    assert target.u_best == pytest.approx([1, setpoint])


def test_an_input_of_unknown_effect_leaves_the_work_to_the_others():
    target = solved([[1, 1.5]], setpoints=0.5, gain_doubt=[[0.01, 2]])
    assert target.u_best == pytest.approx([0.5, 0])


def test_an_output_without_a_value_is_left_out():
    target = solved(np.eye(2), y=[0, np.nan], setpoints=0.5, y_max=0.4)
    assert target.u_best == pytest.approx([0.4, 0])
    assert target.given_up.tolist() == [0, 0]


def test_a_gain_that_is_not_finite_is_reported():
    target = posed([[np.nan]], u=0.3, setpoints=1)
    assert not solve_target(target)
    assert target.u_best == [0.3]
