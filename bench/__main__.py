"""Run benchmark cases. The exit status is 1 if one fails or misses a floor."""

import argparse
import importlib
import pkgutil
import sys
import tempfile
import traceback
from collections.abc import Sequence
from pathlib import Path

from bench import data, results
from bench.figures import Figure
from bench.harness import CASES, Bench, Skipped
from clickodds.errors import suggest


def main(arguments: Sequence[str] | None = None) -> int:
    for module in pkgutil.iter_modules([str(Path(__file__).parent)]):
        importlib.import_module(f"bench.{module.name}")
    groups: dict[str, list[str]] = {}
    for name, function in CASES.items():
        groups.setdefault(function.__module__.removeprefix("bench."), []).append(name)
    options = _parse(arguments, groups)
    names = dict.fromkeys(name for word in options.cases or groups for name in groups.get(word, [word]))

    figures: dict[str, list[Figure]] = {name: [] for name in names}
    skipped, failed = {}, {}
    with tempfile.TemporaryDirectory(prefix="scratch-", dir=data.home()) as scratch:
        bench = Bench(Path(scratch), options.repeats, options.rows)
        for name, found in figures.items():
            try:
                for figure in CASES[name](bench):
                    print(f"{name}: {figure.name}: {results.measured(figure)}", file=sys.stderr)
                    found.append(figure)
            except Skipped as reason:
                skipped[name] = str(reason)
            except Exception as error:  # the other cases' figures are still worth having
                traceback.print_exc()
                failed[name] = repr(error)

    machine = results.machine()
    about = {
        **machine,
        "rows": options.rows,
        "repeats": options.repeats,
        "skipped": skipped,
        "failed": failed,
    }
    size = f"{options.rows:,} rows, though the floors are set for full size" if options.rows else "Full size"
    notes = [
        *machine.values(),
        f"{size}; times are the median of {options.repeats}",
        *(f"Skipped {name}: {reason}" for name, reason in skipped.items()),
        *(f"FAILED {name}: {error}" for name, error in failed.items()),
        f"Saved as {results.save(figures, about, data.home())}",
    ]
    results.show(figures, notes)
    return int(bool(failed) or any(one.misses(one.floor) for found in figures.values() for one in found))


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
    parser.add_argument("--rows", type=positive, help="rows in the simulated logs, in place of the full size")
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
