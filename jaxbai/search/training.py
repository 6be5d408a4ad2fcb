"""Gradient ascent on an attack's log-odds, for several restarts at once."""

from collections.abc import Callable
from functools import cache
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import lax
from jaxtyping import Array, Float

from jaxbai.adversaries.mixing import Mixing
from jaxbai.engine.compiler import compiler_options
from jaxbai.engine.game import Game
from jaxbai.engine.tiles import tile_streams
from jaxbai.estimation.runner import core_count, in_threads
from jaxbai.sampling.bits import Stream
from jaxbai.search.family import from_log_odds, with_tables
from jaxbai.search.relaxed import relaxed_value
from jaxbai.search.score import scored_value

_HOT, _COLD = 0.4, 0.03  # the relaxation's temperature at the first step and the last
_FAINT = 1e-6
_RELAXED_OPTIMIZER = optax.adam(0.2, b2=0.99, eps=1e-12)
_SCORED_OPTIMIZER = optax.adam(0.12, b2=0.99, eps=1e-12)

Trained = tuple[list[Mixing], Float[np.ndarray, "restarts steps"]]


def _ascend(
    loss: Callable[[Mixing, Array], tuple[Array, Array]],
    start: Mixing,
    optimizer: Any,
    steps: int,
) -> tuple[Mixing, Float[Array, " steps"]]:
    """The steps shrink to nothing, so that the end point isn't a noisy one."""
    is_table = with_tables(jax.tree.map(lambda _: False, start), [True] * 3)
    numbers, rest = eqx.partition(start, is_table)
    optimizer = optax.with_extra_args_support(optimizer)

    def step(carry: tuple[Mixing, Any], number: Array) -> tuple[tuple[Mixing, Any], Array]:
        numbers, state = carry

        def measured(numbers: Mixing) -> tuple[Array, Array]:
            return loss(from_log_odds(eqx.combine(numbers, rest)), number)

        (value, payoff), gradient = jax.value_and_grad(measured, has_aux=True)(numbers)
        gradient = jax.tree.map(lambda g: jnp.where(jnp.isfinite(g), g, 0), gradient)
        extras = {"value": value, "grad": gradient, "value_fn": lambda x: measured(x)[0]}
        with jax.numpy_dtype_promotion("standard"):  # Adam raises a float to an integer power.
            updates, state = optimizer.update(gradient, state, numbers, **extras)
        pace = jnp.minimum(1, 2 - 2 * number.astype(jnp.float32) / steps)
        return (jax.tree.map(lambda x, dx: x + pace * dx, numbers, updates), state), payoff

    (numbers, _), curve = lax.scan(step, (numbers, optimizer.init(numbers)), jnp.arange(steps))
    return eqx.combine(numbers, rest), curve


@cache
def _relaxed_trainer(optimizer: Any, steps: int) -> Callable[..., Any]:
    def train(start: Mixing, game: Game, paid: Array) -> tuple[Mixing, Array]:
        def loss(attack: Mixing, number: Array) -> tuple[Array, Array]:
            temperature = _HOT * (_COLD / _HOT) ** (number.astype(jnp.float32) / steps)
            value = relaxed_value(game.against(attack), paid, temperature)
            share = jnp.clip(value / paid.max(), 0, 1)
            # As log-odds the signal stays alive where the probability is nearly flat.
            odds = jnp.log(1 + _FAINT - share) - jnp.log(share + _FAINT)
            # Any fainter it is rounding error, which Adam would follow at full speed.
            return jnp.where(share > 10 * _FAINT, odds, lax.stop_gradient(odds)), value

        return _ascend(loss, start, optimizer, steps)

    return jax.jit(jax.vmap(train, (0, None, None)), compiler_options=compiler_options())


def train_relaxed(
    starts: list[Mixing], game: Game, paid: Any, optimizer: Any, steps: int
) -> Trained:
    return _side_by_side(
        _relaxed_trainer(optimizer or _RELAXED_OPTIMIZER, steps), starts, game, paid
    )


def _side_by_side(trainer: Callable[..., Any], starts: list[Mixing], *shared: Any) -> Trained:
    stacked = jax.tree.map(lambda *leaves: np.stack(leaves), *starts)
    ends, curves = jax.device_get(trainer(stacked, *shared))
    return [jax.tree.map(lambda x, i=i: x[i], ends) for i in range(len(starts))], curves


@cache
def _scored_trainer(
    optimizer: Any, steps: int, trials: int, side_by_side: bool
) -> Callable[..., Any]:
    def train(start: Mixing, game: Game, paid: Array, root: Stream) -> tuple[Mixing, Array]:
        def loss(attack: Mixing, number: Array) -> tuple[Array, Array]:
            streams = tile_streams(root, jnp.array([number, 0], jnp.uint32), trials)
            value = scored_value(game.against(attack), streams, paid)
            return -value / paid.max(), value

        return _ascend(loss, start, optimizer, steps)

    trainer = jax.vmap(train, (0, None, None, None)) if side_by_side else train
    return jax.jit(trainer, compiler_options=compiler_options())


def train_scored(
    starts: list[Mixing],
    game: Game,
    paid: Any,
    root: Stream,
    optimizer: Any,
    steps: int,
    trials: int,
) -> Trained:
    """Every restart sees the same trials. A CPU uses threads, as vmap would undo its branches."""
    trainer = _scored_trainer(optimizer or _SCORED_OPTIMIZER, steps, trials, not game.on_cpu)
    if not game.on_cpu:
        return _side_by_side(trainer, starts, game, paid, root)
    compiled = trainer.lower(starts[0], game, paid, root).compile()  # type: ignore[attr-defined]

    def train(start: Mixing) -> tuple[Mixing, np.ndarray]:
        return jax.device_get(compiled(start, game, paid, root))

    ends, curves = zip(*in_threads(train, starts, core_count()), strict=True)
    return list(ends), np.stack(curves)
