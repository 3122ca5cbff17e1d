import pytest

from clickodds import InputError, Model
from tests.shop import saved, shop, trained


def test_an_online_loop_can_score_its_first_row():
    model = Model(label="click")
    assert model.predict_one({"site": "a"}) == 0.5
    assert not model.spec.features
    assert Model(label="click", base="b").predict_one({"site": "a", "b": 2}) == pytest.approx(0.880797)


def test_scores_replace_neither_a_log_nor_each_other(tmp_path):
    model = trained(log := saved(shop(500, 1), tmp_path / "a.csv"))
    before = log.read_bytes()
    with pytest.raises(InputError, match="would replace"):
        model.predict_to(log, tmp_path / "*.csv")
    assert log.read_bytes() == before
    with pytest.raises(InputError, match="one name"):
        model.predict_to(tmp_path / "p.csv", log, name="uncertainty", uncertainty=True)


def test_a_log_with_no_rows_leaves_earlier_scores_as_they_were(tmp_path):
    (out := tmp_path / "p.csv").write_text("earlier")
    with pytest.raises(InputError, match="no rows in"):
        trained(shop(500, 1)).predict_to(out, saved(shop(500, 1)[:0], tmp_path / "empty.csv"))
    assert out.read_text() == "earlier"
