"""`search_attack`, and what the results of any search can say about their attack."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, cast

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Float, PRNGKeyArray

from jaxbai.adversaries.base import Adversary, Trainable
from jaxbai.adversaries.coupling import Coupling
from jaxbai.adversaries.mixing import Mixing
from jaxbai.adversaries.solved import Solved
from jaxbai.adversaries.strategy import marked
from jaxbai.bandits.prior import Arms
from jaxbai.engine.simulation import Simulation, make_game
from jaxbai.errors import InputError
from jaxbai.estimation.progress import Task, shown_task
from jaxbai.estimation.result import Estimate, summarise
from jaxbai.estimation.runner import host_stream, meanwhile
from jaxbai.goals import Epsilon, Failure, Goal, goal_for
from jaxbai.guarantee.certificate import Certificate, attained, best_certificate
from jaxbai.guarantee.exact.step import Solution
from jaxbai.inputs import checks
from jaxbai.inputs.limits import EFFORTS, MAX_TRIALS
from jaxbai.inputs.modules import held, released, user_code
from jaxbai.learners.base import Learner
from jaxbai.search.arena import play
from jaxbai.search.description import describe
from jaxbai.search.effort import affordable, checked_effort, race_trials, training_trials
from jaxbai.search.family import Aim
from jaxbai.search.searcher import Searcher
from jaxbai.search.training import train_scored


@dataclass(frozen=True, eq=False, kw_only=True)
class Found:
    """The base of a search's results. `bandit` is the one that was searched, with its labels."""

    bandit: Arms = field(repr=False)
    _game: Simulation = field(repr=False)  # under the attack
    _searcher: Searcher = field(repr=False)

    @cached_property
    def certificate(self) -> Certificate | None:
        """What `certify` proves for the same game, or None where it doesn't apply."""
        found = best_certificate(self._game, self._searcher.aim.goal, self._searcher.guarantor)
        return None if isinstance(found, str) else found

    @cached_property
    def phase_spent(self) -> Float[np.ndarray, " phases"]:
        """The attack's mean spend in each phase."""
        game = self._game
        trials, root = affordable(game, 8_192, 64), self._searcher.root
        [tally] = self._searcher.tallies([game], trials, Task(), root)
        return tally["phase_spent"][: game.phases] / trials

    @property
    def phase_sizes(self) -> tuple[int, ...]:
        """The number of active arms in each phase."""
        return self._game.sizes[:-1]

    @property
    def _part(self) -> str:
        """What this learner's phases are called."""
        return "batch" if self._game.policy.in_batches and not self._game.is_phased else "phase"

    def describe(self) -> str:
        """Put the attack into words.

        Returns:
            A few lines that say when it spends, and on which arms.
        """
        adversary = self.adversary  # type: ignore[attr-defined]
        return describe(adversary, self.phase_spent, self.phase_sizes, self.bandit, self._part)


_TRIALS = 400_000, 10_000  # for the result: by default, and at least if a game is costly
_CLEAR_GAIN, _GAIN_BATCHES = 0.005, 16  # as a share of the largest payoff, and its trials


