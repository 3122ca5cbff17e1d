"""A checksum shows that a file is as it was written. These checks show that kernels can safely follow it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import pyarrow as pa

from clickodds.compiled import Array
from clickodds.errors import ModelFileError
from clickodds.features.examples import MAX_FEATURES
from clickodds.learning.index import FIRST_ROW
from clickodds.learning.rules import make_rule
from clickodds.spec import Layout, parse_spec
from clickodds.store.container import Contents, part_of

_TABLES = ("learner.rows", "weights.values")  # every other array is flat
_TYPES = {  # of the arrays that reach a kernel as they are
    "uint8": ["learner.rows"],
    "uint64": ["learner.keys", "learner.filter.words", "counts.keys"],
    "int64": ["learner.counts", "learner.filter.bounds", "learner.filter.room", "counts.rows"],
}


@contextmanager
def blaming(path: str | os.PathLike[str]) -> Iterator[None]:
    """Whatever goes wrong in making a model of a file is told as that file's fault."""
    try:
        yield
    except (ValueError, TypeError, LookupError, ArithmeticError, OSError, pa.ArrowException) as error:
        cause = f"It lacks {error}." if isinstance(error, KeyError) else error
        raise ModelFileError(f"{path} is not a sound model. {cause}") from None


def sound(contents: Contents) -> Contents:
    spec, arrays = parse_spec(contents.texts["spec"]), dict(contents.arrays)
    for name, array in arrays.items():
        _require(array.ndim == 1 + (name in _TABLES), f"{name} has the wrong shape")
    if "calibrator.by" in arrays:
        _require(arrays["calibrator.by"].tobytes().decode() == spec.calibration.by, "calibrator is another's")
    if state := part_of("learner", arrays):
        _require("journal" in contents.texts, "journal is gone")
        for dtype, names in _TYPES.items():
            for name in names:
                _require(arrays[name].dtype.name == dtype, f"{name} is not of {dtype}")
        _check_learner(state, make_rule(spec, Layout(spec)).dtype.itemsize, spec.memory.admission == "bloom")
        steps, evicted, capacity = state["counts"].tolist()
        # Spare room changes no result, so no more is taken than growing would give.
        arrays["learner.counts"] = np.array(
            [steps, evicted, min(capacity, 4 * (len(state["keys"]) + MAX_FEATURES))]
        )
    _require("export" in contents.texts or not part_of("weights", arrays), "list of columns is gone")
    return contents._replace(arrays=arrays)


def _check_learner(state: dict[str, Array], width: int, filtered: bool) -> None:
    keys, counts, bounds, room = (state[name] for name in ("keys", "counts", "filter.bounds", "filter.room"))
    _require(
        len(keys) >= FIRST_ROW and state["rows"].shape == (len(keys), width), "weights do not fit its spec"
    )
    _require(counts.min() >= 0 and counts.max() < 2**62, "counts are out of range")
    in_order = (
        bounds[0] == 0 and bounds[-1] == len(state["filter.words"]) and (bounds[1:] > bounds[:-1]).all()
    )
    _require(
        in_order and len(room) == 1 and (len(bounds) > 1 or room[0] <= 0 or not filtered),
        "filters are damaged",
    )


def _require(condition: object, fault: str) -> None:
    if not condition:
        raise ValueError(f"Its {fault}.")
