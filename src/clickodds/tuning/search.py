"""`clickodds tune`, for Python."""

import os
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

from clickodds.errors import InputError, SpecError
from clickodds.evaluation import Change
from clickodds.files import exists, replacing
from clickodds.logs.writers import refuse_replacing
from clickodds.model import Reading, Watcher
from clickodds.pipeline.threads import Workers
from clickodds.signals import allowed_columns, enforce
from clickodds.spec import Layout, Spec, SpecSource, Variant, literal_glob, read_spec, write_spec
from clickodds.tuning import stages
from clickodds.tuning.findings import Cross, Size, Tuning, Verdict, Worth
from clickodds.tuning.held import hold, mixes_columns
from clickodds.tuning.judge import Judge
from clickodds.tuning.passes import runner_on
from clickodds.tuning.picks import contender, fixed_columns, spec_with
from clickodds.tuning.screening import MOST_COLUMNS

TOLERANCE = 0.03  # percent of log loss
_SEARCHED, _WARM_UP = 0.75, 0.3  # shares of the held rows
_SMALLER = 0.8  # of the weights
_DOUBT = 0.2  # percent beyond the tolerance that the interval of a smaller model may reach


def tune(
    data: Any,
    out: str | os.PathLike[str] | None = None,
    *,
    spec: SpecSource = None,
    label: str | None = None,
    settings: Iterable[str] = (),
    rows: int | None = None,
    tolerance: float = TOLERANCE,
    overwrite: bool = False,
    watcher: Watcher | None = None,
    **reading: Any,
) -> Tuning:
    """Search the first `rows` of a log for a better spec, and write it to `out` if that is given.

    `tolerance` is the percent of log loss that a smaller model may cost. If the spec names a catalogue, the
    search draws only on the signals that it allows, and tries any in the log that the spec lacks. The other
    keywords are those of `Reading`.
    """
    if not 0 <= tolerance <= 100 or (rows is not None and rows < 1):
        raise SpecError(
            f"The tolerance must be from 0 to 100 and the rows positive, not {tolerance} and {rows}."
        )
    if out and exists(out) and (not overwrite or Path(out).is_dir()):
        raise InputError(
            f"{out} already exists. Name another file with --out, or replace it with --overwrite."
        )
    how, watcher = Reading(**reading), watcher or Watcher()
    threads = Workers(how.threads, by_default=8).threads
    enforce(given := read_spec(spec, settings, label=label))
    sources = how.sources(data, given)
    if out:
        refuse_replacing(out, sources)
    start, pool, held = hold(sources, given, rows, how, watcher)
    if held.rejected:
        watcher.noted(f"{held.rejected:,} rows were rejected. `train` lists them, with the causes.")

    split = held.query_start(max(int(_SEARCHED * len(held)), 1))
    runner = runner_on(how.ray, threads)
    judge = Judge(pool, held, runner, int(_WARM_UP * len(held)), split)
    confirmer = Judge(pool, held, runner, split, len(held))
    first = Variant(drop=tuple(literal_glob(name) for name in pool.features if name not in start.features))
    if judge.scores([Variant()])[0].influence is None:
        raise InputError(
            f"{len(held):,} rows hold too few clicks, or too few unclicked rows, to tell one spec from another. "
            "Tuning needs about a hundred of each."
        )
    watcher.noted(
        f"Searching the first {split:,} rows, and keeping the next {len(held) - split:,} to confirm the pick."
        + ("" if held.whole else " The rest of the log is not read: --rows takes more.")
    )
    pick, sizes, worths, crosses = _search(judge, start, tolerance, threads, watcher.noted)

    before, after = confirmer.scores([first, pick])
    change, picked = after.against(before), spec_with(start, pool, pick)
    fewer_columns = len(Layout(picked).names) < len(Layout(start).names)
    smaller = after.nonzero <= (1 if fewer_columns else _SMALLER) * before.nonzero
    verdict = "unchanged" if picked == start else _verdict(change, smaller, tolerance)
    tuning = Tuning(
        picked if verdict in ("better", "smaller") else start,
        verdict,
        change,
        contender(start, start, before),
        contender(start, picked, after),
        sizes,
        worths,
        crosses,
        searched_rows=split,
        confirming_rows=len(held) - split,
        whole_log=held.whole,
        candidates=len(judge.tried),
        passes=judge.passes + confirmer.passes,
    )
    if out:
        Path(out).parent.mkdir(parents=True, exist_ok=True)
        with replacing(Path(out)) as draft:
            draft.write_text(write_spec(tuning.spec), "utf-8")
    return tuning


def _search(
    judge: Judge,
    start: Spec,
    tolerance: float,
    threads: int,
    note: Callable[[str], None],
) -> tuple[Variant, list[Size], list[Worth], list[Cross]]:
    """Crosses come before drops, since a column may matter only in a cross."""
    names = list(Layout(judge.spec).kinds)
    best, worths, crosses = stages.search_rates(judge, Variant()), list[Worth](), list[Cross]()
    new = [name for name in names if name not in start.features]
    weigh = partial(
        stages.search_columns, judge, columns=names, fixed=fixed_columns(start), new=new, tolerance=tolerance
    )
    if mixes_columns(start):
        note(
            "Columns and crosses are not searched: under hashing or normalisation, variants cannot differ in them."
        )
    else:
        usable = allowed_columns(start, names)
        if len(usable) > MOST_COLUMNS:
            note(f"Only the {MOST_COLUMNS} columns that are worth most are crossed.")
            usable = [worth.column for worth in weigh(best)[1] if worth.column in usable][:MOST_COLUMNS]
        note(f"Looking for crosses among {len(usable):,} columns.")
        best, crosses = stages.search_crosses(judge, best, set(usable), tolerance, threads)
        best = stages.search_rates(judge, best) if best.crosses else best
        note("Leaving out each column in turn.")
        best, worths = weigh(best)
    note("Trading size against loss.")
    best, sizes = stages.search_penalties(judge, stages.search_rates(judge, best), tolerance)
    return best, sizes, worths, crosses


def _verdict(change: Change, smaller: bool, tolerance: float) -> Verdict:
    if change.high is not None and change.high < 0:
        return "better"
    if change.high is not None and smaller and change.high <= tolerance + _DOUBT:
        return "smaller"
    return "not confirmed"
