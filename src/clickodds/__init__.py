"""Ad click prediction with FTRL-Proximal, from raw logs to the auction.

>>> model = clickodds.Model(label="click")
>>> model.learn("clicks.csv").models["control"].logloss
>>> model.predict_one({"site": "a", "ad": 7})
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from clickodds.errors import ClickoddsError, InputError, ModelFileError, SpecError

if TYPE_CHECKING:
    from clickodds.model import Model, Result, load
    from clickodds.spec import Spec, read_spec
    from clickodds.studies import study
    from clickodds.training import train
    from clickodds.tuning import tune

__version__ = "0.1.0"
__all__ = [
    "ClickoddsError",
    "InputError",
    "Model",
    "ModelFileError",
    "Result",
    "Spec",
    "SpecError",
    "load",
    "read_spec",
    "study",
    "train",
    "tune",
]

# Imported on first use, so that `clickodds --help` does not wait for Numba and Arrow.
_HOMES = {
    "Model": "model",
    "Result": "model",
    "Spec": "spec",
    "load": "model",
    "read_spec": "spec",
    "study": "studies",
    "train": "training",
    "tune": "tuning",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'clickodds' has no attribute {name!r}")
    return getattr(import_module(f"clickodds.{_HOMES[name]}"), name)
