"""From a log to a validated plant model: `identify` and `diagnose`."""

from typing import Any

from lazyctl.models.backbone import Backbone
from lazyctl.models.on_backbone import OnBackbone


def _fit_backbone(*arguments: Any, **options: Any) -> Backbone:
    from lazyctl.identification.backbone_fit import fit_backbone  # loads scipy

    return fit_backbone(*arguments, **options)


OnBackbone.fit_backbone = _fit_backbone  # for `NARX.fit`, since models cannot import from here
