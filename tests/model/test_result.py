import numpy as np
import pyarrow as pa
import pytest

from clickodds import Model
from tests.shop import RATES


@pytest.mark.parametrize("rows", [600, 6000])
def test_a_result_is_of_its_moment_however_late_it_is_read(rows):
    random = np.random.default_rng(0)
    clicks, slots = random.random(rows) < 0.3, random.integers(3, size=rows)
    log = pa.table({"click": clicks, "slot": slots})  # which shares the memory of `slots`
    early, late = (Model(label="click", learner=RATES, slices=["slot"]) for _ in range(2))
    expected, result = early.learn(log).record, late.learn(log)
    slots += 10
    late.learn(log)
    assert result.record == expected
    assert sorted(segment.name for segment in expected.summary.slices) == [f"slot = {n}" for n in range(3)]
