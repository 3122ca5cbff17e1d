"""Streaming metrics for several models on the same rows: overall, by slice and over time."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Annotated, Any

import msgspec
import numpy as np
import pyarrow as pa

from clickodds.compiled import Array, Floats, aligned_zeros, empty
from clickodds.errors import InputError, ModelFileError, suggest
from clickodds.evaluation import terms
from clickodds.evaluation.comparison import Family, describe, list_metrics, score_bins
from clickodds.evaluation.ranking import ScoreHistogram, area_influence, areas
from clickodds.evaluation.segments import Label, Slices, Timeline, plain
from clickodds.evaluation.slots import SlotSums
from clickodds.evaluation.summary import Metrics, Summary
from clickodds.evaluation.summing import add_scores
from clickodds.features.examples import Rows

_TERMS_AT_ONCE = 1 << 17  # they are read once for each slicing, so they should stay in the cache
_FEWEST_ROWS_AT_ONCE = 4096
_MOST_WAITING, _LIGHT_BYTES = 4096, 1024  # rows; and of the cell or line that names each one's slice
_NO_QUERIES = np.zeros(0, np.uint64)


class _Header(msgspec.Struct):
    """The part of the state that is not arrays."""

    models: list[str]
    slicings: list[tuple[str, ...]]
    fineness: Annotated[int, msgspec.Meta(ge=2, le=5)]
    rows: Annotated[int, msgspec.Meta(ge=0, le=2**60)]
    timed: bool
    period: Annotated[int, msgspec.Meta(ge=1, le=2**60)]
    tallies: list[tuple[int, float]]  # `used` and `bar`
    histograms: list[tuple[int, int]]  # `used` and `shift`
    names: list[list[tuple[str, ...]]]


class Evaluator:
    """Sums each row's losses in bounded memory. The first model is the control.

    The results have the same bits whatever the batches, and wherever the state is saved and restored.
    Making the sums takes longer than learning a few rows, so the first rows wait until a result is asked for.
    """

    def __init__(self, models: Sequence[str], slicings: Sequence[tuple[str, ...]] = ()) -> None:
        self.models = list(models)
        self.slicings = [tuple(columns) for columns in slicings]
        self.rows = 0
        self._waiting: list[tuple[Rows, Floats]] | None = []  # None once there are sums

    def _catch_up(self) -> None:
        if (waiting := self._waiting) is not None:
            counted = Evaluator(self.models, self.slicings)
            # Each slice has a histogram for each model, so with more models they are coarser.
            counted._clear(fineness=5 - sum(len(self.models) > most for most in (4, 12, 32)), timed=False)
            for rows, p in waiting:
                counted.update(rows, p)
            vars(self).update(vars(counted))  # in one step, in case of Ctrl-C or of another reader

    def _clear(self, fineness: int, timed: bool) -> None:
        count = len(self.models)
        self._waiting = None
        self._fineness = fineness
        self._position = np.zeros(3, np.uint64)  # see `deal_rows`
        self._timeline = Timeline(timed, count, fineness)
        self._slices = [Slices(columns, count, fineness) for columns in self.slicings]
        self._histograms = [ScoreHistogram() for _ in self.models]
        self._group_scores = np.zeros((terms.GROUPS, terms.OCTAVES << fineness, count, 2))
        self._scratch: tuple[Floats, Array, Array, Floats] | None = None

    def update(self, rows: Rows, p: Floats) -> None:
        """Count rows, given each model's probability for each: `p[row, model]`."""
        if p.shape != (len(rows), len(self.models)):
            raise ValueError(f"Expected scores of shape {(len(rows), len(self.models))}, not {p.shape}.")
        if len(rows) and not rows.weight.min() > 0:
            counted = np.flatnonzero(rows.weight > 0)
            rows, p = rows.take(counted), p[counted]
        if not len(rows):
            return
        if not (p.min() >= 0 and p.max() <= 1):
            row, model = np.argwhere(~((p >= 0) & (p <= 1)))[0]
            raise InputError(f"{self.models[model]!r} gave {p[row, model]}, which is not a probability.")
        if self._waiting is not None and self.rows + len(rows) <= _MOST_WAITING and _is_light(rows):
            self._waiting.append((_detached(rows), p.copy()))
            self.rows += len(rows)
            return
        self._catch_up()
        if not self.rows and rows.time is not None:
            self._timeline = Timeline(True, len(self.models), self._fineness)
        usual = max(_TERMS_AT_ONCE // terms.term_count(len(self.models)), _FEWEST_ROWS_AT_ONCE)
        step = math.ceil(len(rows) / max(round(len(rows) / usual), 1))  # so no small part is left over
        for start in range(0, len(rows), step):
            self._add(rows, slice(start, start + step), p)

    def _add(self, rows: Rows, part: slice, p: Floats) -> None:
        label, weight, p = (plain(array[part], np.float64) for array in (rows.label, rows.weight, p))
        query = _NO_QUERIES if rows.query is None else plain(rows.query[part], np.uint64)
        values, groups, bins, logs = self._scratch_for(len(label))
        terms.deal_rows(label, weight, query, self.rows, self._position, groups)
        terms.find_likelihoods(label, p, logs)
        terms.find_terms(label, weight, p, np.log(logs, out=logs), self._fineness, values, bins)

        found = terms.Terms(self.rows, values, groups, bins)
        add_scores(values, groups, bins, self._group_scores)
        self._timeline.add(None if rows.time is None else rows.time[part], found)
        for slices in self._slices:
            slices.add(rows, part, found)
        for model, histogram in enumerate(self._histograms):
            histogram.add(p, model, label, weight)
        self.rows += len(label)

    def _scratch_for(self, count: int) -> list[Array]:
        if self._scratch is None or len(self._scratch[0]) < count:
            models = len(self.models)
            self._scratch = (
                aligned_zeros(count * terms.term_count(models), np.float64).reshape(count, -1),
                empty(count, np.uint16),
                empty(count * models, np.uint16).reshape(count, -1),
                empty(count * models, np.float64).reshape(count, -1),
            )
        return [array[:count] for array in self._scratch]

    @property
    def logloss(self) -> float | None:
        """The control's log loss so far."""
        self._catch_up()
        sums = self._timeline.tally.arrays()["sums"]
        return float(sums[..., terms.LOSS].sum() / sums[..., terms.WEIGHT].sum()) if self.rows else None

    def overall(self) -> dict[str, Metrics]:
        self._catch_up()
        listed = list_metrics(self._whole())
        return {name: Metrics(*fields) for name, fields in zip(self.models, listed, strict=True)}

    def summary(self) -> Summary:
        self._catch_up()
        influence = np.stack([area_influence(scores) for scores in np.moveaxis(self._group_scores, 2, 0)])
        whole = self._whole()._replace(auc_influence=influence[None])
        slices = self._family([(slices.tally, slices.labels()) for slices in self._slices])
        periods = self._family([(self._timeline.tally, self._timeline.labels(self.rows))])
        return Summary(
            models=list(self.models),
            reference="control" if len(self.models) > 1 else "whole",
            digest=f"{self._position[2]:016x}",
            queries=int(self._position[0]),
            overall=describe(whole, self.models, whole)[0],
            slices=describe(slices, self.models, whole),
            timeline=describe(periods, self.models, whole),
            period=self._timeline.width,
            period_unit="hours" if self._timeline.timed else "rows",
            reliability={
                name: score_bins(*histogram.bins()) if self.rows else []
                for name, histogram in zip(self.models, self._histograms, strict=True)
            },
            auc_influence={
                name: moved.tolist()
                for name, moved in zip(self.models, influence, strict=True)
                if np.isfinite(moved).all()
            },
        )

    def _unpadded(self, tally: SlotSums) -> Floats:
        return tally.sums[: tally.used, :, : terms.model_terms(len(self.models)).start]

    def _whole(self) -> Family:
        auc = np.array([[histogram.auc() for histogram in self._histograms]])
        return Family([Label()], self._unpadded(self._timeline.tally).sum(0, keepdims=True), auc)

    def _family(self, parts: list[tuple[SlotSums, dict[int, Label]]]) -> Family:
        parts = parts or [(self._timeline.tally, {})]
        return Family(
            [label for _, labels in parts for label in labels.values()],
            np.concatenate([self._unpadded(tally)[list(labels)] for tally, labels in parts]),
            np.concatenate([areas(tally.scores[: tally.used])[list(labels)] for tally, labels in parts]),
        )

    def state(self) -> dict[str, Array]:
        """Everything counted so far, as arrays of bytes. They are compressed, being mostly zeros."""
        self._catch_up()
        packed = {name: pa.compress(_bytes_of(array), "zstd") for name, array in self._arrays().items()}
        packed["header"] = msgspec.json.encode(self._header())
        return {name: np.frombuffer(data, np.uint8) for name, data in packed.items()}

    def restore(self, state: Mapping[str, Array]) -> None:
        """Go on from the `state` of an evaluator with the same models and slicings."""
        header = msgspec.json.decode(state["header"].tobytes(), type=_Header)
        if (header.models, header.slicings) != (self.models, self.slicings):
            raise ModelFileError(
                f"The saved metrics are for the models {header.models} and the slices {header.slicings}, "
                f"not for {self.models} and {self.slicings}."
            )
        self._adopt(header)
        for name, array in self._arrays().items():
            _bytes_of(array)[:] = np.frombuffer(pa.decompress(state[name], array.nbytes, "zstd"), np.uint8)
        if not all(tally.is_sound() for tally in self._tallies()) or not all(
            h.is_sound() for h in self._histograms
        ):
            raise ModelFileError("Its metrics are damaged.")

    def __reduce__(self) -> tuple[Any, ...]:
        return Evaluator, (self.models, self.slicings), self.state()

    __setstate__ = restore

    def select(self, names: Sequence[str]) -> Evaluator:
        """A copy for some of the models, in the order given."""
        if unknown := [name for name in names if name not in self.models]:
            raise InputError(f"There is no model {unknown[0]!r}.{suggest(unknown[0], self.models)}")
        models = [self.models.index(name) for name in names]
        if (waiting := self._waiting) is not None and len(models) == len(self.models):  # so it is as fine
            chosen = Evaluator(names, self.slicings)
            chosen.rows, chosen._waiting = self.rows, [(rows, p[:, models]) for rows, p in waiting]
            return chosen
        self._catch_up()
        return self._gather([(self, model) for model in models])

    @staticmethod
    def join(parts: Sequence[Evaluator]) -> Evaluator:
        """One evaluator from several that `select` made, and that have since seen the same rows."""
        for part in parts:
            part._catch_up()
        if len({(part._position.tobytes(), part._fineness, *part.slicings) for part in parts}) > 1:
            raise InputError("Metrics cannot be joined unless they come from the same rows and slices.")
        return parts[0]._gather([(part, model) for part in parts for model in range(len(part.models))])

    def _gather(self, sources: list[tuple[Evaluator, int]]) -> Evaluator:
        """This evaluator's rows and slots, with the given models of evaluators that share them."""
        gathered = Evaluator([source.models[model] for source, model in sources], self.slicings)
        histograms = [source._header().histograms[model] for source, model in sources]
        gathered._adopt(msgspec.structs.replace(self._header(), histograms=histograms))
        gathered._position[:] = self._position
        for new, old in zip(gathered._tallies(), self._tallies(), strict=True):
            new.copy_slots(old)
        for at, (source, model) in enumerate(sources):
            gathered._histograms[at].table[:] = source._histograms[model].table
            gathered._group_scores[:, :, at] = source._group_scores[:, :, model]
            for new, old in zip(gathered._tallies(), source._tallies(), strict=True):
                new.copy_model(at, old, model)
        return gathered

    def _tallies(self) -> list[SlotSums]:
        return [self._timeline.tally, *(slices.tally for slices in self._slices)]

    def _header(self) -> _Header:
        return _Header(
            self.models,
            self.slicings,
            self._fineness,
            self.rows,
            self._timeline.timed,
            self._timeline.width,
            [(tally.used, tally.bar) for tally in self._tallies()],
            [(histogram.used, histogram.shift) for histogram in self._histograms],
            [slices.names[: slices.tally.used] for slices in self._slices],
        )

    def _adopt(self, header: _Header) -> None:
        """Take on all of a state but its arrays, which are left empty."""
        self._clear(header.fineness, header.timed)
        self.rows, self._timeline.width = header.rows, header.period
        for tally, saved in zip(self._tallies(), header.tallies, strict=True):
            tally.used, tally.bar = saved
        for histogram, (used, shift) in zip(self._histograms, header.histograms, strict=True):
            histogram.used, histogram.shift = used, shift
        for slices, names in zip(self._slices, header.names, strict=True):
            slices.names[: len(names)] = names

    def _arrays(self) -> dict[str, Array]:
        arrays: dict[str, Array] = {"position": self._position, "group_scores": self._group_scores}
        arrays |= {f"histogram{at}": histogram.table for at, histogram in enumerate(self._histograms)}
        for at, tally in enumerate(self._tallies()):
            arrays |= {f"{name}{at}": array for name, array in tally.arrays().items()}
        return arrays


def _is_light(rows: Rows) -> bool:
    return all(own.cells.nbytes <= _LIGHT_BYTES * len(rows) for own in rows.slices.values())


def _detached(rows: Rows) -> Rows:
    """A slice's cells may be those of the user's table, which can change once it has been learned."""
    slices = {name: own._replace(column=pa.concat_arrays([own.cells])) for name, own in rows.slices.items()}
    return replace(rows, slices=slices)


def _bytes_of(array: Array) -> Array:
    return array.reshape(-1).view(np.uint8)
