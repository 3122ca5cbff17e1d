"""The logs that cases run on. Simulated ones are made once and kept until the simulator changes."""

import hashlib
import os
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import tomli_w

from bench.harness import Skipped
from bench.peers import RATES
from clickodds import simulate
from clickodds.files import replacing

_LABEL = ("--label", "click")
REAL_LOGS = {  # with the options that read each
    "avazu.csv.gz": _LABEL,
    "kdd12-clicks.csv.gz": _LABEL,
    "ipinyou.libsvm.gz": (),
    "kdd12-counts.tsv.gz": ("--no-header", "--label", "c1", "--set", "impressions=c2"),
    "criteo-terabyte.tsv.gz": ("--no-header", "--label", "c1"),
    "open-bandit.csv.gz": _LABEL,
    "a9a.libsvm.gz": (),
    "lightctr.ffm.gz": (),
    "outbrain.vw": (),
    "rcv1.vw.gz": (),
    "houses.vw": (),
}


def home() -> Path:
    folder = Path(os.environ.get("CLICKODDS_BENCH_DIR", ".bench")).resolve()
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def cached(name: str, make: Callable[[Path], object]) -> Path:
    """A file or folder that `make` writes whole or not at all."""
    path = home() / f"data-{_simulator_digest()}" / name
    if not path.exists():
        print(f"making {path}", file=sys.stderr)
        path.parent.mkdir(exist_ok=True)
        make(path)
        os.sync()  # or the next model to be saved would wait for this
    return path


@cache
def _simulator_digest() -> str:
    """Of what the simulator gives, so that an edit which changes no row keeps the files."""
    samples = [shape(1000).read_all().to_pylist() for shape in (simulate.criteo, simulate.search_ads)]
    return hashlib.sha256(repr(samples).encode()).hexdigest()[:8]


def criteo(rows: int, suffix: str) -> Path:
    """Criteo-shaped rows in any format. In `arrow`, every feature is dictionary-encoded."""
    write = {"parquet": write_parquet, "arrow": _write_dictionaries}.get(suffix, simulate.write)
    return cached(f"criteo-{rows}.{suffix}", lambda path: write(simulate.criteo(rows), path))


def search_ads(rows: int, suffix: str) -> Path:
    write = write_parquet if suffix == "parquet" else simulate.write
    return cached(f"search-ads-{rows}.{suffix}", lambda path: write(simulate.search_ads(rows), path))


def criteo_spec(*, table: bool = True) -> Path:
    """Fixed rates and, for a table, every column a category. VW text needs only the rates."""
    features = dict.fromkeys(simulate.criteo(0).schema.names[1:], "category")
    spec = {**({"label": "click", "features": features} if table else {}), "learner": RATES}
    path = home() / ("criteo.toml" if table else "criteo-vw.toml")
    with replacing(path, durable=False) as draft:
        draft.write_text(tomli_w.dumps(spec))
    return path


def real(name: str) -> Path:
    if not (folder := os.environ.get("CLICKODDS_DATA")):
        raise Skipped("set CLICKODDS_DATA to the folder of real logs")
    return Path(folder, name).resolve()


def write_parquet(batches: pa.RecordBatchReader, path: Path) -> None:
    """As PyArrow writes a table by default, and not as our own writer might prefer."""
    with replacing(path, durable=False) as draft:
        pq.write_table(batches.read_all(), draft)


def _write_dictionaries(batches: pa.RecordBatchReader, path: Path) -> None:
    """One dictionary for each column, as a frame of categoricals is saved."""
    table = batches.read_all()
    coded = {
        name: table[name] if name == "click" else table[name].dictionary_encode()
        for name in table.schema.names
    }
    table = pa.table(coded).combine_chunks()
    with replacing(path, durable=False) as draft, pa.ipc.new_file(draft, table.schema) as writer:
        writer.write_table(table, max_chunksize=65_536)
