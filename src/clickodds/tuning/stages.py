"""The steps of a search. Each takes the best candidate so far, and gives one that is at least as good."""

from collections.abc import Collection, Iterable, Sequence, Set
from itertools import accumulate, pairwise, product

from msgspec.structs import replace

from clickodds.evaluation import Change
from clickodds.pipeline.rates import l1_grid
from clickodds.spec import Variant, literal_glob, penalties_lacking
from clickodds.spec.layout import Members
from clickodds.tuning.findings import Cross, Size, Worth
from clickodds.tuning.judge import Judge
from clickodds.tuning.screening import promising_crosses

_MOVES = 6
_SETTLED = 0.01  # percent: a move that gains less is the last
_ALPHA_STEPS, _BETA_STEPS = (0.45, 0.7, 1, 1.4, 2.2), (0.25, 1, 4)
_L2 = (0.0, 1.0, 5.0, 25.0)
_ROUNDS, _SHORTLIST = 4, 14
_DOUBT = 0.1  # percent beyond the tolerance that is risked on a column that seems to do harm


def search_rates(judge: Judge, best: Variant) -> Variant:
    """Move a small grid of alpha and beta until its best is inside it."""
    steps = list(product(_ALPHA_STEPS, [1] if judge.spec.learner.rule == "ogd-global" else _BETA_STEPS))
    for _ in range(_MOVES):
        grid = [_scaled(judge, best, *step) for step in steps]
        centre, *scores = judge.scores([best, *grid])
        at = min(range(len(grid)), key=lambda at: scores[at].logloss)
        gain = -scores[at].against(centre).percent
        best = grid[at] if gain > 0 else best
        if gain < _SETTLED or (steps[at][0] in _ALPHA_STEPS[1:-1] and steps[at][1] == 1):
            break
    return best


def search_penalties(judge: Judge, best: Variant, tolerance: float) -> tuple[Variant, list[Size]]:
    """The sparsest model within `tolerance` percent of the lowest loss, and the whole curve."""
    rule = judge.spec.learner.rule
    grid, lacking = [best], penalties_lacking(rule)
    if "l1" not in lacking:
        usual = l1_grid(rule)
        penalties = [0.0, *usual[3:], *(_rounded(usual[-1] * factor) for factor in (2, 4, 10, 30))]
        # A weight that starts late has to move faster.
        grid += [replace(_scaled(judge, best, step, 1), l1=l1) for step in (1, 1.4, 2.2) for l1 in penalties]
    if "l2" not in lacking:
        scores = judge.scores(grid)
        lowest = grid[min(range(len(grid)), key=lambda at: scores[at].logloss)]
        grid += [replace(_scaled(judge, lowest, step, 1), l2=l2) for step in (1, 1.4, 2.2) for l2 in _L2]
    scored = dict(zip(grid, judge.scores(grid), strict=True))
    curve: list[Variant] = []
    for candidate in sorted(scored, key=lambda each: (scored[each].nonzero, scored[each].logloss)):
        if not curve or scored[candidate].logloss < scored[curve[-1]].logloss:
            curve.append(candidate)
    changes = {each: scored[each].against(scored[curve[-1]]) for each in curve}
    pick = next(each for each in curve if changes[each].percent <= tolerance)
    return pick, [
        Size(
            judge.spec.rates_of(each), scored[each].nonzero, scored[each].logloss, changes[each], each == pick
        )
        for each in curve
    ]


def search_crosses(
    judge: Judge, best: Variant, columns: Set[str], tolerance: float, threads: int
) -> tuple[Variant, list[Cross]]:
    """In rounds: screen every pair, try the likeliest alone, and add those that still help together."""

    def crossed(model: Variant, cross: Members) -> Variant:
        return replace(model, crosses=(*model.crosses, tuple(map(literal_glob, cross))))

    def helps(change: Change) -> bool:
        return change.high is not None and change.high < 0 and change.percent < -tolerance

    tried: dict[Members, Cross] = {}
    for _ in range(_ROUNDS):
        shortlist = promising_crosses(judge, best, columns, threads)[:_SHORTLIST]
        reference, *scores = judge.scores([best, *(crossed(best, cross) for cross in shortlist)])
        alone = {cross: score.against(reference) for cross, score in zip(shortlist, scores, strict=True)}
        tried |= {cross: Cross(cross, change, False) for cross, change in alone.items()}
        helpful = sorted((cross for cross in alone if helps(alone[cross])), key=lambda c: alone[c].percent)
        if not helpful:
            break
        for cross, change in zip(
            helpful, _steps(judge, accumulate(helpful, crossed, initial=best)), strict=True
        ):
            tried[cross] = Cross(cross, change, helps(change))
            best = crossed(best, cross) if helps(change) else best
    return best, sorted(tried.values(), key=lambda cross: (not cross.added, cross.change.percent))


def search_columns(
    judge: Judge,
    best: Variant,
    columns: Sequence[str],
    fixed: Collection[str],
    new: Collection[str],
    tolerance: float,
) -> tuple[Variant, list[Worth]]:
    """Drop columns that are shown to be worth next to nothing, and `new` ones that are not shown to help."""

    def without(model: Variant, column: str) -> Variant:
        return replace(model, drop=(*model.drop, literal_glob(column)))

    def may_go(column: str, change: Change) -> bool:
        if column in new:
            return change.low is None or change.low <= 0 or change.percent <= tolerance
        doubt = _DOUBT if change.percent < 0 else 0
        return column not in fixed and change.high is not None and change.high <= tolerance + doubt

    reference, *scores = judge.scores([best, *(without(best, column) for column in columns)])
    worth = {column: score.against(reference) for column, score in zip(columns, scores, strict=True)}
    weak = sorted(
        (name for name in columns if may_go(name, worth[name])), key=lambda name: worth[name].percent
    )
    # Either of two columns that say the same is worth nothing alone, so they go one after the other.
    dropped, lost = [], 0.0
    for column, change in zip(weak, _steps(judge, accumulate(weak, without, initial=best)), strict=True):
        cost = 0 if column in new else max(change.percent, 0)
        if may_go(column, change) and lost + cost <= tolerance:
            best, lost = without(best, column), lost + cost
            dropped.append(column)
    ranked = sorted(columns, key=lambda column: -worth[column].percent)
    return best, [Worth(column, worth[column], column in dropped) for column in ranked]


def _steps(judge: Judge, chain: Iterable[Variant]) -> list[Change]:
    """Each candidate against the one before it."""
    return [after.against(before) for before, after in pairwise(judge.scores(list(chain)))]


def _scaled(judge: Judge, model: Variant, alpha: float, beta: float) -> Variant:
    rates = judge.spec.rates_of(model)
    steps = {"alpha": alpha, "beta": beta}
    return replace(model, **{name: _rounded(rates[name] * step) for name, step in steps.items() if step != 1})


def _rounded(rate: float) -> float:
    return float(f"{min(max(rate, 1e-12), 1e6):.2g}")
