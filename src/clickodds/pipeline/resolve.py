"""From a spec with guesses and "auto" left in it to one with none, by looking at the first rows."""

import random
from collections.abc import Callable, Collection
from itertools import pairwise

from msgspec.structs import replace

from clickodds.errors import InputError, SpecError, suggest
from clickodds.features.encoder import require_label
from clickodds.features.inference import Profile, kind_of_cell
from clickodds.features.records import Record
from clickodds.features.texts import TAG
from clickodds.features.times import CLOCKS, ISO, read_time
from clickodds.logs.streams import is_at_hand
from clickodds.pipeline.baselines import choose_baselines
from clickodds.pipeline.leaks import LEAK_ROWS, screen_leaks
from clickodds.pipeline.rates import choose_rates, with_fixed_rates
from clickodds.pipeline.reading import Reader
from clickodds.pipeline.sample import SAMPLE_ROWS, Sample
from clickodds.pipeline.slices import SLICE_ROWS, choose_slices
from clickodds.pipeline.unlisted import unlisted, with_unlisted
from clickodds.spec import Kind, Layout, Spec, Variant, find_column, literal_glob, read_spec, select_columns

Note = Callable[[str], None]

_DAY = 86_400
_LEFT_OUT = {
    "row id": "its values do not come back, so it would only fill the table",
    "query id": "it is the same for a few adjacent rows and never comes back, like a query's id",
    "nested": "it holds nested records or vectors, which need a column for each part",
    "duration": "it holds durations. Give them as numbers of seconds",
}


def resolve(spec: Spec, reader: Reader, note: Note) -> Spec:
    """`note` is told of each choice that the resolved spec does not explain by itself."""
    # A stream is not kept waiting for the leak check alone.
    at_hand = all(is_at_hand(visit.source) for visit in reader.visits)
    chooses = spec.infers or spec.automatic or _unformatted(spec) or unlisted(spec)
    if spec.resolved and not chooses:
        spec = settle_columns(spec)
        return screen_leaks(spec, Sample(reader, LEAK_ROWS, spec.label), (), note) if at_hand else spec
    sample = Sample(
        reader, SAMPLE_ROWS if chooses else LEAK_ROWS if at_hand else SLICE_ROWS, spec.label, spec.features
    )
    # Given its rates, VW text learns just what VW would.
    seeks_baselines = spec.baseline is None and (spec.automatic or (spec.infers and sample.tables))
    if sample.tables:
        require_label(spec, sample.tables[0])
        spec = with_unlisted(_read_header(spec, sample), sample, note)
        spec = screen_leaks(spec, sample, sample.header, note)
        asked = spec.features
        spec = _infer_time_formats(_infer_columns(spec, sample, note) if spec.infers else spec, sample)
        for name in [name for name, kind in spec.features.items() if kind == "time" and name not in asked]:
            spec = _unless_brief(spec, sample.profile(name), note)
    elif sample.source:
        spec = with_unlisted(_read_namespaces(spec, sample, note), sample, note)
    spec = settle_columns(spec) if sample.tables or spec.features else replace(spec, crosses=(), infer=False)
    if seeks_baselines and sample.source:
        spec = choose_baselines(spec, sample, note)
    if spec.slices is None:
        spec = replace(spec, slices=choose_slices(spec, sample))
    return read_spec(choose_rates(spec, sample, note))


def resolve_from_row(spec: Spec, row: Record) -> Spec:
    """As well as it can be done from one row: kinds by the type of each value, and fixed rates."""
    if spec.infers:
        taken = [*spec.roles.values(), *spec.features]
        names = [name for name in row if not find_column(name, taken) and not spec.ignores(name)]
        spec = replace(spec, features={name: kind_of_cell(row[name]) for name in names} | spec.features)
    return read_spec(with_fixed_rates(replace(settle_columns(spec), slices=spec.slices or ())))


def settle_columns(spec: Spec) -> Spec:
    """The spec once its columns are known: with no more guessing, and with its bags drawn."""
    spec = replace(spec, infer=None if spec.features else False)
    for name in spec.baseline or ():
        if name not in spec.features and not spec.ignores(name):
            raise SpecError(f"baseline.{name} is not a feature.{suggest(name, spec.features)}")
    if not (bags := spec.trials.bagging) or spec.variants:
        return spec
    draw, columns = random.Random(spec.seed), list(spec.kinds)
    left_out = min(round(len(columns) * (1 - spec.trials.bag_share)), len(columns) - 1)
    variants = {f"bag{bag + 1}": Variant(drop=tuple(draw.sample(columns, left_out))) for bag in range(bags)}
    return replace(spec, variants=variants)


def _read_header(spec: Spec, sample: Sample) -> Spec:
    """Check the names that the spec uses, and remember those that a file with no header was given."""
    header, first = dict.fromkeys(sample.header), sample.tables[0]
    name = sample.source
    needed = [*spec.roles.values(), *(column for column in spec.features if column not in spec.assume)]
    for column in needed:
        if not find_column(column, header) and (
            column in spec.roles.values() or not first.open_ended or sample.whole
        ):
            raise InputError(f"{name}: There is no column {column!r}.{suggest(column, header)}")
    label = find_column(spec.label or "", header)
    for column in spec.features:
        if find_column(column, header) == label:
            raise SpecError(f"The feature {column!r} is the label: the model would only read the answer.")
    spec = _spell_ignored(spec, header)
    if not spec.columns and sample.header == [f"c{place + 1}" for place in range(len(header))]:
        spec = replace(spec, columns=tuple(header))
    return spec


