"""What a case reports."""

from typing import Any

from msgspec import Struct, field

from bench.harness import Timing


class Figure(Struct, frozen=True, omit_defaults=True):
    """One measured value. Missing its floor fails the run; missing its target is only reported."""

    name: str
    value: float
    unit: str = ""
    floor: float | None = None
    target: float | None = None
    at_most: bool = False  # less is better, so the floor and the target are ceilings
    detail: str = ""
    decimals: int | None = None  # by default, enough for three digits
    facts: dict[str, Any] = field(default_factory=dict)  # for a table that shows more than the value

    def misses(self, bound: float | None) -> bool:
        return bound is not None and not (self.value <= bound if self.at_most else self.value >= bound)

    @property
    def shown(self) -> str:
        decimals = 0 if self.decimals is None and abs(self.value) >= 100 else self.decimals
        number = format(self.value, ".3g" if decimals is None else f"z,.{decimals}f")
        return number + self.unit if self.unit in ("", "×", "%") else f"{number} {self.unit}"


def speedup(
    name: str, ours: Timing, theirs: Timing, *, floor: float | None = None, target: float | None = None
) -> Figure:
    """How many times as fast as the peer we are."""
    return Figure(name, theirs.seconds / ours.seconds, "×", floor, target, detail=f"{ours} against {theirs}")
