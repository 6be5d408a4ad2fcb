"""`search_attack`."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from jaxtyping import Float, PRNGKeyArray

from jaxbai.adversaries.coupling import Coupling
from jaxbai.adversaries.mixing import Mixing, check_direction
from jaxbai.bandits.base import Bandit
from jaxbai.bandits.tolerance import Epsilon, checked_epsilon
from jaxbai.engine.game import Game, make_game
from jaxbai.engine.rules import Rules
from jaxbai.errors import InputError
from jaxbai.estimation.forecast import warn_if_long
from jaxbai.estimation.progress import Task, shown_task
from jaxbai.estimation.result import Estimate, summarise
from jaxbai.estimation.runner import Job, host_stream, run_jobs
from jaxbai.inputs import checks
from jaxbai.inputs.limits import MAX_TRIALS
from jaxbai.learners.base import Learner
from jaxbai.search.effort import affordable
from jaxbai.search.family import Candidate
from jaxbai.search.found import Found
from jaxbai.search.goals import payoff_by_arm
from jaxbai.search.searcher import Searcher

_TRIALS = 400_000, 10_000  # for the result: by default, and at least if a game is costly
_ADAPTIVE_COST = 3  # about how many times as long its training takes as the rest of a search


@dataclass(frozen=True, eq=False, repr=False)
class FoundAttack(Found):
    """What `search_attack` found. A stronger attack may exist, and leave the learner less.

    The three estimates share fresh trials that played no part in the search.

    Attributes:
        adversary: the attack.
        estimate: the success that it leaves.
        coupling: the success under the paper's attack.
        no_attack: the success with no attack.
        objective: what was maximised: "failure", "gap" or "target".
        value: that objective, on the fresh trials.
        curves: for each stage of training, each restart's objective by step.
        bandit: the arms that were searched, with their labels.
    """

    adversary: Mixing
    estimate: Estimate
    coupling: Estimate
    no_attack: Estimate
    objective: str
    value: float
    curves: dict[str, Float[np.ndarray, "restarts steps"]]

    def __repr__(self) -> str:
        left, usual = self.estimate.success, self.no_attack.success
        return f"FoundAttack(success {left:.4f}, down from {usual:.4f} with no attack)"


def search_attack(
    key: PRNGKeyArray,
    bandit: Bandit,
    learner: Learner,
    *,
    horizon: Any,
    budget: Any,
    objective: str | None = None,
    epsilon: Epsilon = 0.0,
    target: int | None = None,
    only: str | None = None,
    adaptive: bool = False,
    optimizer: Any = None,
    trials: int | None = None,
    engine: str = "auto",
    cost: str = "max",
    sees_pull: bool = False,
    progress: bool | None = None,
) -> FoundAttack:
    """Search for the `Mixing` attack that hurts `learner` most.

    Args:
        key: a JAX key.
        bandit: the arms.
        learner: any learner.
        horizon, budget, epsilon, engine, cost, sees_pull: the game, as for `estimate`.
        objective: "failure" (P[gap > epsilon]), "gap" (the mean gap) or "target" (making arm
            `target` win). By default "target" if there is one, and otherwise "failure".
        target: the arm that the attack should make win, counting from 0.
        only: "up" lets the attack only turn 0s into 1s, and "down" only 1s into 0s.
        adaptive: also learn to react to the learner's scores and the order of its blocks.
        optimizer: any optax optimizer, in place of Adam.
        trials: for the reported estimates. By default 400,000, or fewer for a costly game.
        progress: show a progress bar. By default, only on a terminal.

    Returns:
        The attack, with estimates under it, under the paper's attack and under none.

    Raises:
        InputError: if the game or an option is invalid, or anything is traced.

    Example:
        >>> import jax, jaxbai as jb
        >>> players = jb.Bernoulli([0.6, 0.4]), jb.PSS()
        >>> found = jb.search_attack(jax.random.key(0), *players, horizon=200, budget=10)
        >>> round(found.estimate.success, 1), round(found.no_attack.success, 1)
        (0.8, 1.0)
    """
    objective = objective or ("failure" if target is None else "target")
    rules = Rules(engine, cost, sees_pull)
    game = make_game(bandit, learner, Coupling(), horizon=horizon, budget=budget, rules=rules)
    searcher = searcher_for(key, game, objective, epsilon, target, optimizer, adaptive, only)
    if trials is not None:
        trials = checks.whole("trials", trials, 1, MAX_TRIALS)
    with shown_task(progress) as task:
        warn_if_long([searcher.work(), (game, 3 * (trials or affordable(game, *_TRIALS)))])
        return found_attack(searcher, bandit, objective, adaptive, trials, task)


def found_attack(
    searcher: Searcher,
    bandit: Bandit,
    objective: str,
    adaptive: bool,
    trials: int | None,
    task: Task,
) -> FoundAttack:
    """Search, and then measure the best attack, the paper's and none on fresh trials."""
    searching, measuring = task.split(4 * (1 + _ADAPTIVE_COST * adaptive), 1)
    family, attack = best_attack(searcher, adaptive, searching)
    attacked, coupled = searcher.game.against(attack), searcher.game.against(Coupling())
    games, root = (attacked, coupled, coupled.with_budget(0)), searcher.fresh_stream()
    count = trials or affordable(attacked, *_TRIALS)
    jobs = [Job(each, root, 0, count, searcher.epsilon) for each in games]
    tallies = dict(run_jobs(jobs, on_trials=lambda done: measuring.advance(done / count / 3)))
    found, coupling, none = (
        summarise(tallies[number], each, searcher.epsilon) for number, each in enumerate(games)
    )
    value = float(found.arm_counts @ searcher.payoffs.astype(float) / count)
    results = attack, found, coupling, none, objective, value, searcher.curves
    return FoundAttack(*results, bandit=bandit, _game=attacked, _family=family, _searcher=searcher)


def searcher_for(
    key: PRNGKeyArray,
    game: Game,
    objective: str = "failure",
    epsilon: Epsilon = 0.0,
    target: int | None = None,
    optimizer: Any = None,
    adaptive: bool = False,
    only: str | None = None,
) -> Searcher:
    checks.refuse_tracing("A search", (key, game), "attack_value")
    if optimizer is not None and not hasattr(optimizer, "update"):
        raise InputError(f"optimizer is {optimizer!r:.80}; give one such as optax.adam(0.1).")
    check_direction(only)
    if adaptive and not game.learner.in_batches:
        raise InputError(
            f"An adaptive attack reads the scores of a phase, but {type(game.learner).__name__} "
            "chooses pull by pull; search without."
        )
    gap = checked_epsilon(epsilon, game.bandit.means)
    payoffs = np.asarray(payoff_by_arm(game.bandit.means, objective, gap, target))
    target = None if target is None else int(target)
    searcher = Searcher(game, payoffs, target, host_stream(key), optimizer, only, gap)
    if game.rules.needs_counts:
        game.against(searcher.starts()[0].attack)  # refuses now if these attacks need steps
    return searcher


def best_attack(searcher: Searcher, adaptive: bool, task: Task) -> Candidate:
    fixed_task, adaptive_task = task.split(1, _ADAPTIVE_COST * adaptive)
    best = searcher.fixed_attacks(fixed_task)[0]
    if adaptive and searcher.has_choice:
        best = searcher.adaptive_attacks(best, adaptive_task)[0]
    task.advance()
    return best
