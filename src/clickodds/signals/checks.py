"""Whether a model may use the signals that it does."""

import os
from collections.abc import Iterable, Iterator
from datetime import UTC, date, datetime
from typing import Literal

import msgspec

from clickodds.errors import SpecError, suggest
from clickodds.signals.catalogue import Catalogue, Signal, read_catalogue
from clickodds.spec import Kind, Spec

OURS = "clickodds"
_MOST_HINTS = 10

type Level = Literal["error", "warning", "advice"]
type Cause = Literal[
    "unknown", "unavailable", "expired", "deprecated", "candidate", "undeclared", "kind", "newer", "inferred"
]


class Consumer(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A model of any training system, and what it reads."""

    name: str
    columns: tuple[str, ...]
    system: str = OURS
    version: int | None = None  # in the registry, for one of ours
    platform: str | None = None
    problem: str | None = None
    kinds: dict[str, Kind] = {}
    catalogue: str | None = None
    infers: bool = False  # it will take more columns from its first rows

    @staticmethod
    def of(spec: Spec, name: str, version: int | None = None) -> Consumer:
        kinds = {column: kind for column, kind in spec.features.items() if not spec.ignores(column)}
        return Consumer(
            name=name,
            columns=tuple(dict.fromkeys([*kinds, *filter(None, [spec.calibration.by, spec.base])])),
            version=version,
            platform=spec.platform,
            problem=spec.problem,
            kinds=kinds,
            catalogue=spec.catalogue,
            infers=spec.infers,
        )

    @property
    def label(self) -> str:
        if self.system != OURS:
            return f"{self.system}:{self.name}"
        return f"{self.name}@{self.version}" if self.version else self.name


class Finding(msgspec.Struct, frozen=True):
    level: Level
    cause: Cause
    model: str
    signal: str | None
    message: str


class SignalError(SpecError):
    """A spec uses a signal that is unknown, unavailable or expired."""


def check(consumer: Consumer, catalogue: Catalogue, today: date | None = None) -> list[Finding]:
    """Everything that a model's owner should know. By default, `today` is the date in UTC."""
    today, findings = today or datetime.now(UTC).date(), list[Finding]()
    used: dict[Signal, list[str]] = {}
    for column in consumer.columns:
        if signal := catalogue.of_column(column):
            used.setdefault(signal, []).append(column)
            continue
        # Looking for a near name is slow, and after a few it is clear that the catalogue is the wrong one.
        known = (name for each in catalogue.signals for name in each.columns)
        hint = suggest(column, known) if len(findings) < _MOST_HINTS else ""
        message = f"The column {column!r} is no signal in {catalogue.path.name}.{hint}"
        findings.append(Finding("error", "unknown", consumer.label, None, message))
    for signal, columns in used.items():
        findings += [
            Finding(level, cause, consumer.label, signal.label, f"{signal.label} {message}")
            for level, cause, message in _judge(signal, columns, consumer, catalogue, today)
        ]
    if consumer.infers:
        message = "The spec infers columns from the log. Those are checked when it trains."
        findings.append(Finding("advice", "inferred", consumer.label, None, message))
    return findings


def enforce(spec: Spec, catalogue: str | os.PathLike[str] | None = None) -> list[str]:
    """Raise if the spec's catalogue, or the one given, forbids it. Returns the warnings."""
    if not (path := catalogue or spec.catalogue):
        return []
    findings = check(Consumer.of(spec, "spec"), read_catalogue(path))
    if errors := [finding.message for finding in findings if finding.level == "error"]:
        refusal = "\n  ".join([f"{path} does not allow this model:", *errors])
        raise SignalError(f"{refusal}\nTo train without a column, add --set features.COLUMN=none.")
    return [finding.message for finding in findings if finding.level == "warning"]


def allowed_columns(spec: Spec, columns: Iterable[str]) -> list[str]:
    """Those that automatic choices may draw on. With no catalogue, all."""
    if not spec.catalogue:
        return list(columns)
    catalogue = read_catalogue(spec.catalogue)
    signals = {column: catalogue.of_column(column) for column in columns}
    return [
        column
        for column, signal in signals.items()
        if signal and signal.status == "allowed" and signal.suits(spec.platform, spec.problem)
    ]


def _judge(
    signal: Signal, columns: list[str], consumer: Consumer, catalogue: Catalogue, today: date
) -> Iterator[tuple[Level, Cause, str]]:
    scopes = (
        ("platform", consumer.platform, signal.platforms),
        ("problem", consumer.problem, signal.problems),
    )
    for scope, wanted, known in scopes:
        if known is None or wanted in known:
            continue
        only = f"is only for the {scope}s {list(known)}"
        if wanted is None:
            yield "warning", "undeclared", f"{only}, and the model names no {scope}."
        else:
            yield "error", "unavailable", f"is unavailable for the {scope} {wanted!r}: it {only}."
    if signal.until:
        then = catalogue.replacement(signal)
        advice = f"Use {then.label} ({', '.join(then.columns)})" if then else "It has no replacement"
        advice += f". Its owner is {signal.owner}."
        if today > signal.until:
            yield "error", "expired", f"expired after {signal.until}. {advice}"
        else:
            end = f"{signal.until}, {(signal.until - today).days:,} days from now"
            yield "warning", "deprecated", f"is deprecated: its last day is {end}. {advice}"
    elif newer := catalogue.upgrade(signal, consumer.platform, consumer.problem):
        yield "advice", "newer", f"has a newer version, {newer.label} ({', '.join(newer.columns)})."
    if signal.status == "candidate":
        yield "warning", "candidate", "is only a candidate. Test it with `clickodds signals vet`."
    for column in columns:
        # A VW namespace is inferred as a list, which reads one value as a category does.
        if (kind := consumer.kinds.get(column, signal.kind)) != signal.kind and kind != "list":
            yield "warning", "kind", f"is a {signal.kind} signal, but the model reads {column!r} as {kind}."
