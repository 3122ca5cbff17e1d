"""The six tests that a candidate signal must pass, and their limits."""

from collections.abc import Collection, Iterator, Sequence
from typing import Literal

import msgspec
import numpy as np

from clickodds.evaluation import Summary
from clickodds.pipeline.leaks import Leak
from clickodds.signals.profile import SignalProfile
from clickodds.spec import Kind

WITHOUT, WITH = "without", "with"

_LEAST_COVERAGE = 0.01
_MOST_DISTINCT = 0.9  # of the rows that have a value
_LEAST_STEADY = 0.5  # the lowest coverage of a period, over the highest
_MOST_SHIFT = 0.5
_MOST_LOSS = 0.2  # percent, for a version that replaces another
_TOO_GOOD = -50  # percent of log loss. No honest column gains this much


class Trial(msgspec.Struct, frozen=True):
    name: Literal["coverage", "cardinality", "stability", "gain", "memory", "leakage"]
    passed: bool
    finding: str


def judge_values(profile: SignalProfile, kinds: Collection[Kind]) -> Iterator[Trial]:
    coverage, distinct = profile.covered / profile.rows, profile.distinct
    finding = f"{coverage:.1%} of {profile.rows:,} rows have a value."
    yield Trial("coverage", coverage >= _LEAST_COVERAGE, finding)
    unique = distinct > _MOST_DISTINCT * profile.covered and list(kinds) == ["category"]
    finding = f"It has {distinct:,} features{', which hardly ever recur' * unique}."
    yield Trial("cardinality", not unique, finding)


def judge_stability(profile: SignalProfile, summary: Summary, kinds: Collection[Kind]) -> Trial:
    shares, chance = profile.coverages(), 3 * np.sqrt(profile.covered / profile.rows / profile.width)
    shifts = profile.shifts() * ("time" not in kinds)  # a time is meant to move on
    worse = [period.name for period in summary.timeline if period.verdict(WITH) == "worse"]

    def period(at: np.intp) -> str:
        return f"rows {at * profile.width + 1:,} to {min((int(at) + 1) * profile.width, profile.rows):,}"

    if len(shares) < 3:
        fault = f"{profile.rows:,} rows are too few to show whether it is stable."
    elif shares.min() + chance < _LEAST_STEADY * shares.max():
        fault = f"Its coverage is {shares.min():.1%} in {period(shares.argmin())}, and {shares.max():.1%} elsewhere."
    elif shifts.max() > _MOST_SHIFT:
        fault = f"{shifts.max():.0%} of its values change by {period(shifts.argmax())}."
    elif worse and summary.overall.verdict(WITH) == "better":
        fault = f"It gains overall, but clearly loses in {worse[0]}."
    else:
        spread = f"coverage is {shares.min():.1%} to {shares.max():.1%} and up to {shifts.max():.0%} of values move"
        return Trial("stability", True, f"In {len(shares)} periods, {spread}.")
    return Trial("stability", False, fault)


def judge_gain(summary: Summary, replaced: Sequence[str]) -> Trial:
    change = summary.overall.models[WITH].changes.get("logloss")
    if change is None or change.low is None or change.high is None:
        return Trial("gain", False, f"{summary.overall.clicks:,.0f} clicks are not enough data.")
    figures = f"log loss changes by {change.percent:+.2f}% ({change.low:+.2f}% to {change.high:+.2f}%)"
    if replaced:
        finding = f"In place of {', '.join(replaced)}, {figures}. It may lose up to {_MOST_LOSS:g}%."
        return Trial("gain", change.high <= _MOST_LOSS, finding)
    return Trial(
        "gain", change.high < 0, f"With it, {figures}: {'a' if change.high < 0 else 'no'} clear gain."
    )


def judge_memory(size: int, limit: int) -> Trial:
    finding = f"It adds about {size:,} bytes to training, before any cross. The limit is {limit:,}."
    return Trial("memory", size <= limit, finding)


def judge_leaks(leaks: dict[str, Leak], summary: Summary) -> Trial:
    """The rules see only the first rows. A leak that is blurred, or starts later, shows in the gain."""
    findings = [f"{column!r} gives the label away: {leak.how}." for column, leak in leaks.items()]
    for part in (summary.overall, *summary.timeline):
        change = part.models[WITH].changes.get("logloss")
        if not findings and change and change.high is not None and change.high < _TOO_GOOD:
            where = "" if part is summary.overall else f" in {part.name}"
            findings = [f"It cuts log loss by {-change.percent:.0f}%{where}, which is too good to be true."]
    return Trial("leakage", not findings, " ".join(findings) or "It does not give the label away.")
