import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn import metrics

import clickodds
from clickodds import ClickoddsError, InputError, Model, ModelFileError
from clickodds.store import container
from tests.logged import RATES, SPEC, click_rows, learned_bits, progressive

ROWS = click_rows()
FRAME = pd.DataFrame(ROWS)


@pytest.fixture
def model():
    model = Model(SPEC)
    model.learn(FRAME)
    return model


def test_the_metrics_are_those_of_the_progressive_scores(tmp_path):
    model, y = Model(SPEC), FRAME.click
    p, result = progressive(model, FRAME), model.result()
    control = result.models["control"]
    assert control.logloss == pytest.approx(metrics.log_loss(y, p))
    assert control.auc == pytest.approx(metrics.roc_auc_score(y, p), abs=1e-4)
    assert control.squared_error == pytest.approx(metrics.brier_score_loss(y, p))
    assert control.normalized_entropy == pytest.approx(
        control.logloss / metrics.log_loss(y, [y.mean()] * len(y))
    )
    assert control.calibration == pytest.approx(p.sum() / y.sum())
    result.report(tmp_path / "r.html")
    assert "New York" in (tmp_path / "r.html").read_text()


def test_evaluating_and_scoring_learn_nothing_even_from_unseen_ids(model):
    before, later = learned_bits(model), pd.DataFrame(click_rows(seed=1)).assign(ad=np.arange(600) + 10**6)
    loss = model.evaluate(later).models["control"].logloss
    assert loss == pytest.approx(metrics.log_loss(later.click, model.predict(later)))
    assert learned_bits(model) == before


def test_a_second_pass_is_learned_but_not_reported_as_progressive(model):
    first, scores = model.result(), model.predict(FRAME)
    second = model.learn(FRAME.copy())
    assert second.models["control"].logloss == first.models["control"].logloss
    assert second.repeated == len(FRAME) and (model.predict(FRAME) != scores).all()


def test_the_state_is_sized_by_what_is_kept(tmp_path):
    (log := tmp_path / "log.libsvm").write_text("1 4000000000:1\n0 1:1\n")
    result = Model().learn(log)
    assert result.features == 3 and result.state_bytes < 100_000


def test_thinned_negatives_are_weighted_once_in_learning_and_in_metrics():
    random = np.random.default_rng(0)
    clicks = random.random(400_000) < 0.01
    thinned = pa.table({"click": clicks[clicks | (random.random(len(clicks)) < 0.1)]})
    model = Model(label="click", negatives_kept=0.1, learner=RATES)
    p, y = progressive(model, thinned), thinned["click"].to_numpy()
    control = model.result().models["control"]
    assert model.predict_one({}) == pytest.approx(0.01, rel=0.2)
    assert control.calibration == pytest.approx((p * np.where(y, 1, 10)).sum() / y.sum())
    assert control.logloss == pytest.approx(-(0.01 * np.log(0.01) + 0.99 * np.log(0.99)), rel=0.05)


def test_impressions_count_each_row_that_many_times():
    table = pa.table({"clicks": [3, 0, 1, 0] * 500, "shown": [10, 20, 10, 0] * 500})
    model = Model(label="clicks", impressions="shown", learner=RATES)
    assert model.learn(table).skipped == 500
    assert model.predict_one({}) == pytest.approx(0.1, rel=0.05)


def test_a_base_is_added_to_the_margin():
    model = Model(SPEC, base="logit")
    model.learn(FRAME.assign(logit=0.0))
    low, high = (model.predict_one(ROWS[0] | {"logit": base}) for base in (0, 1.5))
    assert np.log(high / (1 - high) * (1 - low) / low) == pytest.approx(1.5)


def test_an_exact_name_beats_one_in_another_case_and_spare_columns_are_named_once(model):
    frame = FRAME.assign(Site="other", spare=1)
    with pytest.warns(UserWarning, match="spare") as warned:
        np.testing.assert_array_equal(model.predict(frame, batch_rows=50), model.predict(FRAME))
    assert len(warned) == 1 and "spare" in model.learn(frame).unused_columns


def test_an_absent_column_is_an_error_unless_assumed(model):
    with pytest.raises(InputError, match="Did you mean 'sites'"):
        model.predict(FRAME.rename(columns={"site": "sites"}))
    model.change(assume={"site": "news"})
    expected = model.predict(FRAME.assign(site="news"))
    np.testing.assert_array_equal(model.predict(FRAME.drop(columns="site")), expected)
    assert model.predict_one(without(ROWS[0], "site")) == pytest.approx(expected[0])
    assert (model.predict(FRAME) != expected).any()


def without(row, name):
    return {key: cell for key, cell in row.items() if key != name}


