import warnings

import numpy as np
import pytest
import sklearn
from sklearn.metrics import r2_score
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from lazyctl import LazyRegressor

X = np.random.default_rng(0).uniform(-2, 2, (150, 2))
Y = X[:, 0] * X[:, 1]

with warnings.catch_warnings():
    warnings.filterwarnings("ignore", ".*does not inherit")  # so that lazyctl need not import it
    checks = parametrize_with_checks(
        [LazyRegressor(), LazyRegressor(kernel="smooth", degree=(0, 1), global_k=True)]
    )


@checks
def test_estimator_checks(estimator, check):
    check(estimator)


def test_a_search_over_a_pipeline_finds_the_true_degree():
    pipeline = make_pipeline(StandardScaler(), LazyRegressor())
    grid = {"lazyregressor__degree": np.arange(3), "lazyregressor__k": [20, (15, 30)]}
    search = GridSearchCV(pipeline, grid, cv=3, error_score="raise").fit(X, Y)
    assert search.best_params_["lazyregressor__degree"] == 2
    assert cross_val_score(search.best_estimator_, X, Y).min() > 0.999


def test_score_is_scikit_learns_r2():
    y = np.c_[Y, X[:, 0] ** 3, np.ones(len(Y))]
    regressor = LazyRegressor(degree=0).fit(X, y)
    assert regressor.score(X, y) == pytest.approx(r2_score(y, regressor.predict(X)))


def test_scores_with_metadata_routing():
    pipeline = make_pipeline(StandardScaler(), LazyRegressor(degree=0))
    plain, weights = cross_val_score(pipeline, X, Y), X[:, 0] ** 2
    with sklearn.config_context(enable_metadata_routing=True):
        np.testing.assert_array_equal(cross_val_score(pipeline, X, Y, error_score="raise"), plain)
        weighted = pipeline.fit(X, Y).score(X, Y, sample_weight=weights)
    assert weighted == pytest.approx(r2_score(Y, pipeline.predict(X), sample_weight=weights))
