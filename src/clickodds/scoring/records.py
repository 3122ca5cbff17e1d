"""Scoring dicts."""

from collections.abc import Container, Sequence
from contextlib import suppress
from functools import cached_property, partial
from typing import Any

from clickodds.compiled import Floats
from clickodds.errors import ClickoddsError
from clickodds.features.binding import Record, RowError, as_dict
from clickodds.features.plan import Plan
from clickodds.features.records import RecordEncoder
from clickodds.features.workspace import Workspace
from clickodds.scoring.explanation import Explanation, explain_row
from clickodds.scoring.naming import Namer
from clickodds.scoring.scorer import NO_UNCERTAINTY, Scorer, Scores
from clickodds.scoring.usage import Usage

_MOST_SPLITS = 16  # ways of dividing the columns between a context and its candidates that are kept ready


class RecordScorer:
    """Safe to call from many threads, unless it counts `usage`.

    A row may leave out any key that is assumed or not `required`.
    """

    def __init__(self, scorer: Scorer, required: Container[str], usage: Usage | None = None) -> None:
        self.scorer, self._usage, self._plan = scorer, usage, Plan(scorer.spec, labelled=False)
        unused = usage.count_unused if usage else None
        self._make_encoder = partial(RecordEncoder, self._plan, required, by=scorer.by, unused=unused)
        self._encoder = self._make_encoder()
        self._splits: dict[frozenset[str], tuple[RecordEncoder, RecordEncoder]] = {}
        self._columns = {*self._plan.layout.kinds, *filter(None, (scorer.spec.base, scorer.by))}
        self._by_folded = {name.casefold(): name for name in self._columns}

    def score_one(self, row: Record) -> float:
        space = self._encoder.encode_one(row)
        self.scorer.score_within(space, False)
        if self._usage:
            self._usage.count(space, self._encoder.columns)
        return space.p.item(0)

    def score(self, rows: Sequence[Record], uncertainty: bool = False) -> Scores:
        if uncertainty and not self.scorer.has_rates:
            raise ClickoddsError(NO_UNCERTAINTY)
        self._score(space := self._encoder.encode(rows), self._encoder, uncertainty)
        return Scores(space.p[: len(rows)].copy(), space.spread[: len(rows) * uncertainty].copy())

    def score_candidates(self, context: Record, candidates: Sequence[Record]) -> tuple[Floats, Floats | None]:
        """The score and uncertainty of each row `context | candidate`, with the context's share worked out once."""
        try:
            if type(context) is not dict:
                context = as_dict(context, None)
            if set(map(type, candidates)) != {dict}:
                candidates = [as_dict(candidate, number) for number, candidate in enumerate(candidates)]
            has_rates = self.scorer.has_rates
            if self._encoder.transforms or not candidates:  # a transform acts on the row as a whole
                p, spread = self.score([{**context, **candidate} for candidate in candidates], has_rates)
            else:
                p, spread = self._score_halves(context, candidates, has_rates)
        except RowError as error:
            error.place = "context" if error.row is None else f"candidates[{error.row}]"
            raise
        return p, spread if has_rates else None

    def explain(self, row: Record) -> Explanation:
        cells = self._encoder.binder.cells(row, 0)
        space = self._encoder.encode_cells([cells])
        _, base, parts = space.notes
        named = dict(zip(self._plan.layout.kinds, cells, strict=False))
        return explain_row(
            self.scorer, space.own_features(), base[:1], parts[:1], self._namer.of_cells(named)
        )

    @cached_property
    def _namer(self) -> Namer:
        return Namer(self._plan.spec)

    def _score(self, space: Workspace, encoder: RecordEncoder, uncertainty: bool) -> float:
        margin = self.scorer.score_within(space, uncertainty)
        if self._usage:
            self._usage.count(space, encoder.columns)
        return margin

    def _score_halves(self, context: Record, candidates: Sequence[Record], uncertainty: bool) -> Scores:
        keys, count = frozenset[str]().union(*candidates), len(candidates)
        of_context, of_ads = self._splits.get(keys) or self._split(keys)
        try:
            shared = of_context.encode_one(context)
        except RowError as error:
            error.row = None
            raise
        margin = self._score(shared, of_context, uncertainty)
        space = of_ads.encode_cells(self._cells(of_ads, context, candidates, keys), shared.uncrossed)
        space.notes.base[:count] += margin
        if of_context.has_parts:
            space.notes.parts[:count] = shared.notes.parts[0]
        self._score(space, of_ads, uncertainty)
        return Scores(space.p[:count].copy(), space.spread[: count * uncertainty] + shared.spread[0])

    def _cells(
        self, encoder: RecordEncoder, context: Record, candidates: Sequence[Record], keys: frozenset[str]
    ) -> list[Any]:
        binder = encoder.binder
        with suppress(KeyError):
            cells = list(map(binder.get, candidates))
            binder.name_unused(keys)
            return cells
        if inherited := {key: context[key] for key in keys if key in context}:
            candidates = [{**inherited, **candidate} for candidate in candidates]
        return list(map(binder.cells, candidates, range(len(candidates))))

    def _split(self, keys: frozenset[str]) -> tuple[RecordEncoder, RecordEncoder]:
        columns = {
            key if key in self._columns else self._by_folded.get(str(key).casefold(), "") for key in keys
        }
        split = self._make_encoder(ad_columns=columns), self._make_encoder(ad_columns=columns, context=False)
        if len(keys) <= 2 * len(self._columns) + 100:
            self._splits = (self._splits if len(self._splits) < _MOST_SPLITS else {}) | {keys: split}
        return split
