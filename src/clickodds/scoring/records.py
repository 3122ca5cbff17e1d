"""Scoring dicts."""

from collections.abc import Container, Sequence
from contextlib import suppress
from functools import cached_property, partial
from typing import Any, TypeAlias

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

Halves: TypeAlias = tuple[RecordEncoder, RecordEncoder]  # for a context, and for its candidates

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
        self._splits: dict[frozenset[str], Halves] = {}
        self._columns = {*self._plan.layout.kinds, *filter(None, (scorer.spec.base, scorer.by))}
        self._by_folded = {name.casefold(): name for name in self._columns}

    def score_one(self, row: Record) -> float:
        encoder, scorer = self._encoder, self.scorer
        space = encoder.encode_cells((encoder.binder.cells(row, 0),))
        scorer.read_within(space.held, False)
        scorer.score_within(space.held, False)
        if self._usage:
            self._usage.count(space.held, encoder.columns)
        return space.arrays.p.item(0)

    def score(self, rows: Sequence[Record], uncertainty: bool = False) -> Scores:
        if uncertainty and not self.scorer.has_rates:
            raise ClickoddsError(NO_UNCERTAINTY)
        self._score(space := self._encoder.encode(rows), self._encoder, uncertainty)
        return Scores(
            space.arrays.p[: len(rows)].copy(), space.arrays.spread[: len(rows) * uncertainty].copy()
        )

    def score_candidates(self, context: Record, candidates: Sequence[Record]) -> tuple[Floats, Floats | None]:
        """The score and uncertainty of each row `context | candidate`, with the context's share worked out once."""
        try:
            if type(context) is not dict:
                context = as_dict(context, None)
            candidates = list(candidates)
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
        base, parts = space.arrays.base, space.arrays.parts
        named = dict(zip(self._plan.layout.kinds, cells, strict=False))
        return explain_row(
            self.scorer, space.own_features(), base[:1], parts[:1], self._namer.of_cells(named)
        )

    @cached_property
    def _namer(self) -> Namer:
        return Namer(self._plan.spec)

    def _score(self, space: Workspace, encoder: RecordEncoder, uncertainty: bool) -> float:
        self.scorer.read_within(space.held, uncertainty)
        if self._usage:
            self._usage.count(space.held, encoder.columns)
        return self.scorer.score_within(space.held, uncertainty)

    def _score_halves(self, context: Record, candidates: Sequence[Record], uncertainty: bool) -> Scores:
        (of_context, of_ads), cells = self._bind(context, candidates)
        try:
            shared = of_context.encode_one(context)
        except RowError as error:
            error.row = None
            raise
        margin = self._score(shared, of_context, uncertainty)
        space, count = of_ads.encode_cells(cells, shared), len(cells)
        arrays = space.arrays
        arrays.base[:count] += margin
        if of_context.has_parts:
            arrays.parts[:count] = shared.arrays.parts[0]
        self._score(space, of_ads, uncertainty)
        return Scores(arrays.p[:count].copy(), arrays.spread[: count * uncertainty] + shared.arrays.spread[0])

    def _bind(self, context: Record, candidates: Sequence[Record]) -> tuple[Halves, list[Any]]:
        """The encoders for the columns that these candidates have, and the candidates' cells."""
        if (halves := self._splits.get(frozenset(candidates[0]))) and halves[1].binder.fits(candidates):
            with suppress(KeyError):
                return halves, list(map(halves[1].binder.get, candidates))
        keys = frozenset[str]().union(*candidates)
        halves = self._splits.get(keys) or self._split(keys)
        with suppress(KeyError):
            cells = list(map(halves[1].binder.get, candidates))
            halves[1].binder.name_unused(keys)
            return halves, cells
        if inherited := {key: context[key] for key in keys if key in context}:
            candidates = [{**inherited, **candidate} for candidate in candidates]
        return halves, list(map(halves[1].binder.cells, candidates, range(len(candidates))))

    def _split(self, keys: frozenset[str]) -> Halves:
        columns = {
            key if key in self._columns else self._by_folded.get(str(key).casefold(), "") for key in keys
        }
        split = self._make_encoder(ad_columns=columns), self._make_encoder(ad_columns=columns, context=False)
        if len(keys) <= 2 * len(self._columns) + 100:
            self._splits = (self._splits if len(self._splits) < _MOST_SPLITS else {}) | {keys: split}
        return split