def test_an_absent_key_is_an_error_only_if_it_was_never_missing(model):
    with pytest.raises(InputError, match="site: absent"):
        model.predict_one(without(ROWS[0], "site"))
    assert 0 < model.predict_one(ROWS[0] | {"site": None}) < 1
    assert model.predict_one(without(ROWS[0], "ad")) == model.predict_one(ROWS[0] | {"ad": None})


def test_a_headerless_file_that_lacks_only_the_label_can_be_scored(tmp_path):
    frame, model = FRAME[["click", "ad", "views"]], Model(label="c1")
    frame.to_csv(log := tmp_path / "log.csv", header=False, index=False)
    frame.iloc[:, 1:].to_csv(new := tmp_path / "new.csv", header=False, index=False, na_rep="NA")
    model.learn(log)
    known = frame.notna().all(axis=1)
    np.testing.assert_array_equal(model.predict(new)[known], model.predict(log)[known])


def test_trailing_separators_add_no_column_to_a_headerless_file(tmp_path):
    text = FRAME[["click", "site", "ad"]].to_csv(header=False, index=False)
    (clean := tmp_path / "clean.csv").write_text(text)
    (trailing := tmp_path / "trailing.csv").write_text(text.replace("\n", ",\n"))
    model, expected = Model(label="c1"), Model(label="c1")
    model.learn(trailing)
    expected.learn(clean)
    assert model.spec == expected.spec and learned_bits(model) == learned_bits(expected)
    np.testing.assert_array_equal(model.predict(trailing), model.predict(clean))


@pytest.mark.parametrize(
    "setting", ["learner.alpha=0.05", "learner.beta=3", "learner.l2=10", "features.new=words"]
)
def test_a_change_moves_no_weight_but_changes_what_is_learned_next(model, setting):
    frame, unchanged = FRAME.assign(new="a b"), Model.restore(model.contents())
    before = model.predict(FRAME)
    model.change(settings=[setting])
    np.testing.assert_allclose(model.predict(frame[[*model.spec.features]]), before, atol=1e-9)
    assert (progressive(model, frame)[1:] != progressive(unchanged, frame)[1:]).any()


@pytest.mark.parametrize("keys", [{}, {"learner": RATES, "slices": []}], ids=["open", "fixed"])
def test_columns_that_only_a_cross_or_assume_names_get_a_kind(keys):
    spec = {"label": "click", "features": {"site": "category"}, "assume": {"views": 1}, **keys}
    model = Model(spec, crosses=[["site", "tags"]])
    model.learn(FRAME)
    assert model.spec.features == {"site": "category", "tags": "list", "views": "number"}
    assert model.spec.cross_only == ("tags",)
    for name, message in (("tag", "Did you mean 'tags'"), ("Click", "read the answer")):
        with pytest.raises(ClickoddsError, match=message):
            Model(spec, crosses=[["site", name]]).learn(FRAME)


def test_a_removed_feature_is_no_longer_needed(model):
    model.change(settings=["features.text=none"])
    np.testing.assert_array_equal(model.predict(FRAME.drop(columns="text")), model.predict(FRAME))


def test_a_model_that_has_learned_nothing_says_so_and_can_be_saved(tmp_path):
    Model(SPEC).save(tmp_path / "m.odds")
    with pytest.raises(ClickoddsError, match="learned nothing"):
        clickodds.load(tmp_path / "m.odds").predict(FRAME)


def test_a_damaged_file_is_refused_or_scores_the_same(model, tmp_path):
    model.save(path := tmp_path / "m.odds")
    good, refused = path.read_bytes(), 0
    for end in (0, 5, len(good) // 2, len(good) - 1):
        path.write_bytes(good[:end])
        with pytest.raises(ModelFileError):
            clickodds.load(path)
    for place in np.linspace(0, len(good) - 1, 150).astype(int):
        path.write_bytes(good[:place] + bytes([good[place] ^ 0x10]) + good[place + 1 :])
        try:
            assert learned_bits(clickodds.load(path)) == learned_bits(model)  # padding
        except ModelFileError:
            refused += 1
    assert refused > 120


def test_a_newer_format_is_refused(model, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(container, "FORMAT_VERSION", container.FORMAT_VERSION + 1)
        model.save(tmp_path / "m.odds")
    with pytest.raises(ModelFileError, match="newer"):
        clickodds.load(tmp_path / "m.odds")


def test_a_failed_save_leaves_the_last_good_file(model, tmp_path, monkeypatch):
    def full_disk(descriptor):
        raise OSError(28, "No space left on device")

    model.save(path := tmp_path / "m.odds")
    good = path.read_bytes()
    model.learn_one(ROWS[0], 1)
    monkeypatch.setattr("os.fsync", full_disk)
    with pytest.raises(ClickoddsError, match="No space"):
        model.save(path)
    assert path.read_bytes() == good and list(tmp_path.iterdir()) == [path]
