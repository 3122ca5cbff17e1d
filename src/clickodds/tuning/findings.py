"""What a search gives back. Changes are in percent of log loss, with paired 95% intervals."""

from dataclasses import dataclass
from typing import Any, Literal

import msgspec

from clickodds.evaluation import Change
from clickodds.spec import Spec, write_spec

type Verdict = Literal["better", "smaller", "not confirmed", "unchanged"]


class Size(msgspec.Struct, frozen=True):
    """A model that no other beat in both size and loss."""

    rates: dict[str, float]
    nonzero: int
    logloss: float
    change: Change  # against the lowest loss
    picked: bool


class Worth(msgspec.Struct, frozen=True):
    column: str
    change: Change  # when it is left out, with its crosses
    dropped: bool


class Cross(msgspec.Struct, frozen=True):
    columns: tuple[str, ...]
    change: Change  # when it is added to those that were added before it
    added: bool


class Contender(msgspec.Struct, frozen=True):
    """How it differs from the starting spec, and how it did on the confirming rows."""

    rates: dict[str, float]
    dropped: list[str]
    added: list[str]
    crosses: list[tuple[str, ...]]
    logloss: float
    auc: float | None
    nonzero: int


@dataclass(frozen=True)
class Tuning:
    spec: Spec  # the pick if it was confirmed, and otherwise the starting spec
    verdict: Verdict
    change: Change  # of the pick against the start, on the confirming rows
    start: Contender
    pick: Contender
    sizes: list[Size]
    columns: list[Worth]
    crosses: list[Cross]
    searched_rows: int
    confirming_rows: int
    whole_log: bool  # whether those were all its rows
    candidates: int
    passes: int

    @property
    def confirmed(self) -> bool:
        return self.verdict in ("better", "smaller")

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""

        def plain(value: Any) -> Any:
            if isinstance(value, Change):
                return {"percent": value.percent, "low": value.low, "high": value.high}
            if isinstance(value, msgspec.Struct):
                return {name: plain(part) for name, part in msgspec.structs.asdict(value).items()}
            return [plain(part) for part in value] if isinstance(value, list | tuple) else value

        fields = {name: plain(value) for name, value in vars(self).items() if name != "spec"}
        return fields | {"confirmed": self.confirmed, "spec": write_spec(self.spec)}
