"""Which columns a job reads, worked out once for all its batches."""

from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np

from clickodds.compiled import Keys
from clickodds.features.hashing import column_seed
from clickodds.spec import Layout, Spec

_NUMERIC = ("number", "value", "label", "impressions", "weight", "base")  # kinds and roles


class Plan:
    """A `labelled` job learns or evaluates. Any other only scores, and needs no label, weight or slices."""

    def __init__(self, spec: Spec, *, labelled: bool, keep: Sequence[str] = ()) -> None:
        self.spec, self.labelled, self.keep = spec, labelled, list(keep)
        self.layout = Layout(spec)
        self.roles = {role: name for role, name in spec.roles.items() if labelled or role == "base"}
        sliced = [name for slicing in spec.slicings for name in slicing] if labelled else []
        self.sliced = list(dict.fromkeys(sliced + ([spec.calibration.by] if spec.calibration.by else [])))
        self._read = {
            name.casefold() for name in (*self.layout.kinds, *self.roles.values(), *self.sliced, *keep)
        }
        uses = [*self.layout.kinds.items(), *((name, role) for role, name in self.roles.items())]
        uses += [(name, "kept") for name in keep]
        uses += [
            (name, "sliced")
            for name in self.sliced
            if self.layout.kinds.get(name) not in ("category", "number")
        ]
        self.only_hashed, self.only_numbers = _used_only(uses, ("category",)), _used_only(uses, _NUMERIC)
        self._known = self._read | {name.casefold() for name in spec.roles.values()}

    @cached_property
    def seeds(self) -> Keys:
        """By column number."""
        return np.array([0, *map(column_seed, self.layout.kinds)], np.uint64)

    def reads(self, column: str) -> bool:
        return column.casefold() in self._read

    def unused(self, columns: Iterable[str]) -> list[str]:
        """Those that the spec says nothing of."""
        return [
            name for name in columns if name.casefold() not in self._known and not self.spec.ignores(name)
        ]

    def assumable(self, column: str) -> bool:
        return not self.labelled and column in self.layout.kinds


def _used_only(uses: list[tuple[str, str]], ways: tuple[str, ...]) -> set[str]:
    return {name for name, way in uses if way in ways} - {name for name, way in uses if way not in ways}
