"""What to join on, and how long to wait."""

from collections.abc import Sequence

import msgspec

from clickodds.durations import parse_duration
from clickodds.errors import InputError

SECOND = 1_000_000  # the join counts whole microseconds, so that the edge of a window is exact
NEVER = 2**62  # later than any time, with room to add a window
_LONGEST = 3650 * 86_400


class Columns(msgspec.Struct, frozen=True):
    """Where one log has its id and its time."""

    on: tuple[str, ...]
    time: str
    time_format: str | None = None


class JoinSettings(msgspec.Struct, frozen=True):
    impressions: Columns
    clicks: Columns
    window: int
    disorder: int
    label: str

    @staticmethod
    def of(
        *,
        on: str | Sequence[str],
        time: str,
        window: str | float,
        disorder: str | float | None = None,
        label: str | None = None,
        click_on: str | Sequence[str] | None = None,
        click_time: str | None = None,
        time_format: str | None = None,
    ) -> JoinSettings:
        """Each is the option of `clickodds join` that has its name. A number is seconds."""
        ids, click_ids = (
            (names,) if isinstance(names, str) else tuple(names) for names in (on, click_on or on)
        )
        if not ids or len(ids) != len(click_ids):
            raise InputError("--on must name the id's columns, and --click-on as many.")
        seconds = parse_duration(window, "--window")
        slack = seconds / 4 if disorder is None else parse_duration(disorder, "--disorder")
        if not seconds or max(seconds, slack) > _LONGEST:
            raise InputError("--window must be above 0, and neither it nor --disorder can be over ten years.")
        return JoinSettings(
            Columns(ids, time, time_format),
            Columns(click_ids, click_time or time, time_format),
            round(seconds * SECOND),
            round(slack * SECOND),
            label or "click",
        )
