"""Section 4: saving memory, and rows."""

import numpy as np

from clickodds import InputError
from clickodds.compiled import Floats
from clickodds.studies.findings import CHANGE, COUNT, PERCENT, TEXT, Cell, Finding, Plot, Series
from clickodds.studies.lab import LOSSES, Lab, Learned, losses_of, rank_correlation

_ABLATIONS = 20
_KEPT = (1.0, 0.5, 0.25, 0.1, 0.03)


def inclusion(lab: Lab) -> Finding:
    methods = {
        "Bloom, n = 1": ("bloom", "admit_after=1", "55% saved, +0.003% AucLoss"),
        "Bloom, n = 2": ("bloom", "admit_after=2", "66% saved, +0.008% AucLoss"),
        "Poisson, p = 0.1": ("poisson", "admit_probability=0.1", "40% saved, +0.006% AucLoss"),
        "Poisson, p = 0.03": ("poisson", "admit_probability=0.03", "60% saved, +0.020% AucLoss"),
    }
    models = [lab.model(f"memory.admission={kind}", f"memory.{how}") for kind, how, _ in methods.values()]
    plain, *runs = lab.each(lab.run, [lab.model(), *models])
    rows: list[list[Cell]] = [
        [name, 100 * (1 - run.result.features / plain.result.features), _saved(run, plain), *losses, paper]
        for (name, (*_, paper)), run, losses in zip(methods.items(), runs, lab.losses(runs), strict=True)
    ]
    return Finding(
        "Poisson and Bloom inclusion",
        "A new feature gets a weight only once it has been seen more than n times, or with the chance p at "
        "each sighting. Memory counts the filters and the index, which grows in steps.",
        "Both saved about half the memory for almost no loss, and Bloom filters did better (§4).",
        {"Admission": TEXT, "Features saved": PERCENT, "Memory saved": PERCENT, **LOSSES, "Paper": TEXT},
        rows,
    )


def rounding(lab: Lab) -> Finding:
    return Finding(
        "16-bit coefficients",
        "Eight variants store each coefficient as q2.13 with randomised rounding, against float64. Memory "
        "counts the index and the rates too. The best variant of each kind is compared.",
        "No measurable loss, and 75% less memory for the coefficients (§4).",
        {"State": TEXT, "Memory saved": PERCENT, **LOSSES},
        _codecs(lab, {"q2.13": ["memory.weights=q2.13"]}),
    )


def counts(lab: Lab) -> Finding:
    both = ["memory.rates=counts", "memory.weights=q2.13"]
    return Finding(
        "Learning rates from counts",
        "Eight variants share each feature's counts of clicked and unclicked rows, in place of their own sums "
        "of squared gradients. The best variant of each kind is compared.",
        "All variants can share the counts, so each needs room only for its coefficients (§4).",
        {"State": TEXT, "Memory saved": PERCENT, **LOSSES},
        _codecs(lab, {"Counts": both[:1], "Counts and q2.13": both}),
    )


def _codecs(lab: Lab, codecs: dict[str, list[str]]) -> list[list[Cell]]:
    plain, *runs = lab.each(lambda settings: lab.tuned(*settings), [[], *codecs.values()])
    return [
        [name, _saved(run, plain), *losses]
        for name, run, losses in zip(codecs, runs, lab.losses(runs, plain), strict=True)
    ]


def _saved(run: Learned, plain: Learned) -> float:
    return 100 * (1 - run.result.state_bytes / plain.result.state_bytes)


def single_value(lab: Lab) -> Finding:
    if len(lab.features) < 3:
        raise InputError("Ranking ablations takes three columns or more.")
    columns = list(lab.features)[:_ABLATIONS]
    variants = {column: {"drop": [column]} for column in columns}
    models = [lab.model(f"memory.sharing={kind}", variants=variants) for kind in ("exact", "single-value")]
    results = lab.each(lambda model: model.learn(lab.table, threads=1), models)
    losses = np.array([[each.logloss for each in result.models.values()] for result in results])
    exact, shared = 100 * (losses[:, 1:] / losses[:, :1] - 1)
    megabytes = [result.state_bytes / 1e6 for result in results]
    span = [float(exact.min()), float(exact.max())]
    series = [
        Series("A column left out", exact.tolist(), shared.tolist(), "dots"),
        Series("Equal", span, span, "dashes"),
    ]
    return Finding(
        "The single value structure",
        f"{len(columns)} variants each leave out one column or cross. They learn with a coefficient each, and "
        "then with one shared by all. Memory counts the index.",
        "It ranked variants about as the exact way does, in a tenth of the memory (§4).",
        {
            "Coefficients": TEXT,
            "Memory": "{:,.1f} MB",
            "Rank correlation with exact": "{:.2f}",
            "Worth most": TEXT,
        },
        [
            [
                name,
                size,
                rank_correlation(exact, changes),
                ", ".join(lab.names[at] for at in np.argsort(-changes)[:3]),
            ]
            for name, size, changes in zip(("Exact", "Single value"), megabytes, (exact, shared), strict=True)
        ],
        [Plot("Exact: log loss, % above the control", "Single value: log loss, % above the control", series)],
    )


def subsampling(lab: Lab) -> Finding:
    first, *later = lab.cut(*np.arange(0.5, 0.99, 0.025))

    def learn(share: float) -> tuple[int, Floats]:
        model, scores = lab.model(subsample=share), []
        model.feed(first, threads=1)
        for part in later:
            scores.append(model.predict(part, threads=1))
            model.feed(part, threads=1)
        return model.rows, np.concatenate(scores)

    learned, scores = zip(*lab.each(learn, _KEPT), strict=True)
    outcomes = lab.judge(scores, lab.table[len(first) :])
    return Finding(
        "Subsampling",
        "Every query with a click is learned, and a share r of the others at the weight 1/r. All rows of the "
        "log's later half are scored, in 20 parts, each before it is learned. Bias is predicted against real clicks. "
        "Each row is one draw of the sample: its intervals cover the scored rows, and not the luck of that draw, "
        "which on a short log is larger. Another seed shows it.",
        "The weights make up for the rows that are left out, so the predictions need no correction (§4).",
        {"r": "{:g}", "Rows learned": COUNT, **LOSSES, "Bias": CHANGE},
        [
            [share, rows, *losses_of(outcome), outcome.bias]
            for share, rows, outcome in zip(_KEPT, learned, outcomes, strict=True)
        ],
    )
