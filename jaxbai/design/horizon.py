"""`required_horizon`: how many pulls a learner needs."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cache, cached_property, partial
from typing import Any

from jaxtyping import PRNGKeyArray

from jaxbai.adversaries.base import Adversary
from jaxbai.adversaries.simple import NoAttack
from jaxbai.bandits.prior import Arms
from jaxbai.design.guaranteed import LEAST_MEASURED_FAILURE, GuaranteedHorizon
from jaxbai.design.round_numbers import ROUGHLY, least_round, log_of
from jaxbai.engine.simulation import Simulation, make_game
from jaxbai.errors import InputError
from jaxbai.estimation.progress import Task, shown_task
from jaxbai.estimation.result import Estimate
from jaxbai.goals import Epsilon, goal_for
from jaxbai.guarantee.certificate import obstacle
from jaxbai.inputs import checks
from jaxbai.inputs.limits import MAX_BUDGET, MAX_HORIZON, MAX_TRIALS
from jaxbai.learners.base import Learner, policy_of
from jaxbai.search.effort import affordable, checked_effort
from jaxbai.search.family import Candidate
from jaxbai.search.searcher import Searcher
from jaxbai.search.worst_attack import searcher_for
from jaxbai.streams import Stream

_LONGEST_ON_STEPS = 1_000_000  # A search of a longer game on the steps engine would take days.
_TRIALS, _FAILURES = 100_000, 1_000  # The last bisection has this many of both, if it can.
_ROUGHER = 8  # The earlier bisections have this many times fewer.
# Without a guarantee it starts from this horizon. The starting attacks have these rounds.
_FIRST_GUESS, _STARTS_RACE = 1_000, ((1, 4), (8, 1))
_USUAL_SEARCHES = 3  # a plan's work, its bisections included
# It searches up to so often, at this effort, until the horizon grows by less than this factor.
_SEARCHES, _NEAR, _EFFORT = 3, 1.1, 0.25
_TIGHT = 0.98  # No search is needed if an attack calls for this share of the guaranteed horizon.


@dataclass(frozen=True, eq=False)
class Requirement:
    """How many pulls give a level of success. The truth lies between the two horizons.

    Each is rounded up to three digits. It is infinite if no horizon up to the limit is enough, and
    None if it can't be found for this game. `notes` then say why.

    Attributes:
        horizon: what the best attack found makes necessary, up to sampling error.
        certified_horizon: what `certify` proves to be enough against every adversary.
        success: the level.
        adversary: that attack.
        estimate: the success under it at `horizon`, or else at the longest horizon tried.
        notes: sentences about a horizon that is infinite or None.
    """

    horizon: float | None
    certified_horizon: float | None
    success: float
    adversary: Adversary | None = field(repr=False)
    estimate: Estimate | None = field(repr=False)
    notes: tuple[str, ...]


def required_horizon(
    key: PRNGKeyArray,
    bandit: Arms,
    learner: Learner,
    *,
    budget: Any = 0,
    cps: Any = None,
    success: float = 0.95,
    epsilon: Epsilon = 0.0,
    only: str | None = None,
    flips_only: bool = False,
    adaptive: bool = True,
    effort: float = 1.0,
    trials: int | None = None,
    engine: str = "auto",
    cost: str = "max",
    sees_pull: bool = False,
    top: int = 1,
    progress: bool | None = None,
) -> Requirement:
    """Find how many pulls keep a learner's success at a level, against a budget.

    Args:
        key: a JAX key.
        bandit: the arms, or a `Prior` of them.
        learner: any learner. Only one that `certify` covers gets a certified horizon.
        budget: the corruption budget, whatever the horizon.
        cps: in its place, the corruption per step, so that the budget grows with the horizon.
        success: the level, between 0 and 1.
        epsilon, engine, cost, sees_pull, top: the game, as for `estimate`.
        only, flips_only, adaptive, effort: as for `search_attack`. The first two confine the
            proof too.
        trials: for each horizon in the last bisection. By default, by the level and the cost.
        progress: show a progress bar. By default, only on a terminal.

    Returns:
        The `horizon` that the best attack found makes necessary, and a `certified_horizon` that
        is enough against every adversary.

    Raises:
        InputError: if the game or an option is invalid, or anything is traced.

    Example:
        >>> import jax, jaxbai as jb
        >>> players = jb.Bernoulli([0.03, 0.025]), jb.UP()
        >>> jb.required_horizon(jax.random.key(0), *players, budget=100).certified_horizon
        68100
    """
    rules = dict(engine=engine, cost=cost, sees_pull=sees_pull, only=only, flips_only=flips_only)
    planner = planner_for(
        key, bandit, learner, budget, cps, success, trials, epsilon, adaptive, effort, top, **rules
    )
    with shown_task(progress) as task:
        return planner.requirement(task)


def planner_for(
    key: PRNGKeyArray,
    bandit: Arms,
    learner: Learner,
    budget: Any,
    cps: Any,
    success: float,
    trials: int | None,
    epsilon: Epsilon,
    adaptive: bool,
    effort: float,
    top: int,
    **rules: Any,
) -> "Planner":
    """`rules` are the further options of `make_game`."""
    if not 0 < (level := checks.exact("success", success)) < 1:
        raise InputError(f"success is {float(level):g}; give a rate between 0 and 1, such as 0.95.")
    if cps is not None and checks.real("budget", budget):
        raise InputError("Both budget and cps are given; keep one.")
    rate = None if cps is None else checks.exact("cps", checks.between("cps", cps, 0, MAX_BUDGET))

    @cache
    def game_at(horizon: int) -> Simulation:
        spent = budget if rate is None else min(rate * horizon, MAX_BUDGET)
        return make_game(
            bandit, learner, NoAttack(), horizon=horizon, budget=spent, top=top, **rules
        )

    is_game = isinstance(learner, Learner) and isinstance(bandit, Arms)  # or `make_game` refuses
    shortest = policy_of(learner, bandit.arms, top=top).least_horizon(bandit.arms) if is_game else 1
    shortest_game = game_at(min(max(shortest, 1), MAX_HORIZON))
    searcher = searcher_for(
        key,
        shortest_game,
        goal_for(bandit, epsilon, top=shortest_game.top),
        adaptive=adaptive,
        effort=_EFFORT * checked_effort(effort),
        one_horizon=False,
    )
    trials = None if trials is None else checks.whole("trials", trials, 1, MAX_TRIALS)
    return Planner(game_at, searcher, level, trials, grows=rate is not None)


@dataclass
class Planner:
    """`searcher` is for the game at its shortest horizon. If it `grows`, the budget is a rate."""

    game_at: Callable[[int], Simulation]
    searcher: Searcher
    level: Fraction
    trials: int | None
    grows: bool
    forecast_for: int = 1  # how many such plans its warning of a long run stands for

    def requirement(self, task: Task) -> Requirement:
        certified, notes = self.certified, []
        horizon: float | None = None
        adversary = estimate = None
        if 1 - self.level < LEAST_MEASURED_FAILURE:
            notes.append("Failure at this level is too rare for trials, so no attack was searched.")
        else:
            best, horizon, estimate = self._searched(certified or math.inf, task)
            adversary = self.searcher.adversary(best)
        if horizon == math.inf and self._longest < MAX_HORIZON:
            horizon = None
            notes.append(f"It needs over {self._longest:,} pulls, too many for the steps engine.")
        elif horizon == math.inf:
            advice = "Allow a larger epsilon, since the best arms are too close for this budget."
            if self.grows:
                advice = "The budget grows too fast for these gaps; lower cps, or raise epsilon."
            notes.append(f"No horizon up to {MAX_HORIZON:,} is enough. {advice}")
        if certified is None:
            notes.append(f"There is no guarantee: {obstacle(self.searcher.game)}.")
        elif certified == math.inf and horizon != math.inf:
            notes.append(f"No horizon up to {MAX_HORIZON:,} can be guaranteed.")
        return Requirement(horizon, certified, float(self.level), adversary, estimate, tuple(notes))

    @cached_property
    def certified(self) -> float | None:
        if obstacle(self.searcher.game):
            return None
        return GuaranteedHorizon(
            self.game_at, self.searcher.aim.goal, self.level, int(self.searcher.game.horizon)
        ).least(_FIRST_GUESS)

    def _searched(self, certified: float, task: Task) -> tuple[Candidate, float, Estimate]:
        """Search near the horizon that the starting attacks call for, and then bisect afresh."""
        opening, searching, closing = task.split(3, 6, 2)
        longest, searcher = int(min(certified, self._longest)), self.searcher
        guess = certified if certified < math.inf else _FIRST_GUESS
        best = searcher.starts()[0]
        if (horizon := self._rough_need(best, guess, longest)) < math.inf:
            searcher = searcher.on(self.game_at(int(horizon)))
            if searcher.has_choice:
                searcher.warn_if_long(_USUAL_SEARCHES * self.forecast_for, 0)
                best, horizon = self._costliest_start(searcher, best, horizon, longest)
        opening.advance()
        for _ in range(_SEARCHES if horizon < math.inf or longest == certified else 0):
            if _TIGHT * certified <= horizon < math.inf:
                break
            searched = min(horizon, longest)
            searcher = searcher.on(self.game_at(int(searched)))
            best = searcher.best_attacks(searching.part(1 / _SEARCHES), [best])[0]
            horizon = self._rough_need(best, searched, longest)
            # An attack that was made for a much shorter game may not be the worst in this one.
            if min(horizon, longest) <= _NEAR * searched:
                break
        searching.advance()
        at = partial(self._estimate, best, self.searcher.fresh_stream(), 1)
        needed = self._least(at, horizon, longest)
        closing.advance()
        # Trials can miss the level at the certified horizon only by sampling error.
        needed = certified if needed == math.inf and longest == certified else needed
        return best, needed, at(int(min(needed, longest)), in_full=True)

    def _costliest_start(
        self, searcher: Searcher, best: Candidate, horizon: float, longest: int
    ) -> tuple[Candidate, float]:
        """The starting attack that makes the longest horizon necessary, and that horizon."""
        starts = searcher.starts()
        while horizon < math.inf:
            at_horizon = searcher.on(self.game_at(int(horizon)))
            leader = at_horizon.race([best, *starts], _STARTS_RACE, Task())[0]
            needed = horizon if leader is best else self._rough_need(leader, horizon, longest)
            if needed <= horizon:
                break
            best, horizon = leader, needed
        return best, horizon

    def _rough_need(self, candidate: Candidate, guess: float, longest: int) -> float:
        at = partial(self._estimate, candidate, self.searcher.fresh_stream(), _ROUGHER)
        return self._least(at, guess, longest, ROUGHLY)

    def _estimate(
        self, candidate: Candidate, root: Stream, fewer: int, horizon: int, in_full: bool = False
    ) -> Estimate:
        game = replace(self.searcher, game=self.game_at(horizon)).attacked(candidate)
        wanted = math.ceil(_FAILURES / (1 - self.level))
        trials = self.trials or affordable(game, max(_TRIALS, wanted), wanted // 8)
        trials = max(trials // fewer, min(trials, wanted // 40))
        if in_full:
            return self.searcher.estimate(game, trials, root)
        return self.searcher.rough_estimate(game, trials, root, float(self.level))

    @cached_property
    def _longest(self) -> int:
        game = self.searcher.attacked(self.searcher.starts()[0])
        return MAX_HORIZON if game.engine == "counts" else _LONGEST_ON_STEPS

    def _least(
        self, at: Callable[[int], Estimate], guess: float, longest: int, resolution: float = 0
    ) -> float:
        def log_failure(horizon: int) -> float:
            return log_of(1 - at(horizon).success)

        ends = int(self.searcher.game.horizon), longest
        return least_round(log_failure, log_of(float(1 - self.level)), guess, *ends, resolution)
