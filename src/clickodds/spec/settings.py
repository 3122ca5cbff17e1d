"""Every setting of a model, with its type, range and default."""

import re
from fnmatch import fnmatchcase
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

CONTROL = "control"  # the name of the base model
ENSEMBLE = "ensemble"  # the name of the mean of the variants, under bagging
RATES = ("alpha", "beta", "l1", "l2")

type Kind = Literal["category", "number", "value", "words", "list", "time"]
type Rule = Literal[
    "ftrl", "ogd", "ogd-global", "ogd-l1", "ogd-count", "truncation", "truncated-gradient", "fobos", "rda"
]
type Auto = Literal["auto"]
type Rate = Annotated[float, Meta(ge=1e-12, le=1e6)]
type Penalty = Annotated[float, Meta(ge=0, le=1e12)]
type Share = Annotated[float, Meta(ge=1e-6, le=1)]
type Cross = Annotated[tuple[str, ...], Meta(min_length=2, max_length=8)]

_UNITS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "t": 10**12}
_UNITS |= {"ki": 2**10, "mi": 2**20, "gi": 2**30, "ti": 2**40}


class _Table(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    pass


class Learner(_Table, frozen=True):
    """The update rule. A feature's rate is alpha / (beta + sqrt(n))."""

    rule: Rule = "ftrl"
    alpha: Rate | Auto = "auto"
    beta: Rate | Auto = "auto"
    l1: Penalty | Auto = "auto"  # also the count of "ogd-count" and the threshold of "truncation"
    l2: Penalty | Auto = "auto"
    period: Annotated[int, Meta(ge=1, le=10**9)] = 10  # rows between truncations
    threshold: Annotated[float, Meta(gt=0)] = float("inf")  # "truncated-gradient" spares larger weights


class Memory(_Table, frozen=True):
    """Which features are kept, and in what form."""

    admission: Literal["all", "bloom", "poisson"] = "all"
    admit_after: Annotated[int, Meta(ge=1, le=14)] = 1  # "bloom": sightings that are passed over
    admit_window: Annotated[int, Meta(ge=64, le=10**11)] = 20_000_000  # "bloom": candidates remembered
    admit_probability: Share = 0.1  # "poisson": the chance at each sighting
    weights: Literal["float", "q2.13"] = "float"
    rates: Literal["gradients", "counts"] = "gradients"
    sharing: Literal["exact", "single-value"] = "exact"
    limit: str | int | None = None


class Trials(_Table, frozen=True):
    """Methods that the paper tried without success."""

    hash_bits: Annotated[int, Meta(ge=1, le=40)] | None = None
    dropout: Annotated[float, Meta(ge=0, le=0.9)] = 0.0
    normalize: bool = False
    bagging: Annotated[int, Meta(ge=2, le=64)] | None = None  # how many models to average
    bag_share: Share = 0.7  # of the columns, in each of them


class Calibration(_Table, frozen=True):
    method: Literal["auto", "power", "isotonic", "none"] = "auto"
    by: str | None = None  # a correction for each value of this column


class Variant(_Table, frozen=True):
    """How a model differs from the control."""

    alpha: Rate | None = None
    beta: Rate | None = None
    l1: Penalty | None = None
    l2: Penalty | None = None
    drop: tuple[str, ...] = ()
    crosses: tuple[Cross, ...] = ()


class Spec(_Table, frozen=True):
    """What a model is. Build one with `read_spec`, which checks it."""

    label: str | None = None
    weight: str | None = None
    impressions: str | None = None
    negatives_kept: Share = 1.0
    base: str | None = None
    time: str | None = None
    time_format: str | None = None
    query: str | None = None
    columns: tuple[str, ...] = ()
    slices: tuple[str | tuple[str, ...], ...] | None = None
    ignore: tuple[str, ...] = ()
    crosses: tuple[Cross, ...] = ()
    cross_only: tuple[str, ...] = ()
    start_rate: Annotated[float, Meta(gt=0, lt=1)] = 0.5  # the click rate at which FTRL's intercept starts
    subsample: Share = 1.0  # the share of unclicked queries to learn from
    error_budget: Annotated[float, Meta(ge=0, le=1)] = 0.01
    seed: Annotated[int, Meta(ge=0, lt=2**63 - 1)] = 0
    catalogue: str | None = None
    platform: str | None = None
    problem: str | None = None
    infer: bool | None = None  # guess the columns that `features` leaves out. By default, only if it is empty
    late_namespaces: bool | None = (
        None  # learn those that the first rows lack. By default, if they were inferred
    )
    features: dict[str, Kind] = {}
    baseline: dict[str, Any] | None = None  # by column, the value or values that keep a weight of 0
    time_formats: dict[str, str] = {}  # of `time` features other than the time column
    assume: dict[str, Any] = {}
    learner: Learner = Learner()
    memory: Memory = Memory()
    trials: Trials = Trials()
    calibration: Calibration = Calibration()
    variants: dict[str, Variant] = {}

    @property
    def infers(self) -> bool:
        return not self.features if self.infer is None else self.infer

    @property
    def resolved(self) -> bool:
        """Whether nothing is left to choose from the data."""
        bags_undrawn = self.trials.bagging and not self.variants
        return not (self.infers or self.slices is None or self.automatic or bags_undrawn)

    @property
    def automatic(self) -> list[str]:
        return [name for name in RATES if getattr(self.learner, name) == "auto"]

    @property
    def kinds(self) -> dict[str, Kind]:
        """The features that are not ignored."""
        if not self.ignore:
            return dict(self.features)
        return {name: kind for name, kind in self.features.items() if not self.ignores(name)}

    @property
    def roles(self) -> dict[str, str]:
        """The column that plays each part other than a feature's."""
        parts = ("label", "weight", "impressions", "base", "time", "query")
        return {part: getattr(self, part) for part in parts if getattr(self, part)}

    @property
    def slicings(self) -> list[tuple[str, ...]]:
        return [(entry,) if isinstance(entry, str) else entry for entry in self.slices or ()]

    @property
    def learners(self) -> dict[str, Variant]:
        """Every model that has weights, the control first."""
        return {CONTROL: Variant(), **self.variants}

    @property
    def models(self) -> list[str]:
        """Every model that predicts."""
        return [*self.learners, *([ENSEMBLE] if self.trials.bagging else [])]

    @property
    def main(self) -> str:
        """The model that scores unless another is named."""
        return ENSEMBLE if self.trials.bagging else CONTROL

    def rates_of(self, variant: Variant) -> dict[str, float]:
        own = {name: getattr(variant, name) for name in RATES}
        return {name: getattr(self.learner, name) if value is None else value for name, value in own.items()}

    def format_of(self, column: str) -> str | None:
        return self.time_format if column == self.time else self.time_formats.get(column)

    def ignores(self, column: str) -> bool:
        return bool(self.ignore) and any(matches(column, pattern) for pattern in self.ignore)


def matches(column: str, pattern: str) -> bool:
    return column == pattern or fnmatchcase(column, pattern)


def parse_size(size: str | int) -> int | None:
    """Bytes, or None if this is not a size.

    >>> parse_size("2GB"), parse_size("1.5 MiB")
    (2000000000, 1572864)
    """
    found = re.fullmatch(r"(\d+(?:\.\d+)?) ?((?:[kmgt]i?)?)b?", str(size).strip().lower())
    return int(float(found[1]) * _UNITS[found[2]]) if found else None
