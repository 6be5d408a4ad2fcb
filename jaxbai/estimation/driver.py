"""`estimate`: a success rate from any number of trials."""

from typing import Any

from jaxtyping import PRNGKeyArray

from jaxbai import checks
from jaxbai.adversaries.base import Adversary
from jaxbai.bandits.base import Bandit
from jaxbai.bandits.tolerance import Epsilon, checked_epsilon
from jaxbai.engine.game import Game, make_game
from jaxbai.estimation.forecast import warn_if_long
from jaxbai.estimation.progress import progress_bar
from jaxbai.estimation.result import Estimate, summarise
from jaxbai.estimation.runner import Job, host_stream, run_jobs
from jaxbai.learners.base import Learner
from jaxbai.limits import MAX_TRIALS


def estimate(
    key: PRNGKeyArray,
    bandit: Bandit,
    learner: Learner,
    adversary: Adversary,
    *,
    horizon: Any,
    budget: Any = 0,
    trials: int = 100_000,
    epsilon: Epsilon = 0.0,
    engine: str = "auto",
    cost: str = "max",
    sees_pull: bool = False,
    record: bool = False,
    progress: bool | None = None,
) -> Estimate:
    """Summarise the trials of `simulate`, in constant memory, on every core and local device.

    Args:
        epsilon: a trial succeeds if its gap is at most this. "10%" means a share of the best mean.
        record: also count the phase in which the best arm was lost, and each phase's spend.
        progress: show a progress bar. By default, only on a terminal.
    """
    game = make_game(
        bandit,
        learner,
        adversary,
        horizon=horizon,
        budget=budget,
        engine=engine,
        cost=cost,
        sees_pull=sees_pull,
    )
    checks.refuse_tracing("estimate", (key, game), "simulate")
    epsilon = checked_epsilon(epsilon, bandit.means)
    return estimate_game(key, game, trials, epsilon, record=bool(record), progress=progress)


def estimate_game(
    key: PRNGKeyArray,
    game: Game,
    trials: int,
    epsilon: float,
    *,
    record: bool = False,
    progress: bool | None = False,
) -> Estimate:
    trials = checks.whole("trials", trials, 1, MAX_TRIALS)
    warn_if_long([(game, trials)])
    job = Job(game, host_stream(key), 0, trials)
    with progress_bar(trials, progress) as bar:
        [(_, tally)] = run_jobs([job], record=record, on_trials=bar.update)
    return summarise(tally, game, epsilon, record)
