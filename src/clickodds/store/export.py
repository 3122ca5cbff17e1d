"""The scoring-only form of a model. See docs/format.md."""

from dataclasses import dataclass

import msgspec
import numpy as np
from msgspec.structs import replace

from clickodds.errors import SpecError
from clickodds.learning import Learner
from clickodds.scoring.frozen import WIDTHS, FrozenWeights
from clickodds.spec import CONTROL, ENSEMBLE, Layout, Spec, parse_size, parse_spec, variant_alone, write_spec
from clickodds.store.container import Contents, file_size, nest, part_of

_FAINT = 1e-9  # a weight that is added when ranking features, so that of two zeros the better known stays


class Facts(msgspec.Struct, frozen=True):
    """What a scorer needs beside the spec, spelled out so that one in another language need not derive it."""

    rows: int  # learned
    columns: dict[str, str]  # to their kinds
    crosses: list[tuple[str, ...]]
    cross_only: list[str]
    required: list[str]  # columns that were never missing in training


@dataclass(frozen=True)
class Export:
    spec: Spec
    facts: Facts
    weights: FrozenWeights

    @staticmethod
    def of(
        learner: Learner,
        name: str,
        required: list[str],
        bits: int,
        uncertainty: bool,
        room: int | None = None,
    ) -> Export:
        """One of a learner's models. If its weights do not fit in `room` bytes, those that matter most stay."""
        if bits not in WIDTHS:
            raise SpecError(f"Weights are exported in 16 or 32 bits, not {bits}.")
        # Scoring needs no baseline, and its values are text from the log.
        model, spec = learner.spec.models.index(name), replace(_alone(learner.spec, name), baseline=None)
        keys, (weights, rates), unseen = learner.keys(), learner.weights(model, rates=True), np.empty((2, 1))
        learner.read(np.zeros(1, np.uint64), model, *unseen)
        wanted = (weights != 0) | (uncertainty & (rates != unseen[1, 0]))
        chosen = 1 + np.flatnonzero(wanted[1:])
        if room is not None and len(chosen) > (
            most := max(0, FrozenWeights.most_keys(room, bits, uncertainty))
        ):
            # Without a weight the loss rises by about w²·n, and 1/η grows as √n.
            importance = (np.abs(weights[chosen]) + _FAINT) / rates[chosen]
            chosen = chosen[np.argpartition(-importance, most)[:most]]
        values = np.column_stack([weights[chosen], rates[chosen]] if uncertainty else [weights[chosen]])
        frozen = FrozenWeights.of(keys[chosen], values, np.array([weights[0], rates[0]]), unseen[1, 0], bits)
        layout = Layout(spec)
        required = [column for column in required if column in layout.kinds]
        facts = Facts(learner.steps, dict(layout.kinds), layout.crosses, sorted(layout.cross_only), required)
        return Export(spec, facts, frozen)

    def contents(self) -> Contents:
        texts = {"spec": write_spec(self.spec), "export": msgspec.json.encode(self.facts).decode()}
        return Contents(texts, nest("weights", self.weights.arrays))

    @staticmethod
    def restore(contents: Contents) -> Export:
        return Export(
            parse_spec(contents.texts["spec"]),
            msgspec.json.decode(contents.texts["export"], type=Facts),
            FrozenWeights(part_of("weights", contents.arrays)),
        )


def room_within(size: int | str, without_weights: Contents) -> int:
    """The bytes that are left for weights in a file of at most this size."""
    if (limit := parse_size(size)) is None:
        raise SpecError(f"{size!r} is not a size, such as 50MB.")
    if limit < (least := file_size(without_weights) + 64):  # its shapes will take more digits
        raise SpecError(
            f"This export takes {least:,} bytes with no weights at all, so it cannot fit in {size}."
        )
    return limit - least


def _alone(spec: Spec, name: str) -> Spec:
    if name != ENSEMBLE and not (spec.trials.normalize or spec.trials.hash_bits):
        return variant_alone(spec, name)
    # Here a feature counts even if this model has no weight of its own for it.
    return replace(variant_alone(spec, CONTROL), crosses=tuple(Layout(spec).crosses))
