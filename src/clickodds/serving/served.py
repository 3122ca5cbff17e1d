"""One model, and its answers. A request meets just one of these, so its reply cannot mix two."""

from pathlib import Path

from clickodds.errors import InputError
from clickodds.features.binding import RowError
from clickodds.features.examples import MAX_FEATURES
from clickodds.model import load
from clickodds.scoring import Usage, run_auction
from clickodds.serving.messages import (
    ExplainReply,
    ExplainRequest,
    ModelReply,
    PredictReply,
    PredictRequest,
    RankReply,
    RankRequest,
)
from clickodds.spec import Layout

_OPENINGS = b'{"rows":[{', b'{"rows": [{'  # as JSON is usually written


class Served:
    """Once made, it is compiled and warm."""

    def __init__(self, name: str, path: Path) -> None:
        model = load(path)
        spec, layout, scorer = model.spec, Layout(model.spec), model.scorer()
        self.name, self.usage = name, Usage(spec)
        self._scorer = model.counting_scorer(self.usage)
        self.information = ModelReply(
            name,
            model.rows,
            model.nonzero(),
            dict(layout.kinds),
            model.required_columns(),
            spec.assume,
            layout.crosses,
            scorer.calibrator.method if scorer.calibrator else None,
            scorer.has_rates,
        )
        blank = dict.fromkeys(layout.kinds) | ({spec.base: 0.0} if spec.base else {})
        self.predict(PredictRequest([blank]))
        self.predict_unparsed(b'{"rows":[{}]}')
        self.rank(RankRequest(blank, [blank]))
        self.explain(ExplainRequest([blank]))
        self.usage.clear()

    def predict_unparsed(self, body: bytes) -> PredictReply | None:
        """The usual request, of one plain row. Any other, and any fault, is left to `predict`."""
        if body.startswith(_OPENINGS) and body.endswith(b"}]}"):
            p = self._scorer.score_json(body[body.index(b"[") + 1 : -2])
            return None if p is None else PredictReply(self.name, [p])
        return None

    def predict(self, request: PredictRequest) -> PredictReply:
        if len(rows := request.rows) == 1 and not request.uncertainty:
            return PredictReply(self.name, [self._scorer.score_one(rows[0])])
        p, uncertainty = self._scorer.score(rows, request.uncertainty)
        return PredictReply(self.name, p.tolist(), uncertainty.tolist() if request.uncertainty else None)

    def rank(self, request: RankRequest) -> RankReply:
        scores = self._scorer.score_candidates(request.context, request.candidates)
        p, uncertainty, order, costs = run_auction(
            *scores, request.bids, request.slots, request.reserve, request.exploration
        )
        spreads, prices = (None if array is None else array.tolist() for array in (uncertainty, costs))
        return RankReply(self.name, p.tolist(), spreads, order.tolist(), prices)

    def explain(self, request: ExplainRequest) -> ExplainReply:
        explanations, features = [], 0
        for number, row in enumerate(request.rows):
            try:
                explanations.append(explanation := self._scorer.explain(row))
            except RowError as error:
                error.row = number
                raise
            if (features := features + len(explanation.features)) > MAX_FEATURES:
                raise InputError(f"These rows have over {MAX_FEATURES:,} features to explain. Send fewer.")
        return ExplainReply(self.name, explanations)