def _spell_ignored(spec: Spec, columns: Collection[str]) -> Spec:
    """Check that each ignored name means something, and give it the case that the log has."""
    for pattern in spec.ignore:
        select_columns(pattern, columns, "ignore")
    return replace(spec, ignore=tuple(find_column(pattern, columns) or pattern for pattern in spec.ignore))


def _read_namespaces(spec: Spec, sample: Sample, note: Note) -> Spec:
    for role in ("weight", "impressions", "base", "time"):
        if role in spec.roles:
            note(f"{role} = {spec.roles[role]!r} is not used: lines of this format have no such column.")
    names = sample.namespaces() if spec.infers else []
    if names and sample.whole:  # in a longer log, one may first come later
        spec = _spell_ignored(spec, names)
    spec = screen_leaks(spec, sample, names, note)
    inferred: dict[str, Kind] = {name: "list" for name in names if not spec.ignores(name)}
    late = spec.infers or None if spec.late_namespaces is None else spec.late_namespaces
    return replace(spec, features=inferred | spec.features, late_namespaces=late)


def _infer_columns(spec: Spec, sample: Sample, note: Note) -> Spec:
    given = {find_column(name, sample.header) or name: name for name in spec.features}
    roles = {find_column(name, sample.header): role for role, name in spec.roles.items()}
    first, in_first = sample.tables[0], dict.fromkeys(sample.tables[0].header)
    features: dict[str, Kind] = {}
    for name in sample.header:
        if name in given:
            features[given[name]] = spec.features[given[name]]
        elif spec.ignores(name) or name == TAG:
            continue
        elif roles.get(name) == "time":
            features[spec.time or name] = "time"
        elif not first.open_ended and not find_column(name, in_first):
            continue  # a later file has added it. It is named as unused, as it would be further on
        elif name not in roles:
            profile = sample.profile(name)
            guess = profile.guess()
            if guess == "formatted number":
                raise InputError(
                    f"{sample.source}: The numbers in {name!r} are formatted, as in {profile.oddest()!r}. Save them "
                    f"as plain numbers such as -1234.5, or say --set 'features.{name}=category' (or none)."
                )
            if guess == "row id" or guess == "query id" or guess == "nested" or guess == "duration":
                note(f"{name!r} is left out: {_LEFT_OUT[guess]}.")
                as_query = guess == "query id" and not spec.query
                spec = (
                    replace(spec, query=name)
                    if as_query
                    else replace(spec, ignore=(*spec.ignore, literal_glob(name)))
                )
                continue
            features[name] = guess
    profiles = {
        name: sample.profile(name) for name, kind in features.items() if kind == "time" and not spec.time
    }
    times = {name: _merit_as_time(profile) for name, profile in profiles.items() if _is_dated(profile)}
    time = spec.time or max(times, key=times.__getitem__, default=None)
    return replace(spec, features=features | spec.features, time=time)


def _is_dated(profile: Profile) -> bool:
    """Whether nearly every row has a day here, and not only an hour."""
    return profile.coverage > 0.99 and not set(profile.time_formats) <= set(CLOCKS)


def _merit_as_time(profile: Profile) -> tuple[bool, int]:
    """Of several columns of times, the log's own is the one that it is in the order of, and then the finest."""
    seconds = [read_time(text, profile.time_formats[0]) for text in profile.texts]
    steps_back = sum(later < earlier for earlier, later in pairwise(seconds))
    return steps_back < len(seconds) / 10, len(set(seconds))


def _unless_brief(spec: Spec, profile: Profile, note: Note) -> Spec:
    """A weekday that every row has takes a share of the intercept, which the next day's rows would then lack.

    On a simulated day of search ads, that doubled the clicks that were predicted for the day after.
    """
    name, form = profile.name, spec.format_of(profile.name)
    weekdays = {read_time(text, form) // _DAY % 7 for text in profile.texts}
    if weekdays >= set(range(7)) or form in CLOCKS or profile.coverage <= 0.99:
        return spec
    shorter = replace(
        spec,
        features={other: kind for other, kind in spec.features.items() if other != name},
        ignore=spec.ignore if name == spec.time else (*spec.ignore, literal_glob(name)),
    )
    try:
        Layout(shorter)
    except SpecError:  # a cross or a variant asks for it
        return spec
    note(
        f"{name!r} gives no features, since the first rows span less than a week and an hour or weekday that was "
        f"never learned would bias the scores. If the log goes on for longer, add --set features.{name}=time."
    )
    return shorter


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
    if doubt := profile.doubt_about_times():
        example = next(iter(profile.time_formats), "%Y-%m-%d %H:%M")
        raise SpecError(f"The {doubt}. Say which with --set '{key}=\"{example}\"' (or s, ms, us, ns, excel).")
    return next(iter(profile.time_formats), ISO)
