"""What the attacks that learn values from trials of the learner have in common.

In each *round* the attack plays some trials, exploring a little. Its network is then fitted to
them, and the next round plays the new attack.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import lax
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxbai.bandits.base import Bandit
from jaxbai.engine import tiles
from jaxbai.engine.results import Played
from jaxbai.engine.simulation import Simulation
from jaxbai.estimation.runner import core_count, in_threads
from jaxbai.goals import Goal
from jaxbai.inputs.limits import MAX_BUDGET
from jaxbai.search.family import Aim, Attack
from jaxbai.streams import Stream
from jaxbai.xla.form import compiler_options

TILE = 512
_TILES_END = 2**30  # Streams from this number on belong to no tile.
# Tiles take turns with these shares of the budget, from which a network learns what it is worth.
_BUDGETS = 1, 1, 0.7, 1, 1.3, 1, 0.35, 1

Race = Callable[[list[Attack]], Attack]  # from some attacks to the best
Reading = Callable[[Simulation, Stream, Bandit, Played], Any]  # what a fit needs of a tile


class Round(NamedTuple):
    """What was read of a round's trials, their payoffs as shares of the largest, and a key."""

    trials: Any
    payoffs: Float[np.ndarray, " trials"]
    key: PRNGKeyArray


def played_round(
    game: Simulation, aim: Aim, read: Reading, root: Stream, number: int, count: int
) -> Round:
    """A round of `count` tiles."""
    play, most = compiled(_played_tile, "read"), aim.payoffs.max()

    def played(tile: int) -> Any:
        budget = min(_BUDGETS[tile % len(_BUDGETS)] * game.threat.spendable, MAX_BUDGET)
        return jax.device_get(play(game.with_budget(budget), aim.goal, root, np.uint32(tile), read))

    numbers = range(number * count, (number + 1) * count)
    alone = int(number == 0)  # The very first tile plays by itself, since it compiles the kernel.
    parts = *map(played, numbers[:alone]), *in_threads(played, numbers[alone:], core_count())
    trials, payoffs = jax.tree.map(lambda *each: np.concatenate(each), *parts)
    return Round(trials, np.minimum(payoffs / most, 1), root.child(_TILES_END, number).key())


def _played_tile(game: Simulation, goal: Goal, root: Stream, tile: Array, read: Reading) -> Any:
    streams = tiles.tile_streams(root, jnp.stack([tile, 0 * tile]), TILE)
    instances = game.draw_instances(streams)
    played, bandit = tiles.play(game, streams, True, instances), instances or game.bandit
    return read(game, streams, bandit, played), goal.payoff(bandit, played.ending(game.horizon))


def descended(
    loss: Callable[[Array, Array], Array],
    optimizer: optax.GradientTransformation,
    position: tuple[Array, Any],
    samples: Int[Array, "steps sample"],
) -> tuple[Array, Any]:
    """The weights and the optimizer's state, after a step on each sample."""

    def step(position: tuple[Array, Any], sample: Array) -> tuple[Any, None]:
        with jax.numpy_dtype_promotion("standard"):  # Adam raises a float to an integer power.
            change, state = optimizer.update(jax.grad(loss)(position[0], sample), position[1])
        return (position[0] + change, state), None

    return lax.scan(step, position, samples)[0]


def compiled(function: Callable[..., Any], *static: str) -> Any:
    return _compiled(function, static, tuple(compiler_options(short_sums=True).items()))


@cache
def _compiled(function: Callable[..., Any], static: tuple[str, ...], options: Any) -> Any:
    return jax.jit(function, static_argnames=static, compiler_options=dict(options))
