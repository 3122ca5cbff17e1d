"""What is wrong with a spec although each setting is valid alone."""

import re
from collections.abc import Iterator

from clickodds.errors import SpecError
from clickodds.spec.settings import CONTROL, ENSEMBLE, RATES, Rule, Spec, parse_size

MAX_VARIANTS = 1024
_SMALLEST_LIMIT = 65_536
_TIME_FORMAT = re.compile(r"iso|excel|[mun]?s|(?:[^%]*%([aAbBdfGHIjmMpSuUVwWyYzZ])(?!.*%\1))+[^%]*")


def check(spec: Spec) -> Spec:
    if problem := next(_problems(spec), None):
        raise SpecError(problem)
    return spec


def penalties_lacking(rule: Rule) -> list[str]:
    return [] if rule == "ftrl" else ["l1", "l2"] if rule in ("ogd", "ogd-global") else ["l2"]


def _problems(spec: Spec) -> Iterator[str]:
    memory, trials, rule = spec.memory, spec.trials, spec.learner.rule
    for column, value in spec.assume.items():
        if isinstance(value, dict):
            yield f"assume.{column} is a table. Give one value, or a list of them."
    for name in (CONTROL, ENSEMBLE):
        if name in spec.variants:
            yield f"The name {name!r} is taken: give that variant another."
    if len(spec.variants) > MAX_VARIANTS:
        yield f"{len(spec.variants):,} variants are more than the limit of {MAX_VARIANTS:,}."
    if spec.label in spec.features:
        yield f"The label {spec.label!r} cannot also be a feature: the model would only read the answer."
    for role, column in spec.roles.items():
        if role != "label" and column == spec.label:
            yield f"The label {column!r} cannot also be the {role}."
    if spec.label and (spec.calibration.by or "").casefold() == spec.label.casefold():
        yield f"The label {spec.label!r} cannot be calibration.by: the scores would only read the answer."
    for time_format in (spec.time_format, *spec.time_formats.values()):
        if time_format is not None and not _TIME_FORMAT.fullmatch(time_format):
            yield f'{time_format!r} is no time format. Give iso, s, ms, us, ns, excel or a pattern such as "%y%m%d%H".'
    if any(not 1 <= len(slicing) <= 2 for slicing in spec.slicings):
        yield "Each entry of slices is a column or a pair of columns."
    if memory.limit is not None and (parse_size(memory.limit) or 0) < _SMALLEST_LIMIT:
        yield f'memory.limit must be a size of 66kB or more, such as "2GB", not {memory.limit!r}.'

    for key, default in (("weights", "float"), ("rates", "gradients"), ("sharing", "exact")):
        if rule != "ftrl" and (value := getattr(memory, key)) != default:
            yield f'memory.{key} = "{value}" is built on the state of FTRL, not on that of "{rule}".'
    for settings in (spec.learner, *spec.variants.values()):
        for penalty in penalties_lacking(rule):
            if getattr(settings, penalty) not in (None, "auto", 0):
                yield f'The rule "{rule}" has no {penalty} penalty.'
    if memory.sharing == "single-value":
        if memory.weights != "float" or memory.rates != "gradients":
            yield "The single value structure has one coefficient for all variants: it takes no other codec."
        for name, variant in spec.variants.items():
            if any(getattr(variant, rate) is not None for rate in RATES):
                yield f"Variant {name!r} sets a rate or penalty, but single-value variants share those."

    if trials.bagging or any(variant.drop or variant.crosses for variant in spec.variants.values()):
        if trials.hash_bits:
            yield "trials.hash_bits folds columns together, so variants cannot differ in their columns."
        if trials.normalize:
            yield "trials.normalize scales a row by all its features, so variants cannot differ in those."
