"""`clickodds study`, for Python."""

import os
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from clickodds import InputError, read_spec, simulate
from clickodds.errors import suggest
from clickodds.model import Watcher
from clickodds.spec import SpecSource
from clickodds.studies import confidence, memory, rules, trials
from clickodds.studies.findings import Study
from clickodds.studies.lab import Lab
from clickodds.studies.logs import read_log
from clickodds.studies.page import write_page

STUDIES = {
    "sizes": rules.sizes,
    "rates": rules.rates,
    "inclusion": memory.inclusion,
    "q2.13": memory.rounding,
    "counts": memory.counts,
    "single-value": memory.single_value,
    "subsampling": memory.subsampling,
    "uncertainty": confidence.uncertainty,
    "calibration": confidence.calibration,
    "hashing": trials.hashing,
    "dropout": trials.dropout,
    "bagging": trials.bagging,
    "normalisation": trials.normalisation,
}
ROWS = 400_000

# The last cross has no effect of its own. It gives the long tail of rare features that real logs have.
_CROSSES = [*simulate.PLANTED_CROSSES, ("query_text", "advertiser")]
_SIMULATED = {"label": "click", "ignore": ["time"], "crosses": _CROSSES}
_AT_ONCE = 1e9  # rows an hour, so that nothing drifts under the models that are frozen and judged later
_MOST_THREADS = 8  # each holds a model


def study(
    names: str | Sequence[str] = (),
    data: Any = None,
    out: str | os.PathLike[str] | None = None,
    *,
    spec: SpecSource = None,
    label: str | None = None,
    settings: Iterable[str] = (),
    rows: int = ROWS,
    watcher: Watcher | None = None,
    **reading: Any,
) -> Study:
    """Run the named experiments, or all, on the first `rows` of a log, and write a page to `out` if it is given.

    With no `data`, search ads are simulated. The spec says only how to read the log, since each experiment
    chooses its own learner. The other keywords are those of `Reading`.
    """
    names, watcher = [names] if isinstance(names, str) else names, watcher or Watcher()
    for name in names:
        if name not in STUDIES:
            raise InputError(f"There is no study {name!r}.{suggest(name, STUDIES)}")
    if rows < 1:
        raise InputError(f"The rows must be positive, not {rows}.")
    if out:
        if Path(out).suffix != ".html":
            raise InputError(f"The page needs a name that ends in .html, not {out}.")
        Path(out).parent.mkdir(parents=True, exist_ok=True)
    given = read_spec(_SIMULATED if data is None and spec is None else spec, settings, label=label)
    source = simulate.search_ads(rows, given.seed, rows_per_hour=_AT_ONCE) if data is None else data
    log, findings, skipped = read_log(source, given, rows, watcher, reading), {}, {}

    with ThreadPoolExecutor(
        reading.get("threads") or min(os.process_cpu_count() or 1, _MOST_THREADS)
    ) as pool:
        lab = Lab(log, pool, given.seed)
        for name in dict.fromkeys(names or STUDIES):
            watcher.noted(f"Studying {name}.")
            try:
                findings[name] = STUDIES[name](lab)
            except InputError as error:
                skipped[name] = str(error)

    click_rate = float(np.average(log.table["click"], weights=log.table["weight"]))
    found = Study(
        _name_of(data), len(log.table), click_rate, lab.control.result.features, lab.rates, findings, skipped
    )
    if out:
        write_page(found, Path(out))
    return found


def _name_of(data: Any) -> str:
    first = data[0] if isinstance(data, list | tuple) else data
    if not isinstance(first, str | os.PathLike):
        return "simulated search ads" if data is None else "a table"
    return Path(first).name + (" and others" if first is not data and len(data) > 1 else "")
