"""Frames are logs, once they have a label and a weight."""

from typing import Any

import numpy as np

from clickodds.compiled import Array, Floats, Ints
from clickodds.logs.frames import table_source
from clickodds.model import Model
from clickodds.sklearn.targets import Targets

_LABEL, _WEIGHT = "(label)", "(weight)"  # the columns that are added


def is_frame(X: Any) -> bool:
    """Numbers in unnamed columns, as in `DataFrame(array)`, are still a matrix."""
    if hasattr(X, "iloc") and X.ndim == 2:
        return any(isinstance(name, str) or form.kind not in "biuf" for name, form in X.dtypes.items())
    return hasattr(X, "columns") and hasattr(X, "shape")


class FrameModel:
    def __init__(self, settings: dict[str, Any]) -> None:
        self.model = Model({"slices": []} | settings, label=_LABEL, weight=_WEIGHT)

    def learn(self, frame: Any, targets: Targets, order: Ints | None) -> None:
        weight = np.ones(len(frame)) if targets.weight is None else targets.weight
        added: dict[str, Array] = {_LABEL: targets.clicked.view(np.uint8), _WEIGHT: weight}
        self.model.feed([table_source(frame, added, order)])

    def predict(self, frame: Any) -> Floats:
        return self.model.predict(frame)
