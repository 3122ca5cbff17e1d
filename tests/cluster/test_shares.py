"""What a cluster rests on, without one: shares of variants, and parcels."""

import numpy as np
import pyarrow as pa
import pytest

from clickodds.cluster.parcels import pack, unpack
from clickodds.features.encoder import Encoder
from clickodds.features.examples import Slicing
from clickodds.learning import Learner
from clickodds.learning.shares import Share, blank_learner, outline_of
from clickodds.logs import ReadOptions, find_sources
from clickodds.spec import read_spec
from tests.shop import FEATURES, RATES, shop, trained

VARIANTS = {
    "quick": {"alpha": 0.5},
    "no_ad": {"drop": ["ad"]},
    "crossed": {"crosses": [["ad", "country"]]},
    "sparse": {"l1": 2},
}


def examples(spec, seed):
    chunk = next(find_sources(shop(1500, seed), ReadOptions())[0].chunks())
    rows, features = Encoder(spec, labelled=True).encode(chunk.decode()).examples
    return features, rows.label, rows.weight, rows.base


@pytest.mark.parametrize(
    "keys",
    [
        {},
        {"memory": {"admission": "bloom", "admit_after": 2}},
        {"memory": {"weights": "q2.13", "admission": "poisson"}},
        {"memory": {"weights": "q2.13", "rates": "counts"}},
        {"learner": RATES | {"rule": "fobos"}},
    ],
    ids=str,
)
def test_shares_go_on_from_the_whole_and_add_up_to_it(keys):
    spec = read_spec({"label": "click", "features": FEATURES, "learner": RATES, "variants": VARIANTS} | keys)
    whole, shares, parts = Learner(spec), [Share(spec, 0, 2), Share(spec, 2, 5)], []
    whole.learn(*examples(spec, 1))
    for share in shares:
        parts.append(part := share.learner(outline_of(whole)))
        for start, end in ((0, 20), (20, None)):
            part.table.rows[start:end] = share.take(whole.table.rows[start:end], start)

    later = examples(spec, 2)
    assert np.array_equal(np.hstack([part.learn(*later) for part in parts]), whole.learn(*later))
    gathered = blank_learner(spec, whole.rule, outline_of(parts[1]))
    for share, part in zip(shares, parts, strict=True):
        share.put(part.table.rows, gathered.table.rows, 0)
    for name, array in whole.state().items():
        assert np.array_equal(gathered.state()[name], array), name


def test_features_travel_without_their_slack_or_their_ones():
    features = examples(read_spec(label="click", features=FEATURES), 1)[0].between(100, 200)
    parcel = pack(features)
    assert parcel.size < 100 * (8 + 4 * 10) + 1000
    for sent, came in zip(features.take(np.arange(100)), unpack(parcel).take(np.arange(100)), strict=True):
        assert np.array_equal(sent, came)


def test_long_cells_travel_once_for_each_value():
    keys = np.arange(1000, dtype=np.uint64) % 3
    parcel = pack(Slicing(keys, pa.array([str(key) * 200 for key in keys])))
    assert parcel.size < 15_000
    assert [unpack(parcel).name(row) for row in (0, 500, 997)] == ["0" * 200, "2" * 200, "1" * 200]


def test_a_model_scores_from_the_parcel_itself():
    model = trained(shop(2000, 1))
    parcel = pack(model.weights)
    table = unpack(parcel).table
    assert np.array_equal(table.rows, model.weights.table.rows)
    for array in (table.state, table.index.buckets):
        assert any(np.shares_memory(array, buffer) for buffer in parcel.buffers)
