"""Copy what kernel structs carry from one step to the next, and put it back."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from lazyctl.kernels.compiler.struct import Struct
from lazyctl.kernels.prediction.cache import Cache
from lazyctl.storage.archive import State
from lazyctl.storage.saveable import restore_array

_MODEL_FIELDS = ("coefficients", "variances", "novelties", "radii", "reaches")


def _parts(label: str, part: Any) -> Iterator[tuple[str, Struct]]:
    if isinstance(part, tuple):
        for number, member in enumerate(part):
            yield from _parts(f"{label}.{number}", member)
    elif isinstance(part, Struct):
        yield label, part
        for name in part._carried:
            yield from _parts(f"{label}.{name}", getattr(part, name))


class Carried:
    """The fields marked `carried` in some structs, and in the structs that those lead to."""

    def __init__(self, roots: dict[str, Struct]) -> None:
        parts = [pair for root in roots.items() for pair in _parts(*root)]
        self._caches = {label: part for label, part in parts if isinstance(part, Cache)}
        self._fields = {
            f"{label}.{name}": (part, name)
            for label, part in parts
            for name in part._carried
            if not isinstance(getattr(part, name), Struct | tuple)
        }

    def snapshot(self) -> State:
        """Cached models aside: a step puts its new ones in slots that were vacant."""
        values = {key: getattr(*field) for key, field in self._fields.items()}
        return {key: v.copy() if type(v) is np.ndarray else v for key, v in values.items()}

    def restore(self, saved: State) -> None:
        for key, (part, name) in self._fields.items():
            if type(current := getattr(part, name)) is np.ndarray:
                restore_array(current, saved[key])
            else:
                setattr(part, name, saved[key])

    def cached_models(self) -> State:
        """Those in use. They are part of the state: a refit at another centre would differ."""
        found = {}
        for label, cache in self._caches.items():
            live = np.flatnonzero(cache.vacancy == 0)
            found[label] = {name: getattr(cache.models, name)[live] for name in _MODEL_FIELDS}
            found[label]["centres"] = cache.models.centres[:, live]
        return found

    def restore_models(self, saved: State) -> None:
        for label, cache in self._caches.items():
            live = np.flatnonzero(cache.vacancy == 0)
            cache.models.centres[:, live] = saved[label]["centres"]
            for name in _MODEL_FIELDS:
                getattr(cache.models, name)[live] = saved[label][name]
