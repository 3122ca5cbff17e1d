import json
import random

import msgspec
import pytest

from clickodds import ClickoddsError, Model
from clickodds.serving.messages import PredictRequest
from clickodds.serving.served import Served
from tests.features.fuzzing import PIECES
from tests.shop import RATES

KINDS = {
    "site": "category",
    "spot": "category",
    "views": "number",
    "bid": "value",
    "text": "words",
    "tags": "list",
}
PLAIN = ["7", "-3", "0", '"7"', '" 7.0 "', '""', "null"]
OTHERS = [
    "2.5",
    "7.0",
    "1e2",
    "-0",
    "1e999",
    "true",
    "NaN",
    "12345678901234567890",
    '"Red shoes"',
    '"a|b"',
    '"NaN"',
]
OTHERS += ['["a", 7]', '{"a": 2}', r'"caf\u00e9"', '"café"', '"1e20"', "123456789012345"]


@pytest.mark.parametrize(
    "more", [{}, {"crosses": [["site", "tags"]], "base": "odds", "calibration": {"by": "site"}}]
)
def test_a_body_that_is_scored_unparsed_gets_the_score_and_the_counts_of_its_dict(tmp_path, more):
    draw, model = random.Random(0), Model(more, features=KINDS, assume={"spot": 7}, learner=RATES)
    names = [*KINDS, *(["odds"] if more else [])]
    for _ in range(300):
        cells = {name: json.loads(draw.choice(PLAIN[:5])) for name in names}
        model.learn_one(cells | {"tags": draw.choice([None, "a", 7])}, draw.random() < 0.3)
    model.export(tmp_path / "model.odds")
    quick, slow, scored = Served("a", tmp_path / "model.odds"), Served("a", tmp_path / "model.odds"), 0
    for _ in range(4000):
        keys = [name for name in draw.sample(names, len(names)) if draw.random() < 0.97]
        keys += draw.choices(["site", "Site", "other"], k=draw.random() < 0.1)
        row = ", ".join(f'"{key}": {draw.choice(OTHERS if draw.random() < 0.15 else PLAIN)}' for key in keys)
        body = bytearray(f'{{"rows": [{{{row}}}]}}'.encode())
        if draw.random() < 0.3:
            at = draw.randrange(len(body))
            body[at : at + draw.randrange(2)] = draw.choice([*PIECES, b"},{", b"}]}"])
        if reply := quick.predict_unparsed(bytes(body)):
            try:
                expected = slow.predict(msgspec.json.decode(body, type=PredictRequest))
            except ClickoddsError, msgspec.DecodeError:
                pytest.fail(f"{body} should have been refused")
            assert reply.p_click == pytest.approx(expected.p_click, abs=1e-12), body
            scored += 1
    assert scored > 500
    assert quick.usage.by_column() == slow.usage.by_column() and not slow.usage.unused_fields
