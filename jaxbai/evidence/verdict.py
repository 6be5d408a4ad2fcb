"""`verdict`: how sure a real test is."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from jaxtyping import Bool, Float

from jaxbai.errors import InputError, unknown
from jaxbai.evidence import any_sampling, equal_chances
from jaxbai.evidence.pairs import Shown, checked_budget, log_risk
from jaxbai.inputs import checks
from jaxbai.inputs.limits import MAX_ARMS, MAX_BUDGET
from jaxbai.inputs.typed import one_line

ByArm = Float[np.ndarray, " arms"]
_MOST_PULLS = 10**15
_UNEQUAL_DEVIATIONS = 6.5  # Chance puts no arm so far from its share, even among the most arms.
_MOST_NAMED = 5


@dataclass(frozen=True, eq=False)
class Verdict:
    """What the results so far show, despite a budget of corruption.

    Attributes:
        leader: the arm that is ahead.
        settled: whether its win is proved at the confidence, despite the budget.
        contenders: the arms that may yet be the best, starting with the leader.
        low, high: each arm's interval. All of them hold together at the confidence, at all times.
        survives: the largest whole budget at which the win is settled, or None if not even at 0.
        overturned_by: the least whole budget with which another arm would lead, by lowering the
            leader or by raising a rival. It is None if no other arm has a pull.
        next_leader: the arm that would then lead, or None.
        pulls_to_settle: about how many pulls in all would settle it, if the means and each arm's
            share of the pulls stayed as they are. It is None if it is settled, if no number would
            do, and in a live experiment.
        means, pulls: what each arm showed on average, and how often it was pulled.
        labels: the arms' names, if they have any.
        budget, confidence, only, epsilon, equal_chances: as `verdict` took them.
    """

    leader: int
    settled: bool
    contenders: list[int]
    low: ByArm = field(repr=False)
    high: ByArm = field(repr=False)
    survives: int | None
    overturned_by: int | None
    next_leader: int | None
    means: ByArm = field(repr=False)
    pulls: ByArm = field(repr=False)
    labels: tuple[str, ...] | None = field(repr=False)
    budget: float
    confidence: float
    only: str | None
    epsilon: float
    equal_chances: bool
    pulls_to_settle: int | None = None

    def name(self, arm: int) -> str:
        """Give an arm's name, for printing.

        Args:
            arm: its number.

        Returns:
            Its label on one line, or else "arm" and its number.
        """
        return f"arm {arm}" if self.labels is None else one_line(self.labels[arm])

    def _counted(self, budget: float) -> str:
        unit = "fake click" if self.only == "up" else "corrupted reward"
        return f"{budget:,.12g} {unit}" + "s" * (budget != 1)

    def __str__(self) -> str:
        leader, level = self.name(self.leader), f"{100 * self.confidence:.10g}%"
        despite = f", even with {self._counted(self.budget)}" * bool(self.budget)
        if self.settled:
            claim = f"is within {self.epsilon:g} of the best" if self.epsilon else "is the winner"
            lines = [f"Settled: {leader} {claim}, at {level} confidence{despite}."]
        elif not self.pulls.any():
            return "Not settled: there are no results yet."
        else:
            rivals = [self.name(arm) for arm in self.contenders[1 : 1 + _MOST_NAMED]]
            more = len(self.contenders) - 1 - len(rivals)
            *firsts, last = rivals + [f"{more:,} more"] * (more > 0)
            listed = f"{', '.join(firsts)} or {last}" if firsts else last
            given = f", given {self._counted(self.budget)}" * bool(self.budget)
            doubt = f"{leader} leads, but {listed} may be better"
            lines = [f"Not settled at {level} confidence{given}: {doubt}."]
        if self.survives is not None and len(self.pulls) > 1:
            holds = "stays proved with" if self.settled else "would be proved with"
            lines.append(f"Its lead {holds} up to {self._counted(self.survives)}.")
        elif self.budget and not self.settled:
            lines.append("Its lead isn't yet proved even against luck alone.")
        if self.overturned_by and self.next_leader is not None:
            rival, cost = self.name(self.next_leader), self._counted(self.overturned_by)
            if self.pulls[self.next_leader] < self.pulls[self.leader]:
                lines.append(f"It would take {cost} on {rival} to put it in the lead.")
            else:
                lines.append(f"It would take {cost} on {leader} to explain its lead over {rival}.")
        if self.pulls_to_settle is not None:
            lines.append(
                "If the means and the split stay as they are, it settles at about "
                f"{self.pulls_to_settle:,} pulls in all."
            )
        return "\n".join(lines)


def verdict(
    pulls: Any,
    totals: Any,
    budget: Any = 0,
    confidence: float = 0.95,
    only: str | None = None,
    epsilon: float = 0,
    *,
    equal_chances: bool = False,
    labels: Sequence[str] | None = None,
) -> Verdict:
    """Say how sure a real test is, from its pulls and totals alone.

    However often you ask, the chance that it ever calls a wrong arm settled is at most
    1 - `confidence`. That holds for any rewards from 0 to 1 whose means stay the same, any rule for
    the pulls, and any adversary within the budget, even one that sees each pull.

    Args:
        pulls: each arm's number of pulls, as a list, or as a mapping or a Series from their names.
        totals: each arm's reward total, in the same form.
        budget: the most corruption to allow for, such as a number of fake clicks.
        confidence: the level, between 0 and 1.
        only: "up" if the adversary can only raise rewards, and "down" if it can only lower them.
        epsilon: an arm whose mean is within this of the best counts as a winner.
        equal_chances: use a sharper test. Every pull must have gone to an arm at random, with equal
            chances. The rates may then drift too.
        labels: the arms' names, for printing.

    Returns:
        The `leader`, whether its win is `settled`, and the budget that it `survives`.

    Raises:
        InputError: if a number is invalid, or `equal_chances` is given for pulls that aren't even.

    Example:
        >>> import jaxbai as jb
        >>> found = jb.verdict([20_000, 20_000], [1_100, 800], budget=50, only="up")
        >>> found.leader, found.settled, found.overturned_by
        (0, True, 301)
    """
    checks.refuse_tracing("verdict", (pulls, totals, budget, confidence), "Stopping")
    if hasattr(pulls, "keys") and hasattr(totals, "keys"):
        names = list(pulls.keys())
        if len(set(names)) < len(names) or set(names) != set(totals.keys()):
            raise InputError("pulls and totals name different arms, or one twice; give each once.")
        pulls, totals = ([given[name] for name in names] for given in (pulls, totals))
        labels = names if labels is None else labels
    arms = _checked(checks.floats("pulls", pulls), checks.floats("totals", totals))
    if labels is not None and len(labels) != len(arms.ones):
        raise InputError(f"labels has {len(labels):,} names; give one for each arm.")
    leader = int(np.where(arms.pulls > 0, arms.shares()[0], -1).argmax())
    if checks.flag("equal_chances", equal_chances) and not are_even(arms.pulls):
        raise InputError(
            f"The arms have from {arms.pulls.min():,.0f} to {arms.pulls.max():,.0f} pulls, which "
            "equal chances wouldn't give. Leave out equal_chances (--equal-chances) and, if the "
            "split should be even, find out why it isn't."
        )
    comparisons = Comparisons.with_leader(arms, leader, equal_chances, arms.pulls >= 0)
    found = judged(arms, leader, comparisons, labels, budget, confidence, only, epsilon)
    return found if found.settled else replace(found, pulls_to_settle=_pulls_to_settle(found, arms))


@dataclass(frozen=True)
class Comparisons:
    """For each arm, the results on which it is tested against one challenger.

    Attributes:
        challengers, own: the challenger's results, and the arm's.
        equal_chances: whether the two had equal chances of each of those pulls.
        remaining: the arms that may still be named.
    """

    challengers: Shown
    own: Shown
    equal_chances: bool
    remaining: Bool[np.ndarray, " arms"]

    @staticmethod
    def with_leader(arms: Shown, leader: int, *rest: Any) -> "Comparisons":
        return Comparisons(Shown(*(np.full_like(x, x[leader]) for x in arms)), arms, *rest)

    def log_evidence(self, arms: np.ndarray, *allowed_for: Any) -> ByArm:
        first, second = (Shown(*(x[arms] for x in each)) for each in (self.challengers, self.own))
        if not self.equal_chances:
            return any_sampling.log_evidence(first, second, *allowed_for)
        both, lead = (Shown(*map(combined, first, second)) for combined in (np.add, np.subtract))
        return equal_chances.log_evidence(both, lead, *allowed_for)


def judged(
    arms: Shown,
    leader: int,
    comparisons: Comparisons,
    labels: Sequence[str] | None,
    budget: Any,
    confidence: Any,
    only: str | None,
    epsilon: Any,
) -> Verdict:
    """The verdict on a `leader`, which has won once every other arm has lost its comparison."""
    budget, risk = checked_budget("budget", budget), log_risk(confidence)
    epsilon = float(checks.between("epsilon", epsilon, 0, 0.99))
    if only not in (None, "up", "down"):
        raise unknown("value of only", only, ("up", "down"))
    means, needed = arms.shares()[0], _evidence_needed(len(arms.ones), confidence)
    order = np.argsort(-means, kind="stable")
    rivals = order[(order != leader) & comparisons.remaining[order]]

    def unbeaten(among: np.ndarray, budget: float) -> np.ndarray:
        return among[comparisons.log_evidence(among, budget or None, only, epsilon) < needed]

    left = unbeaten(rivals, budget)
    low, high = any_sampling.mean_bounds(arms, budget, only, math.log(len(means)) - risk)
    overturned_by, next_leader = _least_to_overturn(arms, leader, rivals)
    return Verdict(
        leader=leader,
        settled=not len(left),
        contenders=[leader, *left.tolist()],
        low=low,
        high=high,
        survives=_most_survived(unbeaten, rivals),
        overturned_by=overturned_by,
        next_leader=next_leader,
        means=np.where(arms.pulls > 0, means, np.nan),
        pulls=arms.pulls.round(9),
        labels=None if labels is None else tuple(map(str, labels)),
        budget=budget,
        confidence=float(confidence),
        only=only,
        epsilon=epsilon,
        equal_chances=comparisons.equal_chances,
    )


def _evidence_needed(arms: int, confidence: float) -> float:
    """The log evidence that beats a rival. The rivals share the chance of an error."""
    return math.log(max(arms - 1, 1)) - log_risk(confidence)


def _pulls_to_settle(found: Verdict, arms: Shown) -> int | None:
    """By bisection on how many times the results are multiplied. It is rounded up to two digits."""
    needed = _evidence_needed(len(arms.ones), found.confidence)
    allowed_for = found.budget or None, found.only, found.epsilon

    def unbeaten(among: np.ndarray, growth: float) -> np.ndarray:
        grown = Shown(*(growth * each for each in arms))
        pairs = Comparisons.with_leader(grown, found.leader, found.equal_chances, None)
        return among[pairs.log_evidence(among, *allowed_for) < needed]

    rivals, low, high = np.array(found.contenders[1:]), 1.0, _MOST_PULLS / max(arms.pulls.sum(), 1)
    if len(unbeaten(rivals, high)):
        return None
    while high > 1.01 * low:
        left = unbeaten(rivals, middle := math.sqrt(low * high))
        low, high, rivals = (middle, high, left) if len(left) else (low, middle, rivals)
    unit = 10 ** max(0, int(math.log10(pulls := high * arms.pulls.sum())) - 1)
    return math.ceil(pulls / unit) * unit


def _most_survived(
    unbeaten: Callable[[np.ndarray, float], np.ndarray], rivals: np.ndarray
) -> int | None:
    if len(unbeaten(rivals, 0)):
        return None
    low, high = 0, MAX_BUDGET + 1
    while high - low > 1:
        middle = (low + high) // 2
        # An arm that is beaten despite one budget is beaten despite any smaller one.
        left = unbeaten(rivals, middle)
        low, high, rivals = (low, middle, left) if len(left) else (middle, high, rivals)
    return low


def _least_to_overturn(
    arms: Shown, leader: int, rivals: np.ndarray
) -> tuple[int, int] | tuple[None, None]:
    """The budget, and the rival. A unit of budget moves a mean most on the arm with fewer pulls."""
    rivals, means = rivals[arms.pulls[rivals] > 0], arms.shares()[0]
    if not len(rivals):
        return None, None
    to_tie = (means[leader] - means[rivals]) * arms.pulls[rivals].clip(max=arms.pulls[leader])
    budget = max(0, math.floor(to_tie.min() + 1e-12 * arms.pulls[leader]) + 1)
    return budget, int(rivals[to_tie.argmin()])


def _checked(pulls: np.ndarray, totals: np.ndarray) -> Shown:
    if pulls.ndim != 1 or pulls.shape != totals.shape or not 0 < len(pulls) <= MAX_ARMS:
        raise InputError(
            f"pulls has shape {pulls.shape} and totals {totals.shape}; give one number of each for "
            f"every arm, for up to {MAX_ARMS:,} arms."
        )
    pulls, totals = pulls.astype(float), totals.astype(float)
    is_valid = (pulls == pulls.round()) & (totals >= 0) & (totals <= pulls) & (pulls <= _MOST_PULLS)
    for arm in np.flatnonzero(~is_valid).tolist():
        raise InputError(
            f"Arm {arm} has a total of {totals[arm]:,.12g} from {pulls[arm]:,.12g} pulls; give "
            "whole pulls first, and then totals of rewards from 0 to 1."
        )
    return Shown(totals, pulls - totals)


def are_even(pulls: ByArm) -> bool:
    """Whether equal chances could have given these pulls."""
    return bool(abs(np.sqrt(pulls) - math.sqrt(pulls.mean())).max() * 2 <= _UNEQUAL_DEVIATIONS)
