"""Values in the form in which they travel: without slack, and with arrays that are not copied on arrival."""

import io
import pickle
import socket
import uuid
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from ray.cloudpickle import CloudPickler

from clickodds.cluster.nodes import check_release, release
from clickodds.compiled import Array, Bytes, Ints, Keys
from clickodds.features.examples import Features, Slicing, ones
from clickodds.learning import Learner
from clickodds.learning.index import KeyIndex
from clickodds.learning.table import Table
from clickodds.scoring import FrozenWeights
from clickodds.spec import Spec

_LONG_CELL = 32  # bytes


class Parcel(NamedTuple):
    pickled: bytes
    buffers: list[Bytes]

    @property
    def size(self) -> int:
        return len(self.pickled) + sum(map(len, self.buffers))


def pack(value: object) -> Parcel:
    pickled, buffers = io.BytesIO(), list[pickle.PickleBuffer]()
    _Packer(pickled, 5, buffers.append).dump(value)  # type: ignore[no-untyped-call]
    return Parcel(pickled.getvalue(), [np.frombuffer(buffer.raw(), np.uint8) for buffer in buffers])


def unpack(parcel: Parcel) -> Any:
    """Its arrays lie in the node's shared memory. They must not be written to, whatever their flags say."""
    return pickle.loads(parcel.pickled, buffers=[np.asarray(_Unlocked(each)) for each in parcel.buffers])


class Shared(NamedTuple):
    """What all the tasks of a job need. Once it is in Ray's store, each node fetches it once."""

    token: str
    release: str
    parcel: Parcel

    @staticmethod
    def of(value: object) -> Shared:
        return Shared(uuid.uuid4().hex, release(), pack(value))

    def open(self) -> Any:
        if self.token not in _opened:
            check_release(socket.gethostname(), release(), self.release)  # the node may have joined late
            _opened.clear()
            _opened[self.token] = unpack(self.parcel)
        return _opened[self.token]


_opened: dict[str, Any] = {}  # in a worker, for its latest job


class _Unlocked:
    """Ray's arrays are read-only, for which Numba would compile every kernel a second time."""

    def __init__(self, buffer: Bytes) -> None:
        self._buffer = buffer if buffer.ctypes.data % 8 == 0 else buffer.copy()
        self.__array_interface__ = self._buffer.__array_interface__ | {
            "data": (self._buffer.ctypes.data, False)
        }


class _Packer(CloudPickler):
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, Features):
            start, end = value.offsets[0], value.offsets[-1]
            keys, values, columns = (array[start:end] for array in value[1:])
            return _features, (value.offsets - start, keys, None if (values == 1).all() else values, columns)
        if isinstance(value, Slicing):
            return Slicing, (value.keys, _cells_to_name(value), value.describe)
        if isinstance(value, pa.Array) and value.get_total_buffer_size() > 2 * value.nbytes:
            return pa.concat_arrays([value]).__reduce__()  # a slice would bring its whole parent
        # Models travel only to score, so all the workers of a node can read one copy.
        if isinstance(value, Learner):
            return _scoring_learner, (value.spec, value.table, value.steps)
        if isinstance(value, Table):
            return _scoring_table, (value.index, value.rows)
        if isinstance(value, FrozenWeights):
            return FrozenWeights, (value.arrays,)
        return super().reducer_override(value)  # type: ignore[no-untyped-call]


def _features(offsets: Ints, keys: Keys, values: Array | None, columns: Array) -> Features:
    return Features(offsets, keys, ones(len(keys).bit_length()) if values is None else values, columns)


def _cells_to_name(slicing: Slicing) -> pa.Array:
    """One cell for each value, where cells are costly: whole lines of text, or a file's whole dictionary."""
    if slicing.cells.nbytes <= _LONG_CELL * len(slicing.keys):
        return slicing.cells
    values = pa.array(slicing.keys).dictionary_encode()
    rows = np.empty(len(values.dictionary), np.int64)
    rows[values.indices.to_numpy()] = np.arange(len(values))
    cells = slicing.cells.take(rows)
    cells = cells.dictionary_decode() if pa.types.is_dictionary(cells.type) else cells
    return pa.DictionaryArray.from_arrays(values.indices, cells)


def _scoring_table(index: KeyIndex, rows: Bytes) -> Table:
    table = Table(rows.shape[1], None)
    table.index, table.state = index, rows
    return table


def _scoring_learner(spec: Spec, table: Table, steps: int) -> Learner:
    learner = Learner(spec)
    learner.table, learner.steps = table, steps
    return learner
