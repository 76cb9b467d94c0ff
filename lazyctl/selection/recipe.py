"""The options of a selection."""

import dataclasses
from typing import Any

from lazyctl.arguments import one_of, whole_number
from lazyctl.local.regressor import LazyRegressor
from lazyctl.local.rule import Rule
from lazyctl.selection.stepwise import SEARCHES
from lazyctl.validation.racing import PAIRED_TESTS

_ESTIMATORS = ("leave-one-out", "bootstrap", "bootstrap-632", "blocked")
_IMPLIED: dict[str, dict[str, Any]] = {
    "pruned": {"global_k": True},
    "racsam": {"race": True, "loss": "absolute", "average": True, "budget": 0.12},
}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Plan:
    """`select_inputs` documents each option."""

    search: str | None = "forward-backward"
    estimator: str = "leave-one-out"
    loss: str = "squared"
    global_inputs: bool = True
    knn_filter: bool = False
    race: bool = False
    test: str = "ranks"
    alpha: float = 0.01
    budget: float = 1.0
    winners: int = 5
    average: bool = False
    subsample: int = 2000
    resamples: int = 100
    blocks: int = 10
    seed: int = 0

    def __post_init__(self) -> None:
        one_of(self.search, "search", [*SEARCHES, "racsam"])
        one_of(self.estimator, "estimator", _ESTIMATORS)
        one_of(self.loss, "loss", ("squared", "absolute"))
        one_of(self.test, "test", list(PAIRED_TESTS))
        for name in ("global_inputs", "knn_filter", "race", "average"):
            one_of(getattr(self, name), name, (True, False))
        least = {"winners": 1, "subsample": 10, "resamples": 1, "blocks": 2, "seed": 0}
        for name, value in least.items():
            whole_number(getattr(self, name), name, value)
        if not (isinstance(self.alpha, float) and 0 < self.alpha < 0.5):
            raise ValueError(f"alpha must be a level between 0 and 0.5; got {self.alpha!r}")
        if not (isinstance(self.budget, int | float) and 0 < self.budget <= 1):
            raise ValueError(f"budget must be a share above 0 and up to 1; got {self.budget!r}")
        if self.race and self.estimator.startswith("bootstrap"):
            raise ValueError(
                f"a race pairs errors row by row, which estimator={self.estimator!r} does not "
                "give: use 'leave-one-out' or 'blocked'"
            )
        whole_record = self.race or self.knn_filter or self.average or self.search == "racsam"
        if not self.global_inputs and (whole_record or self.estimator != "leave-one-out"):
            raise ValueError(
                "global_inputs=False judges inputs by each query's own PRESS: omit race, "
                "knn_filter, average, estimator and search='racsam'"
            )


def read_options(options: dict[str, Any]) -> tuple[Plan, Rule]:
    """Divide a user's options between the selection and its local models."""
    search = options.get("search")
    options = _IMPLIED.get(search if isinstance(search, str) else "", {}) | options
    own, local = dataclasses.asdict(Plan()), LazyRegressor().get_params()
    if unknown := set(options) - set(own) - (set(local) - {"capacity"}):
        raise TypeError(f"there is no option {sorted(unknown)}; see help(lazyctl.select_inputs)")
    own, local = ({name: options.get(name, d[name]) for name in d} for d in (own, local))
    return Plan(**own), Rule(**local)
