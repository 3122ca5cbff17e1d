import msgspec
import numpy as np
import pytest

from clickodds.pipeline.landmarks import KEPT_MARKS, Landmarks


def marks_of(*parts):
    landmarks = Landmarks()
    for part in parts:
        landmarks.add(np.array(part))
    return landmarks


def labels(rows, rate, seed):
    return np.random.default_rng(seed).random(rows) < rate


def test_batches_and_saving_change_nothing():
    clicked = labels(50_000, 0.1, 0)
    resumed = msgspec.json.decode(msgspec.json.encode(marks_of(clicked[:777])), type=Landmarks)
    for part in np.split(clicked[777:], [0, 1, 2, 9000]):
        resumed.add(part)
    assert resumed == marks_of(clicked)
    assert len(resumed.marks) == 8 * KEPT_MARKS


@pytest.mark.parametrize("rate", [0.002, 0.05, 0.5, 0.95])
def test_a_stretch_is_known_again_and_other_rows_are_not(rate):
    learned = labels(1_000_000, rate, 1)
    known = marks_of(learned)
    assert marks_of(labels(9000, rate, 2), learned[400_123:430_000]).overlaps(known)
    assert not any(marks_of(labels(100_000, rate, seed)).overlaps(known) for seed in range(2, 30))


def test_labels_in_a_cycle_prove_nothing():
    cycle = np.arange(20_000) * 7919 % 100 < 10
    assert not marks_of(cycle[:5000]).overlaps(marks_of(cycle))
