"""From a spec with guesses and "auto" left in it to one with none, by looking at the first rows."""

import random
import re
from collections.abc import Callable
from itertools import islice

import numpy as np
from msgspec.structs import replace

from clickodds.errors import InputError, SpecError, suggest
from clickodds.features.encoder import require_label
from clickodds.features.inference import Profile, kind_of_cell
from clickodds.features.records import Record
from clickodds.features.texts import TAG
from clickodds.features.times import ISO
from clickodds.pipeline.rates import choose_rates, with_fixed_rates
from clickodds.pipeline.reading import Reader
from clickodds.pipeline.sample import SAMPLE_ROWS, Sample
from clickodds.spec import Kind, Layout, Spec, Variant, find_column, literal_glob, read_spec, select_columns

Note = Callable[[str], None]

_SLICE_ROWS = 2_000  # are enough to choose slices from
_SLICES, _SLICE_VALUES = 3, 60
_TELLING = re.compile(
    r"(?i)country|region|device|platform|topic|categor|position|pos$|advertiser|publisher|type"
)
_LEFT_OUT = {
    "row id": "its values do not come back, so it would only fill the table",
    "query id": "it is the same for a few adjacent rows and never comes back, like a query's id",
    "nested": "it holds nested records",
}


def resolve(spec: Spec, reader: Reader, note: Note) -> Spec:
    """`note` is told of each choice that the resolved spec does not explain by itself."""
    if spec.resolved and not _unformatted(spec):
        return spec
    sample = Sample(
        reader,
        SAMPLE_ROWS if spec.infers or spec.automatic or _unformatted(spec) else _SLICE_ROWS,
        spec.label,
    )
    if sample.tables:
        require_label(spec, sample.tables[0])
        spec = _read_header(spec, sample)
        spec = _infer_columns(spec, sample, note) if spec.infers else spec
        spec = _infer_time_formats(spec, sample)
    elif spec.infers:
        inferred: dict[str, Kind] = {name: "list" for name in sample.namespaces() if not spec.ignores(name)}
        spec = replace(spec, features=inferred | spec.features)
    spec = _settle_columns(spec) if sample.tables or spec.features else replace(spec, crosses=(), infer=False)
    if spec.slices is None:
        spec = replace(spec, slices=_choose_slices(spec, sample))
    return read_spec(choose_rates(spec, sample, note))


def resolve_from_row(spec: Spec, row: Record) -> Spec:
    """As well as it can be done from one row: kinds by the type of each value, and fixed rates."""
    if spec.infers:
        taken = [*spec.roles.values(), *spec.features]
        names = [name for name in row if not find_column(name, taken) and not spec.ignores(name)]
        spec = replace(spec, features={name: kind_of_cell(row[name]) for name in names} | spec.features)
    return read_spec(with_fixed_rates(replace(_settle_columns(spec), slices=spec.slices or ())))


def _settle_columns(spec: Spec) -> Spec:
    """The spec once its columns are known: with no more guessing, and with its bags drawn."""
    spec = replace(spec, infer=None if spec.features else False)
    if not (bags := spec.trials.bagging) or spec.variants:
        return spec
    draw, columns = random.Random(spec.seed), list(Layout(spec).kinds)
    left_out = min(round(len(columns) * (1 - spec.trials.bag_share)), len(columns) - 1)
    variants = {f"bag{bag + 1}": Variant(drop=tuple(draw.sample(columns, left_out))) for bag in range(bags)}
    return replace(spec, variants=variants)


def _read_header(spec: Spec, sample: Sample) -> Spec:
    """Check the names that the spec uses, and remember those that a file with no header was given."""
    header, first = sample.header, sample.tables[0]
    name = sample.source
    needed = [*spec.roles.values(), *(column for column in spec.features if column not in spec.assume)]
    for column in needed:
        if not find_column(column, header) and (
            column in spec.roles.values() or not first.open_ended or sample.whole
        ):
            raise InputError(f"{name}: There is no column {column!r}.{suggest(column, header)}")
    for pattern in spec.ignore:
        select_columns(pattern, header, "ignore")
    if not spec.columns and header == [f"c{place + 1}" for place in range(len(header))]:
        spec = replace(spec, columns=tuple(header))
    return spec


