"""The pure public interface: one trial, or many."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int, PRNGKeyArray, Real, UInt32

from jaxbai import checks
from jaxbai.adversaries.base import Adversary
from jaxbai.bandits.base import Bandit
from jaxbai.engine import tiles
from jaxbai.engine.compiler import compiler_options
from jaxbai.engine.game import Game, Record, make_game
from jaxbai.learners.base import Learner
from jaxbai.sampling.bits import Stream

_MOST_SIMULATED = 2**31 - 1


class Outcome(eqx.Module):
    """The arm that the learner named, its gap, and what the adversary spent.

    `spent` is an int32 where every cost is whole, and otherwise a float32, rounded down.
    Traced bad input gives `arm = -1` and `gap = NaN`.
    """

    arm: Int[Array, "*trials"]
    gap: Float[Array, "*trials"]
    spent: Real[Array, "*trials"]
    record: Record | None = None


def run_trial(
    key: PRNGKeyArray,
    bandit: Bandit,
    learner: Learner,
    adversary: Adversary,
    *,
    horizon: Any,
    budget: Any = 0,
    engine: str = "auto",
    cost: str = "max",
    sees_pull: bool = False,
    record: bool = False,
) -> Outcome:
    """Play one game of `horizon` steps (T) against a corruption `budget` (C).

    Args:
        engine: "counts", "steps", or "auto" for counts wherever it applies.
        cost: a step costs the "max" of the arms' corruptions, or their "sum".
        sees_pull: the stronger model of Jun et al. (2018) and Liu and Shroff (2019), in which
            the adversary sees the pull before it pays. Theorem 4.1 doesn't cover it.
        record: also return each phase's active arms, scores and spend.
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
    return _run_trial(key, game, bool(record))


def simulate(
    key: PRNGKeyArray,
    bandit: Bandit,
    learner: Learner,
    adversary: Adversary,
    *,
    horizon: Any,
    budget: Any = 0,
    trials: int,
    engine: str = "auto",
    cost: str = "max",
    sees_pull: bool = False,
    record: bool = False,
) -> Outcome:
    """`run_trial` with one entry for each trial. Trial i depends on `key` and i alone."""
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
    # Only the outermost jit may set options.
    outermost = not (checks.is_traced((key, game)) or checks.under_jit())
    trials = checks.whole("trials", trials, 1, _MOST_SIMULATED)
    return _simulator(outermost)(key, game, trials, bool(record))


def _outcomes(game: Game, streams: Stream, record: bool) -> Outcome:
    arm, spent, kept, _ = tiles.play(game, streams, record)
    means = game.bandit.means
    gap = jnp.where(arm < 0, jnp.nan, means.max() - means[arm])
    return Outcome(arm, gap, spent.whole if game.whole_costs else spent.value(), kept)


@partial(jax.jit, static_argnums=2)
def _run_trial(key: PRNGKeyArray, game: Game, record: bool) -> Outcome:
    streams = Stream(*(word[None] for word in Stream.of(key)))
    return jax.tree.map(lambda column: column[0], _outcomes(game, streams, record))


@cache
def _simulator(outermost: bool) -> Callable[..., Outcome]:
    options = compiler_options() if outermost else None
    return jax.jit(_simulate, static_argnums=(2, 3), compiler_options=options)


def _simulate(key: PRNGKeyArray, game: Game, trials: int, record: bool) -> Outcome:
    return outcomes_from(Stream.of(key), jnp.zeros(2, jnp.uint32), game, trials, record)


def outcomes_from(
    root: Stream, first: UInt32[Array, "2"], game: Game, trials: int, record: bool
) -> Outcome:
    """Consecutive trials. `first` is a trial number's high and low words; they share the high."""
    size = min(tiles.tile_size(game, record), trials)

    def tile(offset: Array) -> Outcome:
        streams = tiles.tile_streams(root, jnp.stack([first[0], first[1] + offset]), size)
        return _outcomes(game, streams, record)

    count = -(-trials // size)
    rounds = -(-count // tiles.tiles_abreast(game, record))
    abreast = -(-count // rounds)
    offsets = jnp.arange(rounds * abreast, dtype=jnp.uint32) * size
    tiled = lax.map(tile, offsets, batch_size=abreast if abreast > 1 else None)
    return jax.tree.map(lambda x: lax.collapse(x, 0, 2)[:trials], tiled)
