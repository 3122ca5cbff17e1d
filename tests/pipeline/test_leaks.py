import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest

from clickodds import Model
from tests.shop import FEATURES, RATES, saved, shop

LOG = shop(4000, 1)
CLICKED = LOG["click"].to_numpy() > 0
NOISE = np.random.default_rng(0).random(len(LOG))
TIMES = np.datetime64("2024-05-01T10:00:00") + np.arange(len(LOG))

LEAKS = {
    "click time": pa.array(TIMES, mask=~CLICKED),
    "click time, a few lost and stray": pa.array(TIMES, mask=~np.where(CLICKED, NOISE > 0.03, NOISE < 0.003)),
    "click time, or a stand-in": np.where(CLICKED, TIMES.astype(str), "never"),
    "cost": CLICKED * NOISE,
    "copy of the label": CLICKED,
    "opposite of the label": ~CLICKED,
    "status": np.where(
        CLICKED, np.where(NOISE < 0.5, "bought", "left"), np.where(NOISE < 0.5, "seen", "not")
    ),
    "seconds on the page": CLICKED * 30 + NOISE * 20,
    "conversion": CLICKED & (NOISE < 0.15),
}


def learned(data, **keys):
    model = Model({"label": "click", "learner": RATES} | keys)
    model.feed(data)
    return model.spec, [note for note in model.journal.notes if "label away" in note]


def beside(column, rows=None):
    return LOG.append_column("after", pa.array(column))[:rows]


@pytest.mark.parametrize("name", LEAKS)
def test_an_inferred_leak_is_named_and_left_out_in_any_format(tmp_path, name):
    pyarrow.parquet.write_table(log := beside(LEAKS[name]), tmp_path / "log.parquet")
    for data in (saved(log, tmp_path / "log.csv"), tmp_path / "log.parquet"):
        spec, notes = learned(data)
        assert list(spec.features) == list(FEATURES) and spec.time is None
        assert len(notes) == 1 and notes[0].startswith("'after' is left out")


def test_it_is_left_out_from_50_clicks_on_and_named_before():
    for clicks, kept in ((49, True), (50, False)):
        spec, notes = learned(beside(LEAKS["cost"], np.flatnonzero(CLICKED)[clicks]))
        assert ("after" in spec.features) == kept and f"{clicks} of {clicks} clicked rows" in notes[0]


@pytest.mark.parametrize("keys", [{}, {"slices": []}, {"infer": True}])
def test_a_leak_that_the_spec_asks_for_is_named_and_kept(keys):
    spec, notes = learned(beside(LEAKS["cost"]), features={"after": "number"}, **keys)
    assert not spec.ignores("after") and notes[0].startswith("'after' seems to give the label away")


def test_a_leaking_namespace_is_left_out_unless_it_is_the_only_one(tmp_path):
    rows = LOG.to_pylist()
    for gap in (" |after ", " "):
        lines = [f"{row['click']} |a ad{row['ad']}{gap}{'paid' * row['click']}\n" for row in rows]
        (tmp_path / "log.vw").write_text("".join(lines))
        spec, notes = learned(tmp_path / "log.vw", label=None)
        assert list(spec.features) == ["a"] and ("is left out" in notes[0]) == ("|" in gap)


@pytest.mark.parametrize(
    ("cell", "form"),
    [
        (["a"], pa.list_(pa.string())),
        (["a"], pa.list_(pa.string(), 1)),
        ([("a", 1.5)], pa.map_(pa.string(), pa.float64())),
        ({"a": 1}, pa.struct({"a": pa.int8()})),
        (7, pa.decimal128(5, 2)),
        (7, pa.duration("s")),
        (7, pa.time32("s")),
        (7, pa.date32()),
        ("a", pa.dictionary(pa.int8(), pa.string())),
        ("a", pa.string_view()),
    ],
    ids=str,
)
def test_a_column_of_any_type_is_checked(cell, form):
    column = pa.array([cell if clicked else None for clicked in CLICKED], form)
    assert learned(beside(column, 600))[1][0].startswith("'after' is left out")


def test_strong_honest_columns_are_left_alone():
    random, rows = np.random.default_rng(1), 60_000
    returning, score = random.random(rows) < 0.003, random.normal(-7, 1.5, rows)
    p = np.where(returning, 0.85, 1 / (1 + np.exp(-score)))
    users = random.integers(rows // 6, size=rows)
    log = {"click": random.random(rows) < p, "returning": returning, "true_p": p, "user": users}
    spec, notes = learned(pa.table(log))
    assert list(spec.features) == ["returning", "true_p", "user"] and not notes


@pytest.mark.parametrize(
    ("name", "keys"),
    [
        *((f"{name}.csv.gz", {}) for name in ("avazu", "kdd12-clicks", "open-bandit")),
        ("kdd12-counts.tsv.gz", {"label": "c1", "impressions": "c2"}),
        ("criteo-terabyte.tsv.gz", {"label": "c1"}),
        *(
            (name, {"label": None})
            for name in ("ipinyou.libsvm.gz", "a9a.libsvm.gz", "lightctr.ffm.gz", "outbrain.vw", "rcv1.vw.gz")
        ),
    ],
)
def test_no_column_of_a_real_log_is_accused(real_logs, name, keys):
    assert learned(real_logs / name, **keys)[1] == []
