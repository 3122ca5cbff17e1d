"""What a case reports."""

from dataclasses import dataclass

from bench.harness import Timing


@dataclass(frozen=True)
class Figure:
    """One measured value. Missing its floor fails the run; missing its target is only reported."""

    name: str
    value: float
    unit: str = ""
    floor: float | None = None
    target: float | None = None
    at_most: bool = False  # less is better, so the floor and the target are ceilings
    detail: str = ""

    def misses(self, bound: float | None) -> bool:
        return bound is not None and not (self.value <= bound if self.at_most else self.value >= bound)

    @property
    def verdict(self) -> str:
        if self.misses(self.floor):
            return "BELOW FLOOR"
        if self.misses(self.target):
            return "short of target"
        return "" if self.floor is None and self.target is None else "met"


def speedup(
    name: str, ours: Timing, theirs: Timing, *, floor: float | None = None, target: float | None = None
) -> Figure:
    """How many times as fast as the peer we are."""
    return Figure(name, theirs.seconds / ours.seconds, "×", floor, target, detail=f"{ours} against {theirs}")