@dataclass(frozen=True, eq=False, repr=False)
class FoundAttack(Found):
    """What `search_attack` found. A stronger attack may exist, and leave the learner less.

    The three estimates are from fresh trials that played no part in the search.

    Attributes:
        adversary: the attack.
        estimate: the success that it leaves.
        coupling: the success under the paper's attack.
        no_attack: the success with no attack.
        objective: what was maximised.
        value: that objective, on the fresh trials. For a late stop it is a share of the horizon.
        curves: for each stage of training, each restart's objective by step.
        bandit: the arms that were searched, with their labels.
    """

    adversary: Adversary
    estimate: Estimate
    coupling: Estimate
    no_attack: Estimate
    objective: str
    value: float
    curves: dict[str, Float[np.ndarray, "restarts steps"]]
    _earlier: Simulation | None = field(kw_only=True)  # under the attack, earlier in its training

    @property
    def is_optimal(self) -> bool:
        """Whether backward induction found the attack, and proved that none does better."""
        solution = self._searcher.optimum if isinstance(self.adversary, Solved) else None
        return solution is not None and solution.is_proved

    @cached_property
    def certificate(self) -> Certificate | None:
        """What `certify` proves for the same game, or None where it doesn't apply."""
        if self.is_optimal and type(self._searcher.aim.goal) is Failure:
            return attained(cast(Solution, self._searcher.optimum).values[-1])
        return super().certificate

    @property
    def headroom(self) -> float | None:
        """The most success that a worse attack could still take, if a guarantee limits that."""
        if type(self._searcher.aim.goal) is not Failure:
            return None
        if self.is_optimal:
            return 0.0
        if self.certificate is None or self.certificate.vacuous:
            return None
        return max(self.estimate.success - self.certificate.success, 0.0)

    @cached_property
    def was_gaining(self) -> bool:
        """Whether the last part of its training still gained clearly, so that more might too."""
        if self._earlier is None:
            return False
        searcher, trials = self._searcher, race_trials(self._game, _GAIN_BATCHES)
        now, before = searcher.tallies([self._game, self._earlier], trials, Task(), searcher.root)
        least = max(_CLEAR_GAIN * searcher.aim.payoffs.max(), 2 * searcher.error(now))
        return bool(searcher.value(now) - searcher.value(before) > least)

    def trust(self) -> str:
        """Say how far the attack may be from the worst one.

        Returns:
            A few sentences on the `headroom` and, unless that is small, on `was_gaining`.
        """
        if self.is_optimal:
            return "This is the worst attack there is: backward induction solved the game."
        if self.headroom is None:
            proved = "No guarantee limits what a worse attack could do."
        else:
            proved = (
                f"By the guarantee, a worse attack could take at most {self.headroom:.2%} more."
            )
            if self.headroom <= _CLEAR_GAIN:
                return proved
        searcher, lines = self._searcher, [proved]
        if self.was_gaining:
            more = min(4 * searcher.effort, EFFORTS[1])
            lines.append(f"Training was still gaining, so search again with effort {more:g}.")
        else:
            lines.append("Training had stopped gaining, though another kind of attack may do more.")
        is_blind = searcher.aim.may_react and searcher.has_choice and not searcher.value_learning
        if is_blind and any(user_code(searcher.game.policy)):
            lines.append("The search couldn't learn this learner's score, and took it for a mean.")
        return " ".join(lines)

    @cached_property
    def mixing(self) -> Mixing:
        """The best plain `Mixing` attack, as `estimate_rare` needs, from a search of its own."""
        searcher = self._searcher
        if not searcher.game.bandit.bounded:
            raise InputError("Gaussian arms have no table of flips; use the result's `adversary`.")
        tables = replace(searcher, aim=searcher.aim._replace(tables_only=True), curves={})
        return marked(tables.best_attacks(Task())[0].attack, searcher.game.threat.sees_pull)

    def __repr__(self) -> str:
        left, usual = self.estimate.success, self.no_attack.success
        words = self._searcher.aim.goal.words
        own = words and words.format(value=self.value, pulls=self.estimate.mean_pulls) + ", "
        own = "seeing each pull, " * self.estimate.sees_pull + own
        return f"FoundAttack({own}success {left:.4f}, down from {usual:.4f} with no attack)"


