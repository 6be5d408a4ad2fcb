"""`design_learner`."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any

import numpy as np
from jaxtyping import PRNGKeyArray

from jaxbai.adversaries.base import Adversary
from jaxbai.adversaries.simple import NoAttack
from jaxbai.bandits.prior import Arms
from jaxbai.catalogue.names import name_of
from jaxbai.design.recipes import best_recipes, best_shrink_rate
from jaxbai.design.screening import BRIEF_EFFORT, Screening, overall
from jaxbai.design.settings import best_setting
from jaxbai.engine.simulation import make_game
from jaxbai.errors import InputError, unknown
from jaxbai.estimation.progress import Task, shown_task
from jaxbai.estimation.result import Estimate
from jaxbai.estimation.runner import meanwhile
from jaxbai.goals import Epsilon, goal_for, refuse_top
from jaxbai.guarantee.certificate import Certificate
from jaxbai.inputs import checks
from jaxbai.inputs.limits import MAX_DESIGN_CASES, MAX_TRIALS
from jaxbai.learners.base import Learner
from jaxbai.learners.in_blocks import SH
from jaxbai.learners.phased import Phased
from jaxbai.learners.pss import PSS
from jaxbai.search.effort import checked_effort
from jaxbai.search.searcher import Searcher
from jaxbai.search.worst_attack import FoundAttack, found_attack, searcher_for
from jaxbai.streams import Stream

_SEARCHES = 8  # about how many searches' work a design takes, for the forecast of its time
_FINALIST_BATCHES = 16  # of trials, on which a finalist's brief search is measured
_NEGLIGIBLE = 0.005  # a gain in success that isn't worth another finalist's search
_CLEAR_LEAD = 0.08  # A finalist that is so far ahead in the screening needs no search to win.
FAMILIES = "phased", "batched"


@dataclass(frozen=True, eq=False, repr=False)
class Assessment:
    """A learner under its own searched attacks.

    Attributes:
        learner: the learner.
        found: the result of a search for each bandit, and within it for each budget.
    """

    learner: Learner
    found: list[list[FoundAttack]]

    @property
    def name(self) -> str:
        """The learner as every command and spec takes it."""
        return name_of(self.learner)

    @property
    def value(self) -> float:
        """What a design maximises: the mean success over the budgets, on the worst bandit."""
        successes = [[each.estimate.success for each in row] for row in self.found]
        return float(overall(np.array(successes)))

    @property
    def worst(self) -> FoundAttack:
        """The search that left the least success."""
        every = (each for row in self.found for each in row)
        return min(every, key=lambda each: each.estimate.success)

    @property
    def attack(self) -> Adversary:
        """The attack that left the least success."""
        return self.worst.adversary

    @property
    def estimate(self) -> Estimate:
        """The success under that attack, on its bandit and with its budget."""
        return self.worst.estimate

    @property
    def certificate(self) -> Certificate | None:
        """The weakest guarantee of any bandit and budget, or None where one has none."""
        every = [each.certificate for row in self.found for each in row]
        known = [each for each in every if each is not None]
        return max(known, key=lambda each: each.log10_failure) if known == every else None

    @property
    def no_attack(self) -> Estimate:
        """The success with no attack, on the bandit where that is least."""
        return min((row[0].no_attack for row in self.found), key=lambda each: each.success)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name}, success {self.estimate.success:.4f})"


@dataclass(frozen=True, eq=False, repr=False)
class Design(Assessment):
    """The designed learner, under searches and on trials that played no part in choosing it.

    Attributes:
        learner: the learner.
        found: the result of a search for each bandit, and within it for each budget.
        baselines: the same for "PSS(2)", "SH" and the "best PSS(u)". One that needs a longer
            horizon is left out.
    """

    baselines: dict[str, Assessment] = field(default_factory=dict)


def design_learner(
    key: PRNGKeyArray,
    bandits: Arms | Sequence[Arms],
    *,
    horizon: Any,
    budget: Any,
    epsilon: Epsilon = 0.0,
    only: str | None = None,
    flips_only: bool = False,
    adaptive: bool = True,
    family: str | None = None,
    effort: float = 1.0,
    trials: int | None = None,
    engine: str = "auto",
    cost: str = "max",
    sees_pull: bool = False,
    top: int = 1,
    progress: bool | None = None,
) -> Design:
    """Find the learner to which its own worst attack leaves the most success.

    Of a `Phased` learner it chooses the number of phases, their survivors and shares, and `blocks`,
    `realised` and `cumulative`. Of a `Tempered` one it chooses every number but `batches`, of
    which there are 16, or 32 from an effort of 2. A better learner may exist,
    and so may a worse attack on this one.

    Args:
        key: a JAX key.
        bandits: one bandit or prior, or several. The learner is chosen for the worst of them.
        horizon, epsilon, engine, cost, sees_pull: the game, as for `estimate`.
        top: it must be 1, and is taken so that one game's options suit every function.
        budget: one budget or several. The learner is chosen for its mean success over them.
        family: "phased" keeps to learners with a guarantee, and "batched" to `Tempered`. By default
            it takes the better, or the phased one if they are within half a point.
        only, flips_only, adaptive, effort, trials: for the searches, as for `search_attack`.
        progress: show a progress bar. By default, only on a terminal.

    Returns:
        The `learner`, its `name`, its worst `attack` and the `estimate` under that, and the same
        for the `baselines`.

    Raises:
        InputError: if a game or an option is invalid, or anything is traced.

    Example:
        >>> import jax, jaxbai as jb
        >>> bandit, game = jb.Bernoulli([0.6, 0.4]), dict(horizon=200, budget=10)
        >>> jb.design_learner(jax.random.key(0), [bandit], **game).name
        'phased:blocks=true'
    """
    refuse_top(top, "A design")
    if family is not None and family not in FAMILIES:
        raise unknown("family", family, FAMILIES)
    effort = checked_effort(effort)
    bandits, budgets = _listed("bandits", bandits), _listed("budget", budget)
    if (count := len(bandits) * len(budgets)) > MAX_DESIGN_CASES:
        raise InputError(
            f"{len(bandits):,} bandits and {len(budgets):,} budgets make more than "
            f"{MAX_DESIGN_CASES} cases, each of which takes several searches; give fewer."
        )
    if trials is not None:
        trials = checks.whole("trials", trials, 1, MAX_TRIALS)

    def searcher(bandit: Arms, learner: Learner, budget: Any) -> Searcher:
        game = make_game(
            bandit,
            learner,
            NoAttack(),
            horizon=horizon,
            budget=budget,
            engine=engine,
            cost=cost,
            sees_pull=sees_pull,
            only=only,
            flips_only=flips_only,
        )
        return searcher_for(key, game, goal_for(bandit, epsilon), adaptive=adaptive, effort=effort)

    cases = [[searcher(bandit, Phased(), each) for each in budgets] for bandit in bandits]
    screening, horizon, first = Screening(cases), int(horizon), cases[0][0]
    if screening.arms == 1:
        raise InputError("A bandit has one arm, so every learner names it; give two arms or more.")

    # The finalists are compared on the same trials, and the rest are reported on others.
    to_choose, to_report = first.fresh_stream(), first.fresh_stream()

    def searches(learner: Learner, root: Stream) -> Iterator[tuple[Arms, Searcher]]:
        return ((x, replace(searcher(x, learner, y), root=root)) for x in bandits for y in budgets)

    def roughly(learner: Learner, task: Task) -> float:
        left = [
            _left_by_brief_search(each, task.part(1 / count))
            for _, each in searches(learner, to_choose)
        ]
        return float(overall(np.reshape(left, (len(bandits), -1))))

    def assess(learner: Learner, task: Task) -> Assessment:
        found = (
            found_attack(each, bandit, trials, task.part(1 / count))
            for bandit, each in searches(learner, to_report)
        )
        return Assessment(learner, [[*islice(found, len(budgets))] for _ in bandits])

    with shown_task(progress) as task, meanwhile() as begin:
        widest = max(bandits, key=lambda bandit: bandit.arms)
        if screening.least_horizon(PSS()) <= horizon:
            searcher(widest, PSS(), max(budgets)).warn_if_long(_SEARCHES * count, 0)
        weights = 3 * (family != "batched"), 3 * (family != "phased"), 1, 2, 3
        exploring, tuning, choosing, reporting, comparing = task.split(*weights)
        rng = np.random.default_rng(list(map(int, first.fresh_stream())))
        usual = {"PSS(2)": PSS(), "SH": SH(), "best PSS(u)": best_shrink_rate(screening, horizon)}
        fitting = {name: x for name, x in usual.items() if screening.least_horizon(x) <= horizon}
        distinct = dict.fromkeys(fitting.values())
        # The baselines' searches keep the cores busy while the host plans or compiles.
        assessed = {
            each: begin(assess, each, comparing.part(1 / len(distinct))) for each in distinct
        }
        finalists: list[tuple[Learner, float]] = []
        if family != "phased":
            finalists.append(best_setting(screening, horizon, rng, effort, tuning))
        if family != "batched":
            to_beat = max((left - _NEGLIGIBLE for _, left in finalists), default=0.0)
            finalists += best_recipes(screening, horizon, rng, effort, exploring, to_beat)
        learner = _best_under_search(finalists, lambda each: roughly(each, choosing.part(0.3)))
        choosing.advance()
        designed = assess(learner, reporting)
        baselines = {name: assessed[learner].result() for name, learner in fitting.items()}
    return Design(designed.learner, designed.found, baselines)


def _left_by_brief_search(searcher: Searcher, task: Task) -> float:
    brief = replace(searcher, effort=BRIEF_EFFORT * searcher.effort)
    best = brief.best_attacks(task)[0]
    return 1 - searcher.on(searcher.game).measure([best], _FINALIST_BATCHES, Task())[0][0]


def _best_under_search(
    finalists: list[tuple[Learner, float]], success_of: Callable[[Learner], float]
) -> Learner:
    """`finalists` come with the success that the screening left them."""

    def handicap(learner: Learner) -> float:
        """A guarantee is worth a little success."""
        return 0 if isinstance(learner, Phased) else _NEGLIGIBLE

    ranked = sorted(((x, left - handicap(x)) for x, left in finalists), key=lambda each: -each[1])
    if len(ranked) == 1 or ranked[0][1] > ranked[1][1] + _CLEAR_LEAD:
        return ranked[0][0]
    tried: list[tuple[Learner, float]] = []
    for learner, screened in ranked:
        # A search starts from the screening's attacks, so it seldom leaves more than they do.
        if all(screened > left + _NEGLIGIBLE for _, left in tried):
            tried.append((learner, success_of(learner) - handicap(learner)))
    return max(tried, key=lambda each: each[1])[0]


def _listed(name: str, given: Any) -> list[Any]:
    listed = list(given) if isinstance(given, list | tuple | range) or np.ndim(given) else [given]
    if not listed:
        raise InputError(f"{name} is empty; give at least one.")
    return listed
