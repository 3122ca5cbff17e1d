"""The catalogue: a TOML file of signals and their versions, which teams review like code."""

import os
from collections.abc import Iterator, Sequence
from datetime import date
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from clickodds.errors import SpecError, suggest
from clickodds.spec import Kind
from clickodds.spec.toml import read_toml

type Status = Literal["candidate", "allowed", "deprecated"]


class _Version(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    columns: Annotated[tuple[str, ...], Meta(min_length=1)]
    kind: Kind
    status: Status
    until: date | None = None  # the last day on which a deprecated version may be used
    replacement: str | None = None
    # Left out, these are the signal's.
    owner: str | None = None
    description: str | None = None
    platforms: tuple[str, ...] | None = None
    problems: tuple[str, ...] | None = None


class _Entry(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    owner: str
    versions: Annotated[dict[Annotated[str, Meta(pattern=r"^[1-9][0-9]{0,8}\Z")], Any], Meta(min_length=1)]
    description: str | None = None
    platforms: tuple[str, ...] | None = None
    problems: tuple[str, ...] | None = None


class _File(Struct, forbid_unknown_fields=True):
    signals: dict[str, Any] = {}


class Signal(_Version, frozen=True, kw_only=True):
    """One version of a signal. With no `platforms` or `problems`, it suits all."""

    name: str
    version: int

    @property
    def label(self) -> str:
        return f"{self.name}@{self.version}"

    def suits(self, platform: str | None, problem: str | None) -> bool:
        pairs = ((platform, self.platforms), (problem, self.problems))
        return all(wanted is None or known is None or wanted in known for wanted, known in pairs)


class Catalogue:
    def __init__(self, path: Path, signals: Sequence[Signal]) -> None:
        self.path, self.signals = path, list(signals)
        self._versions: dict[str, list[Signal]] = {}
        self._by_column: dict[str, Signal] = {}
        for signal in sorted(signals, key=lambda each: each.version):
            self._versions.setdefault(signal.name, []).append(signal)
            for column in signal.columns:
                if (other := self._by_column.setdefault(column, signal)) is not signal:
                    raise SpecError(
                        f"{path}: {other.label} and {signal.label} both have the column {column!r}. "
                        "Each version needs columns of its own, which is how its users are known."
                    )
        self._by_folded = {column.casefold(): signal for column, signal in self._by_column.items()}
        for signal in signals:
            if problem := next(self._problems(signal), None):
                raise SpecError(f"{path}: {signal.label} {problem}")

    def of_column(self, column: str) -> Signal | None:
        return self._by_column.get(column) or self._by_folded.get(column.casefold())

    def find(self, reference: str) -> list[Signal]:
        """What NAME@VERSION means, or every version of NAME, oldest first."""
        if found := self._lookup(reference):
            return found
        labels = [signal.label if "@" in reference else signal.name for signal in self.signals]
        raise SpecError(f"{self.path} has no signal {reference!r}.{suggest(reference, labels)}")

    def replacement(self, signal: Signal) -> Signal | None:
        return self.find(signal.replacement)[-1] if signal.replacement else None

    def upgrade(self, signal: Signal, platform: str | None, problem: str | None) -> Signal | None:
        """The newest allowed version that is later than this one and suits the model."""
        later = (each for each in reversed(self._versions[signal.name]) if each.version > signal.version)
        return next(
            (each for each in later if each.status == "allowed" and each.suits(platform, problem)), None
        )

    def _lookup(self, reference: str) -> list[Signal]:
        versions = self._versions.get(reference.rpartition("@")[0], [])
        return self._versions.get(reference) or [each for each in versions if each.label == reference]

    def _problems(self, signal: Signal) -> Iterator[str]:
        if signal.status == "deprecated" and not signal.until:
            yield "is deprecated, so it needs its last day, such as until = 2030-01-31."
        if signal.status != "deprecated" and (signal.until or signal.replacement):
            yield f'has an end or a replacement, so its status must be "deprecated", not "{signal.status}".'
        if signal.replacement and not self._lookup(signal.replacement):
            hint = suggest(signal.replacement, (each.label for each in self.signals))
            yield f"has the replacement {signal.replacement!r}, which is not in the catalogue.{hint}"
        if self.replacement(signal) is signal:
            yield "cannot be its own replacement."


def read_catalogue(path: str | os.PathLike[str]) -> Catalogue:
    def checked[Table](table: Any, kind: type[Table], place: str) -> Table:
        try:
            return msgspec.convert(table, kind)
        except msgspec.ValidationError as error:
            raise SpecError(f"{path}{place}: {str(error).replace('`', '').replace('$.', '')}.") from None

    signals = []
    for name, table in checked(read_toml(path, "catalogue"), _File, "").signals.items():
        shared = msgspec.structs.asdict(checked(table, _Entry, f", signal {name!r}"))
        for number, own in shared.pop("versions").items():
            given = msgspec.structs.asdict(checked(own, _Version, f", signal {name}@{number}"))
            fields = shared | {key: value for key, value in given.items() if value is not None}
            signals.append(Signal(name=name, version=int(number), **fields))
    return Catalogue(Path(path), signals)
