"""The spec's assumed values, for JSON lines and dicts that lack their key, and text that lacks their namespace."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from clickodds.features.columns import Column
from clickodds.features.examples import Features, Rows
from clickodds.features.outcomes import Faults
from clickodds.features.plan import Plan
from clickodds.logs.batches import TableBatch
from clickodds.logs.values import filled
from clickodds.spec import find_column


def with_assumed_cells(batch: TableBatch, plan: Plan) -> TableBatch:
    """A null stays missing. A key that no row has is no column, and is assumed as any absent column is."""
    for name, value in plan.spec.assume.items() if batch.lacking else ():
        if (found := find_column(name, names := batch.table.schema.names)) in batch.lacking:
            column = filled(
                batch.table[found], batch.lacking[found], value, plan.layout.kinds[name] == "list"
            )
            batch = replace(batch, cells=batch.table.set_column(names.index(found), found, column))
    return batch


def with_assumed(features: Features, plan: Plan) -> Features:
    for number, (name, kind) in enumerate(plan.layout.kinds.items(), 1):
        if name not in plan.spec.assume:
            continue
        offsets, (keys, values, columns) = (
            features.offsets,
            (part[: features.offsets[-1]] for part in features[1:]),
        )
        cell = _cell(name, plan)
        if kind == "category":  # a line that lacks it has the feature for "missing"
            features = features._replace(keys=np.where(keys == cell.missing_key, cell.categories(), keys))
            continue
        lacking = np.ones(len(offsets) - 1, bool)
        lacking[offsets.searchsorted(np.flatnonzero(columns == number), "right") - 1] = False
        assumed, count = cell.several(words=False), np.count_nonzero(lacking)
        places = offsets[1:][lacking].repeat(len(assumed.keys))
        features = Features(
            offsets + len(assumed.keys) * np.append(0, np.cumsum(lacking)),
            np.insert(keys, places, np.tile(assumed.keys, count)),
            np.insert(values, places, np.tile(assumed.values, count)),
            np.insert(columns, places, number),
        )
    return features


def assumed_slices(rows: Rows, plan: Plan) -> None:
    """A calibrator that is divided by the namespace must see its assumed value too."""
    for name in rows.slices.keys() & plan.spec.assume.keys():
        cell, keys = _cell(name, plan), rows.slices[name].keys
        assumed = (
            cell.categories() if plan.layout.kinds[name] == "category" else cell.several(words=False).keys
        )
        keys[keys == cell.missing_key] = assumed[0] if len(assumed) else cell.missing_key


def _cell(name: str, plan: Plan) -> Column:
    return Column(name, pa.repeat(plan.spec.assume[name], 1), Faults())
