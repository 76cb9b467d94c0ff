import copy
import pickle

import numpy as np
import pandas
import pytest

import lazyctl
from lazyctl import SemiPhysical


def exact(u, y, d):
    return 0.8 * y[-1] + np.sin(3 * u[-1]) + 0.5 * d[-1]


def rough(u, y, d):
    return 0.6 * y[-1] + np.sin(3 * u[-1]) + 1.0


def log(rows=120, seed=0, reach=1.0):
    u, d = np.random.default_rng(seed).uniform(-reach, reach, (2, rows))
    y = np.zeros(rows)
    for t in range(1, rows):
        y[t] = exact(u[:t], y[:t], d[:t])
    return u, y, d


def test_with_nothing_learned_it_is_the_physics():
    u, y, d = log()
    model = SemiPhysical(exact)
    np.testing.assert_allclose(model.simulate(u, y[:1], d), y)
    np.testing.assert_allclose(model.predict(u, y, d), np.r_[np.nan, y[1:]])
    assert model.n_samples == 0
    assert model.lags["d"] == ()


def test_it_learns_the_error_and_the_physics_carries_it_beyond_the_data():
    model = SemiPhysical(rough).fit(*log())
    u, y, d = log(seed=1, reach=3)
    np.testing.assert_allclose(model.simulate(u, y[:1], d), y, atol=0.05)
    assert np.abs(SemiPhysical(rough).simulate(u, y[:1], d) - y).max() > 1
    assert np.nanmax(np.abs(lazyctl.NARX().fit(*log()).predict(u, y, d) - y)) > 1


def test_the_deviation_is_that_of_the_noise():
    u, y, d = log(600)
    noisy = y + np.random.default_rng(1).normal(0, 0.1, 600)
    _, std = SemiPhysical(rough).fit(u, noisy, d).predict(u, noisy, d, return_std=True)
    assert np.nanmedian(std) == pytest.approx(0.1 * np.hypot(1, 0.8), rel=0.15)


def test_physics_sees_its_own_copy_of_the_rows_before_t_and_never_a_gap():
    seen = []

    def spy(u, y):
        seen.append((u.tolist(), y.tolist()))
        u[:] = y[:] = 0
        return [0, 0]

    u = np.arange(11.0)
    y = np.column_stack([u + 10, u + 20])
    u[7] = np.nan
    SemiPhysical(spy, y_lags=2).fit(u, y, groups=[0] * 4 + [1] * 7)
    assert seen[0] == ([[0], [1]], [[10, 20], [11, 21]])
    assert [rows[-1][0] + 1 for rows, _ in seen] == [2, 3, 6, 7, 10]


def test_learning_row_by_row_matches_fitting():
    u, y, d = log()
    streamed = SemiPhysical(rough).partial_fit(u[:50], y[:50], d[:50])
    for row in zip(u[50:], y[50:], d[50:], strict=True):
        streamed.learn(*row)
    assert streamed.n_samples == SemiPhysical(rough).fit(u, y, d).n_samples == 119
    np.testing.assert_allclose(streamed.simulate(u, y[:1], d), y, atol=0.01)
    streamed.reset()
    streamed.learn(0, 100, 0)
    assert streamed.n_samples == 119


def test_frames_are_matched_by_name_and_give_the_sample_time():
    u, y, d = log()
    index = pandas.date_range("2024-01-01", periods=len(u), freq="15min")
    frame = pandas.DataFrame({"u": u, "y": y, "a": d, "b": u * d}, index)
    model = SemiPhysical(rough).fit(frame.u, frame.y, frame[["a", "b"]])
    assert model.dt == 900
    swapped = model.simulate(frame.u, frame.y[:1], frame[["b", "a"]])
    np.testing.assert_allclose(swapped, y, atol=0.01)


def test_saved_pickled_and_copied_models_predict_alike(tmp_path):
    u, y, d = log()
    model = SemiPhysical(rough).fit(u, y, d)
    model.save(tmp_path / "model")
    loaded = lazyctl.load(tmp_path / "model", physics=rough)
    twins = [loaded, pickle.loads(pickle.dumps(model)), copy.deepcopy(model)]
    for each in (model, *twins):
        each.learn(0.1, 0.3, 0.2)
    for twin in twins:
        np.testing.assert_array_equal(twin.simulate(u, y[:1], d), model.simulate(u, y[:1], d))


def test_loading_needs_the_same_physics(tmp_path):
    SemiPhysical(rough).fit(*log()).save(tmp_path / "model")
    with pytest.raises(ValueError, match=r"physics=\.\.\."):
        lazyctl.load(tmp_path / "model")
    with pytest.raises(ValueError, match=r"^this physics gives"):
        lazyctl.load(tmp_path / "model", physics=exact)
    with pytest.raises(TypeError, match="must be a function"):
        lazyctl.load(tmp_path / "model", physics=None)


@pytest.mark.parametrize("answer", [np.nan, [1, 2], None])
def test_an_unusable_answer_is_named_and_leaves_the_model_as_it_was(answer):
    u, y, d = log()
    model = SemiPhysical(lambda u, y, d: answer if u[-1] > 1 else 0.0).fit(u, y, d)
    before = model.predict(u, y, d)
    for learn in (model.fit, model.partial_fit):
        with pytest.raises(ValueError, match="physics must return 1 finite"):
            learn(*log(reach=2))
    np.testing.assert_array_equal(model.predict(u, y, d), before)


def test_its_block_gives_its_predictions():
    u, y, d = log()
    model = SemiPhysical(lambda u, y, d: rough(u, y, d) + 0.1 * d[0], y_lags=2).fit(u, y, d)
    [block], x, stepped = model.describe().blocks, np.zeros(6), []
    for row in np.c_[y, u, d][:10]:
        x = block.transition @ np.r_[x, row]
        stepped.append(block.physics(x) + block.learner.answers(x[block.picks][None])[0, :, 0])
    np.testing.assert_allclose(np.ravel(stepped)[1:], model.predict(u, y, d)[2:11])


def test_outputs_keep_within_their_saturation():
    model = SemiPhysical(lambda u, y: y[-1] + u[-1], saturation=(None, 2.5))
    assert model.simulate([1, 1, 1, 1, -1, 0], [0]).tolist() == [0, 1, 2, 2.5, 2.5, 1.5]
    assert model.predict([1, 1], [2, 0])[1] == 2.5
