"""Simulated runs for the page to show."""

import msgspec
import numpy as np

from clickodds.evaluation.calibration_report import CalibrationReport, Reliability
from clickodds.report import ColumnRecord, ModelRecord, RejectRecord, RunRecord
from tests.evaluation.scored import blurred, draw, evaluate, make_rows

MARKUP = "</script><img src=x onerror=\"document.title='hacked'\"><!--$script"
COUNTRIES = {"US": 0.4, "DE": 0.22, "BR": 0.16, "JP": 0.12, "FR": 0.0697, MARKUP: 0.03, "IS": 0.0003}


def record(name, evaluator, **facts):
    models = {
        model: ModelRecord(*msgspec.structs.astuple(metrics), 5000)
        for model, metrics in evaluator.overall().items()
    }
    return RunRecord(name=name, rows=evaluator.rows, models=models, summary=evaluator.summary(), **facts)


def search_ads(seed=1, count=150_000):
    """Three models, of which `bold` is the best overall and the worst in Japan."""
    rng = np.random.default_rng(seed)
    country = rng.choice(list(COUNTRIES), count, p=list(COUNTRIES.values()))
    position = rng.choice([1, 2, 3], count, p=[0.2, 0.3, 0.5])
    margin, label = draw(rng, count, centre=-1 - 0.8 * position)
    rows = make_rows(
        label, time=1.7e9 + np.arange(count), query=np.arange(count) // 3, country=country, position=position
    )
    p = blurred(rng, margin, 0.4, 0.35, np.where(country == "JP", 0.7, 0.15))
    return evaluate(rows, p, models=["control", "careful", "bold"])


def full_record(evaluator):
    """A run with every part filled in, and markup in each text that comes from a user."""
    before, after = (
        Reliability(0.3, 1.0, bins) for bins in list(evaluator.summary().reliability.values())[:2]
    )
    return record(
        "runs/a",
        evaluator,
        rejected=12,
        features=123_456,
        state_bytes=4_200_000,
        unused_columns=[MARKUP],
        notes=[MARKUP],
        calibration=CalibrationReport(
            "isotonic", True, "It did better on later rows.", MARKUP, 3, 900, 300, before, after
        ),
        columns=[ColumnRecord("country", "category", 0.75), ColumnRecord(MARKUP, "words")],
        rejects=[RejectRecord("unreadable label", 12, "clicks.csv, line 7", MARKUP)],
        spec=f"label = '{MARKUP}'",
    )
