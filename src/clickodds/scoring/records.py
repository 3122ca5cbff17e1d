"""Scoring dicts."""

from collections.abc import Container, Sequence
from functools import cached_property, partial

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

type Halves = tuple[RecordEncoder, RecordEncoder]  # for a context, and for its candidates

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
        space = encoder.encode((row,))
        scorer.read_within(space.held, False)
        scorer.score_within(space.held, False)
        if self._usage:
            self._usage.count(space.held, encoder.columns)
        return space.arrays.p.item(0)

    def score_json(self, row: bytes) -> float | None:
        """`score_one` from an object's text, for one thread. None if it must be parsed first."""
        if (space := self._encoder.encode_json(row)) is None:
            return None
        self._score(space, self._encoder, False)
        return space.arrays.p.item(0)

    def score(self, rows: Sequence[Record], uncertainty: bool = False) -> Scores:
        if uncertainty and not self.scorer.has_rates:
            raise ClickoddsError(NO_UNCERTAINTY)
        self._score(space := self._encoder.encode(list(rows)), self._encoder, uncertainty)
        return Scores(
            space.arrays.p[: len(rows)].copy(), space.arrays.spread[: len(rows) * uncertainty].copy()
        )

    def score_candidates(self, context: Record, candidates: Sequence[Record]) -> tuple[Floats, Floats | None]:
        """The score and uncertainty of each row `context | candidate`, with the context's share worked out once."""
        has_rates, ads = self.scorer.has_rates, list(candidates)
        try:
            context = context if type(context) is dict else as_dict(context, None)
            if self._encoder.transforms or not ads:  # a transform acts on the row as a whole
                p, spread = self.score([{**context, **ad} for ad in _as_dicts(ads)], has_rates)
            else:
                p, spread = self._score_halves(*self._encode_halves(context, ads), has_rates)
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

    def _encode_halves(self, context: Record, ads: list[Record]) -> tuple[Halves, Workspace, Workspace]:
        keys = frozenset(ads[0] if type(ads[0]) is dict else ())
        if keys <= self._columns and keys.isdisjoint(context) and (halves := self._splits.get(keys)):
            shared = _encode_context(halves[0], context)
            if space := halves[1].encode_plain(
                ads, shared
            ):  # as is usual, no other has a key that the first lacks
                return halves, shared, space
        keys = keys.union(*(ads := _as_dicts(ads)))
        halves = self._splits.get(keys) or self._split(keys)
        if inherited := {key: context[key] for key in keys.intersection(context)}:
            ads = [{**inherited, **ad} for ad in ads]
        shared = _encode_context(halves[0], context)
        return halves, shared, halves[1].encode(ads, shared)

    def _score_halves(self, halves: Halves, shared: Workspace, space: Workspace, uncertainty: bool) -> Scores:
        arrays, count = space.arrays, space.arrays.present[0]
        arrays.base[:count] += self._score(shared, halves[0], uncertainty)
        if halves[0].has_parts:
            arrays.parts[:count] = shared.arrays.parts[0]
        self._score(space, halves[1], uncertainty)
        return Scores(arrays.p[:count].copy(), arrays.spread[: count * uncertainty] + shared.arrays.spread[0])

    def _split(self, keys: frozenset[str]) -> Halves:
        columns = {
            key if key in self._columns else self._by_folded.get(str(key).casefold(), "") for key in keys
        }
        split = self._make_encoder(ad_columns=columns), self._make_encoder(ad_columns=columns, context=False)
        if len(keys) <= 2 * len(self._columns) + 100:
            self._splits = (self._splits if len(self._splits) < _MOST_SPLITS else {}) | {keys: split}
        return split


def _as_dicts(rows: list[Record]) -> list[Record]:
    return rows if set(map(type, rows)) == {dict} else list(map(as_dict, rows, range(len(rows)), strict=True))


def _encode_context(encoder: RecordEncoder, context: Record) -> Workspace:
    try:
        return encoder.encode((context,))
    except RowError as error:
        error.row = None
        raise
