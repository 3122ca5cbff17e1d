"""Run benchmark cases. The exit status is 1 if one fails or misses a floor."""

import argparse
import importlib
import sys
import tempfile
import time
import traceback
from collections.abc import Sequence
from pathlib import Path

from bench import GROUPS, data, pages, results, tables
from bench.harness import CASES, Bench, Skipped
from clickodds.errors import suggest


def main(arguments: Sequence[str] | None = None) -> int:
    groups = cases_by_group()
    options = _parse(arguments, groups)
    names = dict.fromkeys(name for word in options.cases or groups for name in groups.get(word, [word]))

    measured, notes, failed = {}, [], False
    with tempfile.TemporaryDirectory(prefix="scratch-", dir=data.home()) as scratch:
        bench = Bench(Path(scratch), options.repeats, options.rows)
        for name in names:
            try:
                measured[name] = _run(bench, name)
                if not options.rows:
                    results.save(name, measured[name])
            except Skipped as reason:
                notes.append(f"Skipped {name}: {reason}")
            except Exception as error:  # the other cases' figures are still worth having
                traceback.print_exc()
                notes.append(f"FAILED {name}: {error!r}")
                failed = True
            bench.tidy()

    print(tables.figures(measured, *measured), "", tables.method(measured), "", *notes, sep="\n")
    if options.rows:
        print(f"The floors are set for full size, not {options.rows:,} rows. Nothing is saved.")
    else:
        pages.main()
    return int(failed or any(one.misses(one.floor) for each in measured.values() for one in each.figures))


def cases_by_group() -> dict[str, list[str]]:
    modules = {group: importlib.import_module(f"bench.{group}") for group in GROUPS}
    return {
        group: [name for name, function in CASES.items() if function.__module__ == module.__name__]
        for group, module in modules.items()
    }


def _run(bench: Bench, name: str) -> results.Measurement:
    began, figures = time.monotonic(), []
    for figure in CASES[name](bench):
        print(f"{name}: {figure.name}: {figure.shown}", file=sys.stderr)
        figures.append(figure)
    seconds = round(time.monotonic() - began)
    print(f"{name} took {seconds} s", file=sys.stderr)
    return results.Measurement(results.conditions(bench.repeats), seconds, figures)


def _parse(arguments: Sequence[str] | None, groups: dict[str, list[str]]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "python -m bench",
        description=__doc__,
        epilog="\n".join(f"{group}: {', '.join(names)}" for group, names in groups.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument(
        "cases", nargs="*", metavar="CASE", help="a case or a group from below; all by default"
    )
    parser.add_argument("--rows", type=positive, help="rows in place of the full size; nothing is then saved")
    parser.add_argument("--repeats", type=positive, default=3, help="runs to take the median of")
    options = parser.parse_intermixed_args(arguments)
    for word in options.cases:
        if word not in CASES and word not in groups:
            parser.error(f"There is no case {word!r}.{suggest(word, [*CASES, *groups])}")
    return options


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


if __name__ == "__main__":
    sys.exit(main())
