"""scikit-learn's `y`, `classes` and `sample_weight`, checked and made into clicks and weights."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, column_or_1d

from clickodds.compiled import Array, Flags, Floats
from clickodds.errors import InputError
from clickodds.features.examples import Rows
from clickodds.features.matrices import Chosen
from clickodds.features.outcomes import Faults, make_rows
from clickodds.spec import Spec


class Targets(NamedTuple):
    classes: Array  # the second is a click
    clicked: Flags
    weight: Floats | None

    def rows(self, spec: Spec, chosen: Chosen, faults: Faults) -> Rows:
        numbers = {"label": self.clicked[chosen].astype(float)}
        if self.weight is not None:
            numbers["weight"] = np.ascontiguousarray(self.weight[chosen])
        return make_rows(spec, np.arange(len(numbers["label"])), numbers, faults)


def read_targets(y: Any, classes: Any, weight: Any) -> Targets:
    """With no `classes`, they are those in `y`."""
    if y is None:
        raise InputError("FTRLClassifier requires y to be passed, but the target y is None.")
    if not (type(y) is np.ndarray and y.ndim == 1 and y.dtype.kind in "biu" and len(y)):  # else it is sound
        y = column_or_1d(check_array(y, ensure_2d=False, dtype=None, input_name="y"), warn=True)
    classes = _two_classes(y if classes is None else np.ravel(classes))
    clicked = y == classes[1]
    if (strange := ~clicked & (y != classes[0])).any():
        raise InputError(f"y has {y[strange][0]}, which is not among the classes {classes}.")
    targets = Targets(classes, clicked, None if weight is None else np.array(weight, float))
    if targets.weight is not None:
        if targets.weight.shape != y.shape:
            raise InputError(f"sample_weight has the shape {targets.weight.shape}, not {y.shape}.")
        targets.rows(Spec(), slice(None), faults := Faults())
        for row, cause in faults.items():
            raise InputError(f"sample_weight[{row}] is {cause}.")
        if not targets.weight.any():
            raise InputError("Every sample weight is zero, so there is nothing to learn.")
    return targets


def _two_classes(labels: Array) -> Array:
    classes = _distinct(labels)
    if classes.dtype.kind not in "biu":
        check_classification_targets(classes if len(classes) <= 2 else labels)
    if len(classes) > 2:
        raise InputError(f"Only binary classification is supported. There are {len(classes):,} classes.")
    if len(classes) < 2:
        raise InputError("y has only one class, and two are needed. To partial_fit, give both as classes.")
    return classes


def _distinct(labels: Array) -> Array:
    """`np.unique`, with no sorting where there are just two."""
    if len(labels):
        others = labels != labels[0]
        if ((labels == labels[others.argmax()]) == others).all():
            labels = labels[[0, others.argmax()]]
    return np.unique(labels)
