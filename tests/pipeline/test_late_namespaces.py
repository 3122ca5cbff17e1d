import numpy as np
import pytest

from clickodds import Model, load
from clickodds.model import Watcher
from clickodds.pipeline import resolve
from tests.logged import RATES, learned_bits

KEYS = {"learner": RATES, "slices": [], "crosses": [["u*", "*"]], "variants": {"v": {"drop": ["u*"]}}}


@pytest.fixture
def log(tmp_path, monkeypatch):
    """The first rows have only `user` and `b`. `ua`, `B` and `skip` come after them."""
    monkeypatch.setattr(resolve, "SAMPLE_ROWS", 100)
    random, lines = np.random.default_rng(0), []
    for row in range(900):
        names = [
            "user",
            "b",
            *(name for name, first in (("ua", 300), ("B", 500), ("skip", 200)) if row >= first),
        ]
        blocks = (f"|{name} v{random.integers(5)}" for name in names)
        lines.append(f"{int(random.random() < 0.3)} {' '.join(blocks)}\n")
    (path := tmp_path / "log.vw").write_text("".join(lines))
    return path


@pytest.mark.parametrize(("threads", "batch_rows"), [(1, None), (1, 70), (3, 11)])
def test_they_are_learned_as_if_the_spec_had_had_them_from_the_start(log, threads, batch_rows):
    model = Model(KEYS, ignore=["skip"])
    result = model.learn(log, threads=threads, batch_rows=batch_rows)
    assert list(model.spec.features) == ["B", "ua", "user", "b"] and not result.unused_columns
    assert "'ua'" in " ".join(result.notes) and model.required_columns() == ["user", "b"]
    told = Model(model.spec, late_namespaces=False)
    told.feed(log)
    assert learned_bits(model) == learned_bits(told)
    assert result.record.columns == told.result().record.columns


def test_also_in_a_later_file_of_a_saved_model(log, tmp_path):
    lines, whole, model = log.read_text().splitlines(True), Model(KEYS), Model(KEYS)
    whole.feed(log)
    for day, part in enumerate((lines[:150], lines[150:400], lines[400:])):
        (path := tmp_path / f"day{day}.vw").write_text("".join(part))
        model.feed(path)
        model.save(tmp_path / "m.odds")
        model = load(tmp_path / "m.odds")
    assert model.spec == whole.spec and learned_bits(model) == learned_bits(whole)


@pytest.mark.parametrize("keys", [{"features": {"user": "list", "b": "list"}}, {"late_namespaces": False}])
def test_they_are_only_named_where_the_spec_lists_its_namespaces_or_says_so(log, keys):
    assert Model(KEYS | keys).learn(log).unused_columns == ["skip", "ua", "B"]


def test_each_joins_with_its_first_row_however_far_other_threads_have_read(log):
    class Widths(Watcher):
        def scored(self, piece, p, tally):
            ahead.append(len(model.spec.features) - 2 - (piece.place.end > 300) - (piece.place.end > 500))

    notes, ahead = set(), []
    for threads, batch_rows in ((1, None), (4, 60)):
        model = Model(KEYS, ignore=["skip"])
        notes.add(tuple(model.learn(log, threads=threads, batch_rows=batch_rows, watcher=Widths()).notes))
    assert len(notes) == 1 and not any(ahead)
