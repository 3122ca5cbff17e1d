"""Section 9: what did not work for the paper."""

from clickodds import InputError
from clickodds.studies.findings import COUNT, PERCENT, TEXT, Finding
from clickodds.studies.lab import LOSSES, Lab

_BITS = (8, 10, 12, 14, 16, 18, 20, 22)
_DROPOUTS = (0.1, 0.3, 0.5)
_BAGS = ((3, 0.7), (7, 0.7), (7, 0.9))


def hashing(lab: Lab) -> Finding:
    runs = lab.each(lab.run, [lab.model(f"trials.hash_bits={bits}") for bits in _BITS])
    return Finding(
        "Aggressive hashing",
        "Features are folded into so many shared slots, against a weight for each.",
        "The loss was visible below several billion slots (§9).",
        {"Slots": COUNT, "Slots for each feature": "{:,.2f}", **LOSSES},
        [
            [2**bits, 2**bits / lab.control.result.features, *losses]
            for bits, losses in zip(_BITS, lab.losses(runs), strict=True)
        ],
    )


def dropout(lab: Lab) -> Finding:
    runs = lab.each(lambda rate: lab.tuned(f"trials.dropout={rate}"), _DROPOUTS)
    return Finding(
        "Dropout",
        "Each feature is hidden from learning with this chance, and weights are scaled to predict. "
        "Each has its best α.",
        "From 0.1 to 0.5, it never helped (§9).",
        {"Chance": "{:g}", "Best α": "{:.2g}", **LOSSES},
        [
            [rate, run.alpha, *losses]
            for rate, run, losses in zip(_DROPOUTS, runs, lab.losses(runs), strict=True)
        ],
    )


def bagging(lab: Lab) -> Finding:
    if len(lab.features) < 3:
        raise InputError("Bags are drawn from three columns or more.")
    runs = lab.each(
        lab.run, [lab.model(trials={"bagging": bags, "bag_share": share}) for bags, share in _BAGS]
    )
    return Finding(
        "Feature bagging",
        "The mean log-odds of models that each see a random share of the columns and crosses.",
        "AucLoss was 0.1% to 0.6% worse (§9).",
        {"Models": COUNT, "Columns in each": PERCENT, **LOSSES},
        [[bags, 100 * share, *losses] for (bags, share), losses in zip(_BAGS, lab.losses(runs), strict=True)],
    )


def normalisation(lab: Lab) -> Finding:
    run = lab.tuned("trials.normalize=true")
    return Finding(
        "Normalisation",
        "Each row is scaled to unit length, at its best α.",
        "It was somewhat harmful (§9).",
        {"Rows": TEXT, "Best α": "{:.2g}", **LOSSES},
        [["x / ‖x‖", run.alpha, *lab.losses([run])[0]]],
    )
