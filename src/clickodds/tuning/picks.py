"""From the candidate that a search picked to a spec of its own."""

from itertools import compress

from msgspec.structs import replace

from clickodds.spec import Layout, Spec, Variant, literal_glob, read_spec, variant_alone
from clickodds.spec.layout import Members
from clickodds.tuning.findings import Contender
from clickodds.tuning.passes import Score


def members_of(layout: Layout) -> list[Members]:
    """By column number, the columns that each is made of."""
    return [(), *((name,) for name in layout.kinds), *layout.crosses]


def fixed_columns(spec: Spec) -> set[str]:
    """Those that must stay: the ones that are assumed, and the ones that the spec's variants are about."""
    layout = Layout(spec)
    differing = [not all(users) for users in zip(*layout.uses, strict=True)]
    return {*spec.assume, *(name for part in compress(members_of(layout), differing) for name in part)}


def spec_with(start: Spec, pool: Spec, pick: Variant) -> Spec:
    """`start`, changed only where `pick` differs from it. `pick` is a variant of `pool`."""
    alone = variant_alone(replace(pool, variants={"pick": pick}), "pick")
    before, after = Layout(start), Layout(alone)
    spec = replace(start, learner=alone.learner)
    if after.crosses != Layout(replace(start, variants={})).crosses or after.kinds != before.kinds:
        new = {name: format for name in after.kinds if (format := pool.time_formats.get(name))}
        spec = replace(
            spec,
            features=alone.features,
            infer=alone.infer,
            time_formats={name: format for name, format in new.items() if name != start.time},
            ignore=(*start.ignore, *(literal_glob(name) for name in before.kinds if name not in after.kinds)),
            crosses=tuple(tuple(map(literal_glob, cross)) for cross in after.crosses),
            cross_only=tuple(map(literal_glob, alone.cross_only)),
        )
    return read_spec(spec)


def contender(start: Spec, spec: Spec, score: Score) -> Contender:
    before, after = (Layout(replace(each, variants={})) for each in (start, spec))
    return Contender(
        spec.rates_of(Variant()),
        dropped=[name for name in before.kinds if name not in after.kinds],
        added=[name for name in after.kinds if name not in before.kinds],
        crosses=[cross for cross in after.crosses if cross not in before.crosses],
        logloss=score.logloss,
        auc=score.auc,
        nonzero=score.nonzero,
    )
