"""The search for a mode's likeliest scenarios, and what they say of its chance."""

from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Float
from scipy.special import gammaln

from jaxbai.rare.failure_modes import FailureMode
from jaxbai.rare.host_game import HostGame
from jaxbai.rare.saddle import WINDOW, Saddle, solve
from jaxbai.rare.scenarios import Scenarios, phases_of

_MOST_SCENARIOS, _LEAST_SCENARIOS, _SCENARIO_ELEMENTS = 128, 8, 2**14
_GENERATIONS, _PARENTS = 3, 8
_UNUSUAL_BLOCK = 0.5  # nats charged for each block that a scenario moves to an end of the order


class Solved(NamedTuple):
    """Scenarios, with the cheapest tilts that make each come true."""

    scenarios: Scenarios
    saddle: Saddle

    @property
    def merit(self) -> Float[np.ndarray, " scenarios"]:
        """The bound, with a preference for scenarios that ask less of the blocks' order."""
        moved = (self.scenarios.key_shifts != 0).sum((0, 1))
        return self.saddle.log_bound - _UNUSUAL_BLOCK * moved


class Explored(NamedTuple):
    """A mode's likely scenarios, a group for each generation.

    `log_bound` is the likeliest one's bound, and -inf if none can happen. The mode's true chance
    should lie between `log_least` and `log_most`.
    """

    mode: FailureMode
    groups: list[Solved]
    log_bound: float
    log_least: float
    log_most: float


def explore(rng: np.random.Generator, host_game: HostGame, mode: FailureMode) -> Explored:
    """Random scenarios and then, if there is an attack, variations on the likeliest so far."""
    sizes = host_game.sizes[: mode.phases + 1]
    elements = sum(sizes[:-1]) * (host_game.game.segments + 1)
    count = int(np.clip(_SCENARIO_ELEMENTS // elements, _LEAST_SCENARIOS, _MOST_SCENARIOS))
    groups: list[Solved] = []
    for _ in range(_GENERATIONS if host_game.budget else 1):
        scenarios = Scenarios.random(rng, host_game, mode, count)
        if groups:
            merit = np.concatenate([group.merit for group in groups])
            parents = rng.choice(np.argsort(-merit)[:_PARENTS], count)
            scenarios = take(joined([group.scenarios for group in groups]), parents).varied(
                rng, scenarios
            )
        groups.append(
            Solved(scenarios, solve(host_game, scenarios, phases_of(host_game, mode, scenarios)))
        )
    best = max(group.saddle.log_bound.max() for group in groups)
    if best == -np.inf:  # One scenario is still tried, in case they are all mistaken.
        return Explored(mode, [take(groups[0], [0])], best, best, best)
    groups = [take(group, group.saddle.log_bound >= best - WINDOW) for group in groups]
    groups = [group for group in groups if len(group.merit)]
    # A bound takes the order of the blocks as given, and a few of them may have to fall right.
    orders = 3 * np.log(sizes[0]) * host_game.cells.ordered * (host_game.budget > 0)
    least = max((group.saddle.log_bound - group.saddle.log_slack).max() for group in groups)
    # A scenario names its survivors, and every other choice of them may be as likely.
    choices = gammaln(sizes[0]) - gammaln(sizes[-1] + 1) - gammaln(sizes[0] - sizes[-1])
    return Explored(mode, groups, best, least - orders, best + choices)


def take(tree: Any, index: Any) -> Any:
    return jax.tree.map(lambda array: array[..., index], tree)


def joined(trees: list[Any]) -> Any:
    return jax.tree.map(lambda *arrays: np.concatenate(arrays, -1), *trees)
