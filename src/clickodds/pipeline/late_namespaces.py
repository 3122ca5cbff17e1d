"""Namespaces that first come after the rows which settled the spec. They join it, as VW would learn them.

No earlier row has such a namespace, so adding it when it comes gives the same bits as having had it from the start.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import compress
from math import inf

import numpy as np
from msgspec.structs import replace

from clickodds.compiled import Flags
from clickodds.features.encoder import Encoded, Encoder
from clickodds.features.examples import Examples, Features, Rows
from clickodds.logs import Batch, TableBatch
from clickodds.pipeline.journal import Journal
from clickodds.pipeline.reading import Piece
from clickodds.pipeline.trainer import Trainer
from clickodds.spec import Layout, Spec

_LEARNED, _MOST_NAMED = ", which the first rows lacked, is learned too.", 5


@dataclass
class _Widened(Encoded):
    spec: Spec  # whose layout numbers the columns


class _WideningEncoder(Encoder):
    """It runs ahead of the trainer, on any thread or node, so each batch says which namespaces it was read with."""

    def __init__(self, spec: Spec, keep: Sequence[str]) -> None:
        super().__init__(spec, labelled=True, keep=keep)
        self._first = self._widest = Encoder(spec, labelled=True, keep=keep)

    def encode(self, batch: Batch, choose: Callable[[Rows], Flags] | None = None) -> Encoded:
        is_table = isinstance(batch, TableBatch)  # a new column of a table has no kind
        encoder = self._first if is_table else self._widest
        while True:
            encoded, spec = encoder.encode(batch, choose), encoder.plan.spec
            if is_table or not (new := _new_to(spec, encoded.unused)):
                return _Widened(**vars(encoded), spec=spec)
            encoder = self._widest = Encoder(_with(spec, new), labelled=True, keep=self.plan.keep)


def learning_encoder(spec: Spec, keep: Sequence[str]) -> Encoder:
    """Its pieces must go through `take_in_namespaces` before they are learned."""
    widens = spec.late_namespaces and not spec.catalogue  # which must first allow each
    return _WideningEncoder(spec, keep) if widens else Encoder(spec, labelled=True, keep=keep)


def take_in_namespaces(trainer: Trainer, piece: Piece, note: Callable[[str], None]) -> None:
    """Give the trainer the piece's new namespaces, and the piece the trainer's numbering of the columns."""
    if not isinstance(encoded := piece.encoded, _Widened) or encoded.spec.features == trainer.spec.features:
        return
    # Its encoder may already know those of later rows, depending on how far other threads have come.
    names = Layout(encoded.spec).names
    if new := _new_to(trainer.spec, compress(names[1:], encoded.present[1:])):
        trainer.widen(_with(trainer.spec, new))
        _tell(trainer.tally.journal, _as_they_come(new, names, encoded.examples.features), note)
    layout = Layout(trainer.spec)
    numbers = {name: number for number, name in enumerate(layout.names)}
    renumbered = np.array([numbers.get(name, 0) for name in names], np.uint16)
    features, present = encoded.examples.features, np.zeros(1 + len(layout.kinds), np.int64)
    np.add.at(present, renumbered[: len(encoded.present)], encoded.present)
    columns = renumbered.take(features.columns[: features.offsets[-1]], mode="clip")
    encoded.examples = Examples(encoded.examples.rows, features._replace(columns=columns))
    encoded.present, piece.found = present, None


def _as_they_come(new: list[str], names: list[str], features: Features) -> list[str]:
    numbers, firsts = np.unique(features.columns[: features.offsets[-1]], return_index=True)
    first = {names[number]: at for number, at in zip(numbers, firsts, strict=True)}
    return sorted(new, key=lambda name: first.get(name, inf))


def _tell(journal: Journal, new: list[str], note: Callable[[str], None]) -> None:
    """A sentence for each of the first few, so that the words do not depend on how the rows were batched."""
    for name in new:
        few = sum(sentence.endswith(_LEARNED) for sentence in journal.notes) < _MOST_NAMED
        sentence = (
            f"The namespace {name!r}{_LEARNED}" if few else "So are more namespaces. The spec lists them."
        )
        if sentence not in journal.notes:
            note(sentence)
            journal.note(sentence)
        if not few:
            return


def _new_to(spec: Spec, names: Iterable[str]) -> list[str]:
    return [name for name in names if name not in spec.features and name != spec.label]


def _with(spec: Spec, new: list[str]) -> Spec:
    """Each goes before the first name that sorts after it, so that no sum depends on which came first."""
    names = list(spec.features)
    for name in new:
        names.insert(next((at for at, other in enumerate(names) if other > name), len(names)), name)
    return replace(spec, features={name: spec.features.get(name, "list") for name in names})
