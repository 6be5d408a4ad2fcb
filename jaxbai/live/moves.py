"""A learner's compiled steps. A pull depends only on the seed, the phase's arms and its number."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int

from jaxbai.bandits.amount import Amount
from jaxbai.learners.base import Learner, Progress
from jaxbai.learners.fit import phase_lengths
from jaxbai.learners.in_phases import InPhases, PhasedState
from jaxbai.live.ledger import Results
from jaxbai.sampling.bits import Stream, Use

_CHUNK = 2**14  # Every batch is drawn in pieces of this size, so that none compiles again.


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


@partial(jax.jit, static_argnums=2)
def progress(learner: Learner, state: Any, arms: int) -> Progress:
    return learner.progress(state, arms)


def pulls_in_phase(
    learner: InPhases, state: PhasedState, stream: Stream, numbers: range, phase_start: int
) -> Int[np.ndarray, " pulls"]:
    """The arms of the pulls with these numbers, which are all in the state's phase."""
    size = 1 if len(numbers) == 1 else _CHUNK
    chunks = [_pulls(learner, state, stream, first, phase_start, size) for first in numbers[::size]]
    return np.concatenate([np.zeros(0, np.int64), *chunks])[: len(numbers)]


@partial(jax.jit, static_argnums=5)
def _pulls(
    learner: InPhases, state: PhasedState, stream: Stream, first: Any, phase_start: Any, size: int
) -> Int[Array, " size"]:
    def one(number: Int[Array, ""]) -> Int[Array, ""]:
        return pull(learner, state._replace(step=number - phase_start), stream, number)

    return jax.vmap(one)(first + jnp.arange(size, dtype=jnp.int32))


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