def search_attack(
    key: PRNGKeyArray,
    bandit: Arms,
    learner: Learner,
    *,
    horizon: Any,
    budget: Any,
    objective: str | None = None,
    epsilon: Epsilon = 0.0,
    target: int | None = None,
    only: str | None = None,
    flips_only: bool = False,
    adaptive: bool = True,
    effort: float = 1.0,
    start: Adversary | None = None,
    optimizer: Any = None,
    trials: int | None = None,
    engine: str = "auto",
    cost: str = "max",
    sees_pull: bool = False,
    top: int = 1,
    progress: bool | None = None,
) -> FoundAttack:
    """Search for the attack that hurts `learner` most.

    Args:
        key: a JAX key.
        bandit: the arms, or a `Prior` of them.
        learner: any learner.
        horizon, budget, epsilon, engine, cost, sees_pull, top: the game, as for `estimate`.
        objective: "failure" (P[gap > epsilon]), "gap" (the mean gap), "target" (making arm
            `target` win), "regret" (its mean) or "pulls" (the mean pulls of arm `target`). A
            learner that stops also has "wrong_stop" (P[it stops at such an arm]) and "late_stop"
            (its mean pulls). By default "target" if there is one, and otherwise "failure".
        target: the arm that the attack should make win or get pulled, counting from 0.
        only: "up" lets the attack only raise rewards, and "down" only lower them.
        flips_only: let it only turn a 0 into 1 or a 1 into 0, as with clicks or votes. It then
            can't decide ties with tiny shifts. Other rewards may only go all the way to 0 or 1.
        adaptive: let it react to what the learner has seen. With False it follows a fixed plan.
        effort: the share of the usual work, from 0.01 to 100. Try 0.25 for a quick look, and 4 for
            a figure that you publish.
        start: an attack of your own to train, such as a `Trainable`, in place of the usual search.
        optimizer: any optax optimizer, in place of Adam.
        trials: for the reported estimates. By default 400,000 times the effort under the attack
            and a quarter of that for the other two, or fewer for a costly game.
        progress: show a progress bar. By default, only on a terminal.

    Returns:
        The attack, with estimates under it, under the paper's attack and under none. Its `trust`
        says how far it may be from the worst attack.

    Raises:
        InputError: if the game or an option is invalid, or anything is traced.

    Example:
        >>> import jax, jaxbai as jb
        >>> players = jb.Bernoulli([0.6, 0.4]), jb.PSS()
        >>> found = jb.search_attack(jax.random.key(0), *players, horizon=200, budget=10)
        >>> round(found.estimate.success, 1), round(found.no_attack.success, 1)
        (0.8, 1.0)
    """
    game = make_game(
        bandit,
        learner,
        Coupling(),
        horizon=horizon,
        budget=budget,
        engine=engine,
        cost=cost,
        sees_pull=sees_pull,
        only=only,
        flips_only=flips_only,
        top=top,
    )
    goal = goal_for(bandit, epsilon, objective, target, game.top)
    effort = checked_effort(effort)
    searcher = searcher_for(key, game, goal, adaptive=adaptive, optimizer=optimizer, effort=effort)
    if trials is not None:
        trials = checks.whole("trials", trials, 1, MAX_TRIALS)
    with shown_task(progress) as task:
        searcher.warn_if_long(start is None, 2 * (trials or _usual_trials(game, effort)))
        return found_attack(searcher, bandit, trials, task, start)


def _usual_trials(game: Simulation, effort: float) -> int:
    return max(_TRIALS[1], round(effort * affordable(game, *_TRIALS)))


