"""`search_attack`."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from jaxtyping import Float, PRNGKeyArray

from jaxbai import checks
from jaxbai.adversaries.coupling import Coupling
from jaxbai.adversaries.mixing import Mixing
from jaxbai.bandits.base import Bandit
from jaxbai.engine.game import Game, make_game
from jaxbai.errors import InputError
from jaxbai.estimation.forecast import warn_if_long
from jaxbai.estimation.progress import progress_bar
from jaxbai.estimation.result import Estimate, summarise
from jaxbai.estimation.runner import Job, host_stream, run_jobs
from jaxbai.learners.base import Learner
from jaxbai.limits import MAX_TRIALS
from jaxbai.search.describe import describe, phase_spend
from jaxbai.search.goals import payoffs
from jaxbai.search.searcher import Searcher, affordable


@dataclass(frozen=True, eq=False)
class FoundAttack:
    """An attack found, so `estimate.success` is an upper bound on the worst-case success.

    The three estimates share fresh trials that played no part in the search. `value` is the
    objective on those trials, and `curves` holds each training stage's payoff by step.
    """

    adversary: Mixing
    estimate: Estimate
    coupling: Estimate
    no_attack: Estimate
    objective: str
    value: float
    curves: dict[str, Float[np.ndarray, "restarts steps"]] = field(repr=False)
    _game: Game = field(repr=False)

    @cached_property
    def phase_spent(self) -> Float[np.ndarray, " phases"]:
        """The attack's mean spend in each phase."""
        return phase_spend(self._game)

    def describe(self) -> str:
        """When the attack spends, and on which arms."""
        return describe(self.adversary, self.phase_spent)


def search_attack(
    key: PRNGKeyArray,
    bandit: Bandit,
    learner: Learner,
    *,
    horizon: Any,
    budget: Any,
    objective: str | None = None,
    epsilon: float = 0.0,
    target: int | None = None,
    adaptive: bool = False,
    optimizer: Any = None,
    trials: int | None = None,
    engine: str = "auto",
    cost: str = "max",
    sees_pull: bool = False,
    progress: bool | None = None,
) -> FoundAttack:
    """Search the Mixing family for the attack that hurts `learner` most.

    Args:
        objective: "failure" (P[gap > epsilon]), "gap" (the mean gap) or "target" (making arm
            `target` win). By default "target" if there is one, and otherwise "failure".
        adaptive: also learn to react to the running totals.
        optimizer: any optax optimizer, in place of Adam.
        trials: for the reported estimates. By default 400,000, or fewer for a costly game.
    """
    objective = objective or ("failure" if target is None else "target")
    game = make_game(
        bandit,
        learner,
        Coupling(),
        horizon=horizon,
        budget=budget,
        engine=engine,
        cost=cost,
        sees_pull=sees_pull,
    )
    searcher = searcher_for(key, game, objective, epsilon, target, optimizer, adaptive)
    if trials is not None:
        trials = checks.whole("trials", trials, 1, MAX_TRIALS)
    warn_if_long([searcher.work(), (game, 3 * (trials or affordable(game, 400_000, 10_000)))])
    with progress_bar(2 + adaptive, progress, "stage") as bar:
        attack = best_attack(searcher, adaptive, bar.update)
        attacked, root = game.against(attack), searcher.fresh_stream()
        games = attacked, game, game.with_budget(0)
        trials = trials or affordable(attacked, 400_000, 10_000)
        tallies = dict(run_jobs([Job(each, root, 0, trials) for each in games]))
    found, coupling, none = (
        summarise(tallies[number], each, float(epsilon)) for number, each in enumerate(games)
    )
    value = float(found.arm_counts @ searcher.paid.astype(float) / trials)
    return FoundAttack(attack, found, coupling, none, objective, value, searcher.curves, attacked)


def searcher_for(
    key: PRNGKeyArray,
    game: Game,
    objective: str = "failure",
    epsilon: float = 0.0,
    target: int | None = None,
    optimizer: Any = None,
    adaptive: bool = False,
) -> Searcher:
    checks.refuse_tracing("A search", (key, game), "attack_value")
    if optimizer is not None and not hasattr(optimizer, "update"):
        raise InputError(f"optimizer is {optimizer!r:.80}; give one such as optax.adam(0.1).")
    if adaptive and not game.is_phased:
        raise InputError(
            f"An adaptive attack reads phase totals, but {type(game.learner).__name__} chooses "
            "pull by pull; search without."
        )
    paid = np.asarray(payoffs(game.bandit.means, objective, epsilon, target))
    target = None if target is None else int(target)
    searcher = Searcher(game, paid, target, host_stream(key), optimizer)
    if game.needs_counts:
        game.against(searcher.starts()[0])  # refuses now if the attacks searched need steps
    return searcher


def best_attack(searcher: Searcher, adaptive: bool, on_stage: Any = lambda: None) -> Mixing:
    attack = searcher.fixed_attacks()[0]
    on_stage()
    if adaptive and searcher.has_choice:
        attack = searcher.adaptive_attacks(attack)[0]
        on_stage()
    return attack
