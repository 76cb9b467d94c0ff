"""Static regression by lazy learning, with scikit-learn's conventions but without its import."""

import dataclasses
import functools
import sys
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from lazyctl.arguments import as_numbers, as_record, as_sample, names_of
from lazyctl.kernels.compiler.jit import unchecked
from lazyctl.kernels.neighbours.memory import store_samples
from lazyctl.kernels.regression.query import (
    GRADIENT,
    LARGEST,
    STD,
    VALUE,
    answer_one,
    learn_number,
    learn_one,
)
from lazyctl.local.learner import Learner, Local
from lazyctl.local.rule import Rule
from lazyctl.storage.archive import State
from lazyctl.storage.saveable import Saveable

_OPTIONS = [field.name for field in dataclasses.fields(Rule)]
_FLOAT = np.dtype(float)


class LazyRegressor(Saveable):
    """Keeps the samples, and fits a validated local polynomial wherever it is asked.

    Parameters
    ----------
    degree : 0, 1, 2, or several of them
        Constant, linear or quadratic models. Several degrees compete and combine.
    k : int or (fewest, most), optional
        The numbers of neighbours to try. The default grows with the number of coefficients.
    kernel : "rectangular" or "smooth"
        Equal weights at every k in the range, or weights that fade with distance at three of them.
    combine : int, optional
        Average this many best models by 1/PRESS; 1 is winner-takes-all. By default all are
        averaged by PRESS⁻³.
    global_k : bool
        Choose one k for all queries when fitting, by leave-one-out error.
    ridge : float or (slopes, curvature)
        Penalty on the coefficients of the scaled inputs. The intercept is free.
    metric : "euclidean" or "manhattan"
    weights : one number per input, optional
        Stretches each scaled input; 0 ignores it.
    scale : bool
        Divide each input by its standard deviation, which follows the stream.
    relevance : bool
        Also stretch each input by its influence in a global linear model.
    capacity : int, optional
        The most samples kept: by default 20,000, or twice the fitted rows if that is more.
        Beyond it, samples leave the most crowded regions.

    Examples
    --------
    >>> x = np.linspace(0, 3, 200)[:, None]
    >>> local = LazyRegressor().fit(x, np.sin(x[:, 0])).query([1.0])
    >>> print(f"{local.value:.2f} {local.gradient[0]:.2f}")
    0.84 0.54
    """

    _learner: Learner
    _ask: Any = None  # kernels bound to the learner, on first use
    _store: Any = None

    def __init__(
        self,
        *,
        degree: int | Sequence[int] = 1,
        k: int | Sequence[int] | None = None,
        kernel: str = "rectangular",
        combine: int | None = None,
        global_k: bool = False,
        ridge: float | Sequence[float] = (1e-4, 1e-2),
        metric: str = "euclidean",
        weights: Sequence[float] | None = None,
        scale: bool = True,
        relevance: bool = False,
        capacity: int | None = None,
    ) -> None:
        self.degree, self.k, self.kernel, self.combine = degree, k, kernel, combine
        self.global_k, self.ridge, self.metric, self.weights = global_k, ridge, metric, weights
        self.scale, self.relevance, self.capacity = scale, relevance, capacity

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Replace the memory. X is (samples, inputs); y is (samples,) or (samples, outputs)."""
        inputs = _table(X)
        learner = Learner.fit(Rule(**self.get_params()), inputs, _targets(y, len(inputs)))
        names = names_of(X) if hasattr(X, "columns") else None
        return self._adopt(learner, np.asarray(y).ndim == 1, names)

    def partial_fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Add samples to the memory."""
        if not self.__sklearn_is_fitted__():
            return self.fit(X, y)
        inputs, memory = self._inputs(X), self._learner.memory
        store_samples(memory, inputs, _targets(y, len(inputs), memory.outputs))
        return self

    def learn(self, x: ArrayLike, y: ArrayLike) -> None:
        """Add one sample: x is (inputs,), and y a number or (outputs,)."""
        if self._store is None:
            if not self.__sklearn_is_fitted__():
                self.fit(as_sample(x, "x")[None], as_numbers(y, "y")[None])
                return
            self._store = functools.partial(unchecked(learn_number), self._learner.memory)
        if not (type(x) is np.ndarray and x.dtype is _FLOAT and x.ndim == 1):
            x = self._point(x)
        if isinstance(y, float) and self._store(x, y):
            return
        memory, target = self._learner.memory, np.atleast_1d(as_numbers(y, "y"))
        if target.ndim != 1 or not unchecked(learn_one)(memory, x, target):
            self._refuse(x)
            _finite(as_sample(y, "y", channels=memory.outputs), "y")

    def query(self, x: ArrayLike) -> Local:
        """The local model at one point, x of shape (inputs,)."""
        if self._ask is None:
            learner = self._fitted()
            self._ask = functools.partial(unchecked(answer_one), learner.fitter, learner.models)
        if not (type(x) is np.ndarray and x.dtype is _FLOAT and x.ndim == 1):
            x = self._point(x)
        answer = np.empty(self._answer_shape)
        if not self._ask(x, answer):  # the kernel checks length and values, faster than Python
            self._refuse(x)
        return Local(answer, self._flat)

    def predict(self, X: ArrayLike, *, return_std: bool = False) -> Any:
        """Predictions shaped as the fitted y, and their standard deviations if asked."""
        answers = self._fitted().answers(self._inputs(X))[:, 0 if self._flat else slice(None)]
        values = answers[..., VALUE].copy()
        return (values, answers[..., STD].copy()) if return_std else values

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The coefficient of determination R², averaged over the outputs."""
        predicted = as_record(self.predict(X), "predictions")
        targets = _targets(y, *predicted.shape)
        weights = np.ones(len(targets))
        if sample_weight is not None:
            weights = as_numbers(sample_weight, "sample_weight")
        if weights.shape != (len(targets),) or not 0 < weights.sum() < np.inf:
            raise ValueError(
                f"sample_weight must be {len(targets)} finite numbers, one per sample, with a "
                "sum above zero"
            )
        mean = functools.partial(np.average, axis=0, weights=weights)
        shifted = targets - targets[0]  # so that a constant output has no spread, even by rounding
        error, spread = mean((targets - predicted) ** 2), mean((shifted - mean(shifted)) ** 2)
        return float(np.mean(1 - np.divide(error, spread, out=np.sign(error), where=spread > 0)))

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _OPTIONS}

    def set_params(self, **params: Any) -> Self:
        """Change options; they take effect at the next `fit`."""
        if unknown := set(params) - set(_OPTIONS):
            raise ValueError(f"Invalid parameters {sorted(unknown)}; choose from {_OPTIONS}")
        vars(self).update(params)
        return self

    def __repr__(self) -> str:
        defaults = LazyRegressor().get_params()
        shown = {name: repr(value) for name, value in self.get_params().items()}
        changed = [f"{name}={text}" for name, text in shown.items() if text != repr(defaults[name])]
        return f"{type(self).__name__}({', '.join(changed)})"

    def get_metadata_routing(self) -> Any:
        """Tell scikit-learn that `score` takes weights. A pipeline passes them even as None."""
        from sklearn.utils.metadata_routing import MetadataRequest

        request = MetadataRequest(owner=type(self).__name__)
        request.score.add_request(param="sample_weight", alias=True)
        return request

    def __sklearn_is_fitted__(self) -> bool:
        return "_learner" in self.__dict__

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import RegressorTags, Tags, TargetTags

        targets = TargetTags(required=True, multi_output=True)
        return Tags(estimator_type="regressor", target_tags=targets, regressor_tags=RegressorTags())

    def _adopt(self, learner: Learner, flat: bool, names: Sequence[str] | None) -> Self:
        self._learner, self._flat, self._names = learner, flat, names
        self._ask = self._store = None
        self._answer_shape = (learner.memory.outputs, GRADIENT + learner.memory.inputs)
        self.n_features_in_ = learner.memory.inputs
        vars(self).pop("feature_names_in_", None)
        if names:
            self.feature_names_in_ = np.array(names, object)
        return self

    def _fitted(self) -> Learner:
        if "_learner" in self.__dict__:
            return self._learner
        # Callers who have scikit-learn loaded expect its error, which is also a ValueError.
        error = getattr(sys.modules.get("sklearn.exceptions"), "NotFittedError", ValueError)
        raise error("this LazyRegressor holds no samples: call fit or learn first")

    def _inputs(self, X: Any) -> np.ndarray:
        inputs = _table(as_record(X, "X", names=self._names) if hasattr(X, "columns") else X)
        if inputs.shape[1] != self.n_features_in_:
            raise ValueError(
                f"X has {inputs.shape[1]} features, but LazyRegressor is expecting "
                f"{self.n_features_in_} features as input: pass (samples, {self.n_features_in_})"
            )
        return inputs

    def _point(self, x: Any) -> np.ndarray:
        return as_sample(x, "x", names=self._names)

    def _refuse(self, point: np.ndarray) -> None:
        _finite(as_sample(point, "x", channels=self.n_features_in_), "x")

    def _state(self) -> State:
        state: State = {"options": self.get_params()}
        if self.__sklearn_is_fitted__():
            state |= {"rule": self._learner.rule.options(), "learner": self._learner.state()}
            state |= {"flat": self._flat, "names": self._names}
        return state

    @classmethod
    def _restore(cls, state: State, **callables: Any) -> Self:
        regressor = cls(**state["options"])
        if "learner" in state:
            learner = Learner.restore(Rule(**state["rule"]), state["learner"])
            regressor._adopt(learner, bool(state["flat"]), state["names"])
        return regressor


def _finite(values: np.ndarray, name: str) -> np.ndarray:
    if len(bad := np.argwhere(~(np.abs(values) < LARGEST))):
        raise ValueError(
            f"{name}{bad[0].tolist()} is NaN, infinite or beyond {LARGEST:g}: drop that sample"
        )
    return values


def _table(X: Any) -> np.ndarray:
    table = as_numbers(X, "X")
    if table.ndim != 2:
        raise ValueError(f"X has shape {table.shape}. Reshape your data to (samples, inputs)")
    if not table.size:
        empty = "feature" if len(table) else "sample"
        raise ValueError(
            f"X has 0 {empty}(s) (shape={table.shape}) while a minimum of 1 is required."
        )
    return _finite(table, "X")


def _targets(y: Any, samples: int, outputs: int | None = None) -> np.ndarray:
    if y is None:
        raise ValueError("LazyRegressor requires y to be passed, but the target y is None")
    targets = as_record(y, "y", channels=outputs)
    if len(targets) != samples:
        raise ValueError(f"y has {len(targets)} rows and X has {samples}: give one row per sample")
    return _finite(targets, "y")
