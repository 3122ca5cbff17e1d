"""Who uses each signal, worked out from what the models themselves read."""

from collections.abc import Sequence
from datetime import date
from pathlib import Path

import msgspec

from clickodds.errors import SpecError
from clickodds.files import exists
from clickodds.signals.catalogue import Catalogue, Signal, Status, read_catalogue
from clickodds.signals.checks import Consumer

DEFAULT_CATALOGUE = Path("signals.toml")


class Usage(msgspec.Struct, frozen=True):
    """Of one version of a signal."""

    signal: str
    status: Status
    owner: str | None
    until: date | None
    replacement: str | None
    users: list[str]
    moved: list[str]  # models that use the replacement, and not this
    upgrades: dict[str, str]  # for each user that could have one, a newer version
    unused: bool  # so it can be cleaned up. A candidate is not expected to have users yet


def survey(catalogue: Catalogue, consumers: Sequence[Consumer]) -> list[Usage]:
    users: dict[Signal | None, dict[str, Consumer]] = {signal: {} for signal in catalogue.signals}
    for consumer in consumers:
        for column in consumer.columns:
            users.setdefault(catalogue.of_column(column), {})[consumer.label] = consumer

    def usage(signal: Signal) -> Usage:
        own, then = users[signal], catalogue.replacement(signal)
        newer = {label: catalogue.upgrade(signal, user.platform, user.problem) for label, user in own.items()}
        return Usage(
            signal.label,
            signal.status,
            signal.owner,
            signal.until,
            then.label if then else None,
            users=list(own),
            moved=[label for label in users[then] if label not in own] if then else [],
            upgrades={label: version.label for label, version in newer.items() if version},
            unused=not own and signal.status != "candidate",
        )

    return [usage(signal) for signal in catalogue.signals]


def catalogue_of(consumers: Sequence[Consumer], path: Path | None = None) -> Catalogue:
    """The one at `path`, or else the one that the models name, or else signals.toml."""
    named = sorted({consumer.catalogue for consumer in consumers if consumer.catalogue})
    if path is None and len(named) > 1:
        raise SpecError(
            f"The models name several catalogues, so choose with --catalogue: {', '.join(named)}."
        )
    if path is None and not named and not exists(DEFAULT_CATALOGUE):
        raise SpecError(
            "No catalogue is named. Give --catalogue, or draft one with `clickodds signals init`."
        )
    return read_catalogue(path or (named[0] if named else DEFAULT_CATALOGUE))
