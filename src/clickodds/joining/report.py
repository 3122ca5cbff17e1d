"""What became of each impression and click, and how long the clicks took."""

from typing import Any

import msgspec
import numpy as np

from clickodds.compiled import Floats, Ints
from clickodds.errors import InputError
from clickodds.joining.settings import SECOND, JoinSettings

SILENT_CLICKS = 20  # a log that should have had this many more clicks has stopped, and is not just quiet

_STEPS, _BELOW, _ABOVE = 16, 24, 12  # bins for each doubling; doublings below the window, and above it
_EDGES = 2.0 ** (np.arange(-_BELOW * _STEPS, _ABOVE * _STEPS + 1) / _STEPS)  # in windows
_WINDOWS = (1 / 64, 1 / 16, 1 / 4, 1 / 2, 1, 2, 3)


class JoinReport(msgspec.Struct):
    window: float  # in seconds
    rows: int = 0  # labelled
    held_back: int = 0  # impressions whose window is still open
    repeated_impressions: int = 0
    rejected_impressions: int = 0
    matched: int = 0  # first clicks inside the window, and so rows that are labelled 1
    early: int = 0  # of those, with a time before their impression's
    repeated_clicks: int = 0
    late: int = 0  # after the window
    missed: int = 0  # inside it, but so far out of order that the row had been labelled 0
    orphans: int = 0  # of no impression that is known
    waiting: int = 0  # of impressions that are held back
    rejected_clicks: int = 0
    notes: list[str] = []
    delays: list[int] = msgspec.field(default_factory=lambda: [0] * len(_EDGES))  # matched and late

    def count_delays(self, delays: Ints) -> None:
        bins = _EDGES[:-1].searchsorted(delays / round(self.window * SECOND))
        self.delays = (np.bincount(bins, minlength=len(_EDGES)) + self.delays).tolist()

    def check_ids(self, settings: JoinSettings) -> None:
        if self.orphans >= SILENT_CLICKS and not self.matched + self.late + self.waiting:
            raise InputError(
                f"None of the {self.orphans:,} clicks has an impression. Check that both logs spell "
                f"{', '.join(settings.impressions.on)} alike, and that they share a period and a time zone."
            )

    def quantiles(self) -> dict[str, float]:
        """Delays in seconds, each rounded up by less than 5%."""
        if not any(self.delays):
            return {}
        shares = {"50%": 0.5, "90%": 0.9, "99%": 0.99, "100%": 1.0}
        edges = np.append(0, _EDGES[1:]) * self.window
        return {name: float(edges[self._within().searchsorted(share)]) for name, share in shares.items()}

    def caught(self) -> dict[float, float]:
        """For windows of other lengths in seconds, the share of the clicks that each would catch."""
        if not any(self.delays):
            return {}
        return {size * self.window: float(self._within()[_EDGES.searchsorted(size)]) for size in _WINDOWS}

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        caught = [{"window": window, "share": share} for window, share in self.caught().items()]
        return msgspec.structs.asdict(self) | {"delays": self.quantiles(), "caught": caught}

    def _within(self) -> Floats:
        within: Floats = np.cumsum(self.delays) / sum(self.delays)
        return within