def _infer_columns(spec: Spec, sample: Sample, note: Note) -> Spec:
    given = {find_column(name, sample.header) or name: name for name in spec.features}
    roles = {find_column(name, sample.header): role for role, name in spec.roles.items()}
    features: dict[str, Kind] = {}
    for name in sample.header:
        if name in given:
            features[given[name]] = spec.features[given[name]]
        elif spec.ignores(name) or name == TAG:
            continue
        elif roles.get(name) == "time":
            features[spec.time or name] = "time"
        elif name not in roles:
            profile = sample.profile(name)
            guess = profile.guess()
            if guess == "row id" or guess == "query id" or guess == "nested":
                note(f"{name!r} is left out: {_LEFT_OUT[guess]}.")
                as_query = guess == "query id" and not spec.query
                spec = (
                    replace(spec, query=name)
                    if as_query
                    else replace(spec, ignore=(*spec.ignore, literal_glob(name)))
                )
                continue
            features[name] = guess
            if guess == "time" and not spec.time and profile.coverage > 0.99:
                spec = replace(spec, time=name)
    return replace(spec, features=features | spec.features)


def _unformatted(spec: Spec) -> list[str]:
    times = [name for name, kind in spec.features.items() if kind == "time" and not spec.ignores(name)]
    return [name for name in dict.fromkeys([*filter(None, [spec.time]), *times]) if not spec.format_of(name)]


def _infer_time_formats(spec: Spec, sample: Sample) -> Spec:
    for name in _unformatted(spec):
        key = "time_format" if name == spec.time else f"time_formats.{name}"
        found = _only_format(sample.profile(name), key) if find_column(name, sample.header) else ISO
        spec = (
            replace(spec, time_format=found)
            if name == spec.time
            else replace(spec, time_formats=spec.time_formats | {name: found})
        )
    return spec


def _only_format(profile: Profile, key: str) -> str:
    formats = profile.time_formats if profile.texts else [ISO]
    if len(formats) == 1:
        return formats[0]
    doubt = f"could be {' or '.join(map(repr, formats))}" if formats else "are in no format that is known"
    raise SpecError(
        f"The times in {profile.name!r}, such as {profile.texts[0]!r}, {doubt}. Say which with "
        f"--set '{key}=\"{formats[0] if formats else '%Y-%m-%d %H:%M'}\"' (or s, ms, us, ns for counts since 1970)."
    )


def _choose_slices(spec: Spec, sample: Sample) -> tuple[str, ...]:
    """A few columns with one value a row and a handful of values: the best known names, then the most even."""
    kinds = {name: kind for name, kind in Layout(spec).kinds.items() if kind in ("category", "list")}
    plain = Spec(
        label=spec.label,
        impressions=spec.impressions,
        assume=spec.assume,
        features=spec.features,
        ignore=spec.ignore,
        time_formats={name: spec.format_of(name) or ISO for name in spec.features},
    )
    keys, columns, rows = [], [], 0
    for _, features in islice(sample.examples(plain), _SLICE_ROWS):
        taken = min(len(features.offsets) - 1, _SLICE_ROWS - rows)
        keys.append(features.keys[: features.offsets[taken]])
        columns.append(features.columns[: features.offsets[taken]])
        if (rows := rows + taken) >= _SLICE_ROWS:
            break
    if not rows:
        return ()
    all_keys, all_columns, merit = np.concatenate(keys), np.concatenate(columns), {}
    for number, name in islice(enumerate(Layout(plain).kinds, 1), 200):
        counts = (
            np.unique(all_keys[all_columns == number], return_counts=True)[1]
            if name in kinds
            else np.zeros(0)
        )
        if 2 <= len(counts) <= min(_SLICE_VALUES, rows / 10) and rows / 2 <= counts.sum() <= rows:
            merit[name] = (
                bool(_TELLING.search(name)),
                min(-(counts / rows * np.log(counts / rows)).sum(), 2),
            )
    return tuple(sorted(merit, key=lambda name: merit[name], reverse=True)[:_SLICES])
