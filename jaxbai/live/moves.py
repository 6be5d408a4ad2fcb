"""A learner's compiled steps. A pull depends only on the seed, the phase's arms and its number."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Int

from jaxbai.bandits.amount import Amount
from jaxbai.learners.base import Learner, Progress
from jaxbai.learners.fit import phase_lengths
from jaxbai.learners.in_phases import InPhases, PhasedState
from jaxbai.live.ledger import Results
from jaxbai.sampling.bits import Stream, Use, below

_CHUNKS = 2**6, 2**14  # A batch is drawn in pieces of these sizes, so that few compile.
_ROUNDS = 96


@partial(jax.jit, static_argnums=2)
def start(learner: Learner, stream: Stream, arms: int, horizon: Any) -> tuple[Any, Array]:
    """The first state, and each phase's pulls."""
    state = learner.init(stream.at(Use.START).key(), arms, horizon)
    return state, phase_lengths(learner, arms, horizon)


@jax.jit
def pull(learner: Learner, state: Any, stream: Stream, number: Any) -> Int[Array, ""]:
    return learner.pull(state, stream.word(Use.PULL, number))


@jax.jit
def update(learner: Learner, state: Any, stream: Stream, number: Any, arm: Any, reward: Any) -> Any:
    return learner.update(state, stream.at(Use.LEARNER, number).key(), arm, reward)


@jax.jit
def recommend(learner: Learner, state: Any, stream: Stream) -> Int[Array, ""]:
    return learner.recommend(state, stream.at(Use.END).key())


@partial(jax.jit, static_argnums=2)
def progress(learner: Learner, state: Any, arms: int) -> Progress:
    return learner.progress(state, arms)


def pulls_in_phase(
    learner: InPhases,
    state: PhasedState,
    stream: Stream,
    numbers: range,
    phase: range,
    ordered: int,
) -> Int[np.ndarray, " pulls"]:
    """The arms of the pulls with these numbers, which are all in the state's `phase`.

    Blocks are shuffled, because real rates drift, and one arm would get the better days. Only the
    pulls before number `ordered` keep their order.
    """
    size = next((size for size in _CHUNKS if size >= len(numbers)), _CHUNKS[-1])
    shuffled = max(phase.start, ordered), phase.stop
    chunks = [
        _pulls(learner, state, stream, first, phase.start, shuffled, size)
        for first in numbers[::size]
    ]
    return np.concatenate([np.zeros(0, np.int64), *chunks])[: len(numbers)]


@partial(jax.jit, static_argnums=6)
def _pulls(
    learner: InPhases,
    state: PhasedState,
    stream: Stream,
    first: Any,
    phase_start: Any,
    shuffled: tuple[Any, Any],
    size: int,
) -> Int[Array, " size"]:
    def one(number: Int[Array, ""]) -> Int[Array, ""]:
        return pull(learner, state._replace(step=number - phase_start), stream, number)

    numbers, (start, stop) = first + jnp.arange(size, dtype=jnp.int32), shuffled
    if learner.parts(len(state.order)).allocation.foreseeable:
        moved = _permuted(stream.at(Use.ORDER, phase_start), numbers - start, stop - start)
        numbers = jnp.where(numbers < start, numbers, start + moved)
    return jax.vmap(one)(numbers)


def _permuted(stream: Stream, numbers: Int[Array, " size"], count: Any) -> Int[Array, " size"]:
    """Where a random permutation of 0 to `count` - 1 sends these, without building all of it.

    This is the swap-or-not shuffle of Hoang, Morris and Rogaway (2012). Each round pairs the
    numbers off at random, and a coin for each pair says whether the two change places.
    """

    def swap_or_not(turn: Int[Array, ""], numbers: Array) -> Array:
        partners = below(stream.child(turn, -1).high, count) - numbers
        partners = jnp.where(partners < 0, partners + count, partners)
        coins = stream.child(turn, jnp.maximum(numbers, partners)).high & 1
        return jnp.where(coins == 1, partners, numbers)

    return lax.fori_loop(0, _ROUNDS, swap_or_not, numbers)


def absorb(
    learner: InPhases, state: PhasedState, stream: Stream, last: int, results: Results
) -> PhasedState:
    """The state after these results, the last of which is that of pull number `last`."""
    return _absorb(learner, state, stream, last, *results.for_learner())


@jax.jit
def _absorb(
    learner: InPhases, state: PhasedState, stream: Stream, last: Any, totals: Amount, pulls: Array
) -> PhasedState:
    return learner.close_ended(state.plus(totals, pulls), stream.at(Use.LEARNER, last).key())
