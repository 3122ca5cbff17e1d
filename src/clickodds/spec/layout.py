"""The numbering of a spec's columns and crosses, and which models use which."""

import re
from collections.abc import Collection, Iterable, Sequence
from itertools import compress, islice, product

from msgspec.structs import replace

from clickodds.errors import SpecError, suggest
from clickodds.spec.settings import Kind, Spec, Variant, matches

INTERCEPT = "(intercept)"
MAX_COLUMNS = 60_000  # with crosses. A feature's column is a 16-bit number

type Members = tuple[str, ...]


class Layout:
    """Number 0 is the intercept. The columns follow in the spec's order, and then the crosses."""

    def __init__(self, spec: Spec) -> None:
        self.kinds: dict[str, Kind] = spec.kinds
        self._shared = self._expand(spec.crosses, "crosses")
        self._added = {
            variant: self._expand(variant.crosses, f"variants.{name}.crosses")
            for name, variant in spec.learners.items()
        }
        self.crosses = list(
            dict.fromkeys(self._shared + [c for added in self._added.values() for c in added])
        )
        self.names = [INTERCEPT, *self.kinds, *map(cross_name, self.crosses)]
        self.cross_only = {
            name for pattern in spec.cross_only for name in self._columns(pattern, "cross_only")
        }
        self.uses = [self._used_by(name, variant) for name, variant in spec.learners.items()]
        if len(self.names) > MAX_COLUMNS:
            raise SpecError(f"The columns and crosses are more than the limit of {MAX_COLUMNS:,}.")
        for column in spec.assume:
            if column not in self.kinds:
                raise SpecError(f"assume.{column} is not a feature.{suggest(column, self.kinds)}")

    def _used_by(self, name: str, variant: Variant) -> list[bool]:
        dropped = {
            column for pattern in variant.drop for column in self._columns(pattern, f"variants.{name}.drop")
        }
        crosses = {*self._shared, *self._added[variant]}
        return [
            True,
            *[column not in dropped for column in self.kinds],
            *(cross in crosses and dropped.isdisjoint(cross) for cross in self.crosses),
        ]

    def _columns(self, pattern: str, place: str) -> list[str]:
        return select_columns(pattern, self.kinds, place)

    def _expand(self, crosses: Iterable[Sequence[str]], place: str) -> list[Members]:
        """Globs to columns. The order within a cross means nothing, so it is sorted."""
        expanded: dict[Members, None] = {}
        for cross in crosses:
            choices = product(*(self._columns(pattern, place) for pattern in cross))
            expanded |= dict.fromkeys(tuple(sorted(choice)) for choice in islice(choices, 4 * MAX_COLUMNS))
            if next(choices, None) or len(expanded) > MAX_COLUMNS:
                raise SpecError(f"{place} makes more crosses than the limit of {MAX_COLUMNS:,}.")
        return list(expanded)


def cross_name(members: Sequence[str]) -> str:
    return " × ".join(members)


def find_column(name: str, columns: Collection[str]) -> str | None:
    """The column that `name` means: an exact match, or else the only one that differs just in case."""
    if name in columns:
        return name
    similar = [column for column in columns if column.casefold() == name.casefold()]
    return similar[0] if len(similar) == 1 else None


def select_columns(pattern: str, columns: Collection[str], place: str) -> list[str]:
    """The columns that a name or glob means. To mean none is an error."""
    if found := find_column(pattern, columns):
        return [found]
    if chosen := [column for column in columns if matches(column, pattern)]:
        return chosen
    raise SpecError(f"{place} names {pattern!r}, which is not among the columns.{suggest(pattern, columns)}")


def variant_alone(spec: Spec, name: str) -> Spec:
    """A variant as the control of a spec of its own."""
    if name not in spec.learners:
        raise SpecError(
            f"There is no variant {name!r} with weights of its own.{suggest(name, spec.learners)}"
        )
    layout = Layout(spec)
    uses = layout.uses[list(spec.learners).index(name)]
    kinds = dict(compress(layout.kinds.items(), uses[1:]))
    return replace(
        spec,
        features=kinds,
        infer=None if kinds else False,
        crosses=tuple(compress(layout.crosses, uses[1 + len(layout.kinds) :])),
        cross_only=tuple(column for column in kinds if column in layout.cross_only),
        ignore=(*spec.ignore, *(literal_glob(column) for column in layout.kinds if column not in kinds)),
        assume={column: value for column, value in spec.assume.items() if column in kinds},
        learner=replace(spec.learner, **spec.rates_of(spec.learners[name])),
        trials=replace(spec.trials, bagging=None),
        variants={},
    )


def literal_glob(name: str) -> str:
    """A glob that matches only this name."""
    return re.sub(r"[*?[]", r"[\g<0>]", name)