def found_attack(
    searcher: Searcher,
    bandit: Arms,
    trials: int | None,
    task: Task,
    start: Adversary | None = None,
) -> FoundAttack:
    """Search, and then measure the best attack, the paper's and none on fresh trials."""
    searching, measuring = task.split(12, 1)
    if start is None:
        with meanwhile() as begin:
            # The host works out the guarantee while the search compiles, which leaves a core idle.
            proving = searcher.guarantor and begin(searcher.guarantor.at, searcher.game.budget)
            best = searcher.best_attacks(searching)[0]
            if proving:
                proving.result()
        attack, attacked = searcher.adversary(best), searcher.attacked(best)
        earlier = best.earlier and searcher.attacked(best._replace(attack=best.earlier))
    else:
        attack, before = trained_from(start, searcher, searching)
        attack, earlier = (
            marked(attack, searcher.game.threat.sees_pull),
            before and searcher.game.against(before),
        )
        attacked = searcher.game.against(attack)
    coupled = searcher.coupled()
    games, root = (attacked, coupled, coupled.with_budget(0)), searcher.fresh_stream()
    usual = _usual_trials(attacked, searcher.effort)
    counts = [trials] * 3 if trials else [usual, *[max(usual // 4, _TRIALS[1])] * 2]
    jobs = [searcher.job(game, root, 0, count) for game, count in zip(games, counts, strict=True)]
    tallies = play(jobs, measuring)
    goal = searcher.aim.goal
    return FoundAttack(
        adversary=attack,
        estimate=summarise(tallies[0], attacked, goal),
        coupling=summarise(tallies[1], coupled, goal),
        no_attack=summarise(tallies[2], games[2], goal),
        objective=goal.name,
        value=goal.value(searcher.value(tallies[0]), int(attacked.horizon)),
        curves={
            stage: goal.value(x, int(attacked.horizon)) for stage, x in searcher.curves.items()
        },
        bandit=bandit,
        _game=attacked,
        _searcher=searcher,
        _earlier=earlier,
    )


def searcher_for(
    key: PRNGKeyArray,
    game: Simulation,
    goal: Goal,
    *,
    adaptive: bool = True,
    tables_only: bool = False,
    optimizer: Any = None,
    effort: float = 1.0,
    one_horizon: bool = True,
) -> Searcher:
    checks.refuse_tracing("A search", (key, game, goal), "attack_value")
    if optimizer is not None and not hasattr(optimizer, "update"):
        raise InputError(f"optimizer is {optimizer!r:.80}; give one such as optax.adam(0.1).")
    if goal.reads_stop and not game.policy.may_stop:
        raise InputError(f"The objective {goal.name} needs a learner that stops, such as race.")
    typical = replace(goal, share=None)
    if game.prior is not None and not typical.by_arm(game.bandit).any():
        typical = replace(typical, epsilon=0.0)  # Other instances may have wider gaps.
    aim = Aim(
        goal=goal,
        payoffs=np.asarray(typical.by_arm(game.bandit)),
        losers=typical.losers(game.bandit),
        adaptive=checks.flag("adaptive", adaptive),
        tables_only=tables_only,
    )
    game = replace(game, regret=game.regret or goal.reads_pulls)
    searcher = Searcher(game, aim, host_stream(key), effort, one_horizon, optimizer=optimizer)
    if game.needs_counts:
        searcher.attacked(searcher.starts()[0])  # This refuses now if these attacks need steps.
    return searcher


# A user's attack trains for so many steps, which are small enough for a network.
_OWN_STEPS, _OWN_OPTIMIZER = 300, optax.adam(0.03, b2=0.99)


class _Floats:
    """Every float among the numbers of a `held` attack is trained."""

    def parameters(self, attack: Any) -> list[np.ndarray]:
        return [np.asarray(x, np.float32) for x in jax.tree.leaves(attack) if _is_float(x)]

    @staticmethod
    def with_parameters(attack: Any, parameters: list[Any]) -> Any:
        new = iter(parameters)
        return released(jax.tree.map(lambda x: next(new) if _is_float(x) else x, attack))


def _is_float(leaf: Any) -> bool:
    return isinstance(leaf, float) or eqx.is_inexact_array(leaf)


def trained_from(start: Any, searcher: Searcher, task: Task) -> tuple[Trainable, Trainable | None]:
    """The trained attack and what it was earlier or, if training made it worse, `start` itself."""
    if not isinstance(start, Trainable) or not _Floats().parameters(held(start)):
        raise InputError(f"start is {start!r:.80}; give a jaxbai.Trainable with floats to train.")
    aim, game = searcher.aim, searcher.game.against(start)
    if game.threat.only or game.threat.flips_only or not aim.adaptive:
        raise InputError(
            "only, flips_only and adaptive can't confine an attack of your own; leave them out, "
            "and let its `moves` offer just what is allowed."
        )
    if game.prior is not None:
        raise InputError(
            "An attack of your own is trained on one instance; give one, such as the prior's "
            "`typical`, and then estimate the result under the prior."
        )
    if aim.goal.reads_stop:
        raise InputError(
            f"An attack of your own can't be trained for {aim.goal.name}; use failure."
        )
    if not searcher.has_choice:
        return start, None
    optimizer, steps = (
        searcher.optimizer or _OWN_OPTIMIZER,
        5 * math.ceil(_OWN_STEPS * searcher.effort / 5),
    )
    training = game, aim.goal, searcher.fresh_stream(), optimizer, steps, training_trials(game)
    [trained], [earlier], searcher.curves["score"] = train_scored(
        _Floats(), [held(start)], *training, task
    )
    trained = jax.tree.map(lambda x: jnp.asarray(x) if isinstance(x, np.ndarray) else x, trained)
    both = searcher.tallies([game.against(trained), game], race_trials(game, 8), Task())
    return (
        (trained, earlier) if searcher.value(both[0]) >= searcher.value(both[1]) else (start, None)
    )
