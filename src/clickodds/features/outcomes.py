"""Labels, weights and bases: what they mean, and which rows they rule out."""

import numpy as np

from clickodds.compiled import Flags, Floats, Ints
from clickodds.errors import InputError
from clickodds.features.examples import Rows
from clickodds.features.number_cells import column_numbers
from clickodds.features.spelling import show
from clickodds.spec import Spec

MIN_WEIGHT, MAX_WEIGHT, MAX_BASE = 1e-9, 1e9, 1e3

COUNT_AS_LABEL = "a label above 1 (if it counts clicks, set impressions to the column that it counts out of)"
_BAD_LABEL = "a label that is not 0/1, -1/1, true/false or yes/no"


class Faults(dict[int, str]):
    """The first thing wrong with each bad row of a batch, by the row's position."""

    def add(self, bad: Flags, cause: str, column: str | None = None) -> None:
        if bad.any():
            for row in np.flatnonzero(bad).tolist():
                self.setdefault(row, f"{column}: {cause}" if column else cause)


def make_rows(spec: Spec, lines: Ints, numbers: dict[str, Floats], faults: Faults) -> Rows:
    """Rows from whichever of label, impressions, weight and base are in `numbers`, as they were read.

    A row at fault keeps, as its label, the number of clicks that are lost with it.
    """
    base = numbers["base"] if "base" in numbers else np.zeros(len(lines))
    if "base" in numbers:
        faults.add(
            ~(np.abs(base) <= MAX_BASE), f"a base that is not a number within ±{MAX_BASE:g}", spec.base
        )
    if "label" not in numbers:
        return Rows(lines, np.zeros(len(lines)), np.zeros(len(lines)), base)

    clicks, shown = numbers["label"], numbers.get("impressions")
    if shown is None:
        given, clicks = clicks, (clicks == 1).astype(np.float64)
        odd = (clicks == 0) & (given != 0) & (given != -1)
        if odd.any():
            clicks[odd] = given[odd]
            faults.add(
                (clicks > 1) & (clicks == np.floor(clicks)) & (clicks < np.inf), COUNT_AS_LABEL, spec.label
            )
            faults.add(np.isnan(clicks), "an empty label (where that means no click, fill in 0)", spec.label)
            faults.add(odd, _BAD_LABEL, spec.label)
    else:
        faults.add(
            ~((shown >= 0) & (shown <= MAX_WEIGHT)), "impressions that are not a count", spec.impressions
        )
        faults.add(
            ~((clicks >= 0) & (clicks <= shown)),
            "clicks that are not between 0 and the impressions",
            spec.label,
        )

    weight = numbers["weight"] if "weight" in numbers else np.ones(len(lines))
    if "weight" in numbers:
        usable = (weight == 0) | ((weight >= MIN_WEIGHT) & (weight <= MAX_WEIGHT))
        faults.add(
            ~usable, f"a weight that is neither 0 nor from {MIN_WEIGHT:g} to {MAX_WEIGHT:g}", spec.weight
        )

    label = clicks
    with np.errstate(all="ignore"):  # rows at fault may hold anything
        if shown is not None:
            label, weight = np.where(shown > 0, clicks / shown, 0.0), weight * shown
        if spec.negatives_kept < 1:
            weight = np.where(label == 0, weight / spec.negatives_kept, weight)
    if faults:
        lost = clicks[list(faults)]
        label[list(faults)] = np.where(
            (lost >= 0) & (lost <= (MAX_WEIGHT if shown is None else 1)), lost, 1.0
        )
    return Rows(lines, label, weight, base)


def outcome_of(spec: Spec, label: object, weight: float) -> tuple[float, float]:
    """`make_rows` for one label and weight, in a fraction of a microsecond where they are plain."""
    if (
        isinstance(label, int | np.integer | np.bool_)
        and label in (0, 1)
        and MIN_WEIGHT <= weight <= MAX_WEIGHT
    ):
        return float(label), weight if label else weight / spec.negatives_kept
    faults, text = Faults(), np.frombuffer(show(label).encode(), np.uint8)
    numbers = {
        "label": column_numbers(np.array([0, len(text)], np.int32), text),
        "weight": np.array([weight], float),
    }
    rows = make_rows(spec, np.zeros(1, np.int64), numbers, faults)
    if faults:
        raise InputError(f"Cannot learn the label {label!r} at weight {weight!r}: {faults[0]}.")
    return float(rows.label[0]), float(rows.weight[0])
