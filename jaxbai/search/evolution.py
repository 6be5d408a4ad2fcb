"""Trains when an adaptive attack acts, by gradients from mirrored pairs of perturbations.

A good rule is nearly all or nothing, so its own coin tosses say little about its threshold. Two
rules on the same trials differ only where they decide differently, which leaves little noise.
"""

from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import numpy as np
import optax
from jaxtyping import Float

from jaxbai.adversaries.mixing import Mixing
from jaxbai.search.family import plain

_STEPS, _PAIRS, _SPREAD = 40, 16, 1.0


def evolve(
    start: Any, payoffs: Callable[[list[Mixing]], np.ndarray], optimizer: Any, seed: int
) -> tuple[Mixing, Float[np.ndarray, "1 steps"]]:
    """From an adaptive attack's log-odds to a trained attack, and its payoff by step."""
    inputs, periods = len(start.weights), start.act.shape[:2]

    def attack(moves: Any) -> Mixing:
        """`moves` holds a weight for each feature, then a bias for each segment."""
        weights, biases = np.split(np.asarray(moves, np.float32), [inputs])
        moved = start.act + biases.reshape(*periods, 1, 1), np.asarray(start.weights) + weights
        return plain(eqx.tree_at(lambda each: (each.act, each.weights), start, moved))

    optimizer = optax.with_extra_args_support(optimizer or optax.adam(0.25, b1=0.8, eps=1e-12))
    rng, moves = np.random.default_rng(seed), np.zeros(inputs + np.prod(periods), np.float32)
    state, curve = optimizer.init(moves), []
    for step in range(_STEPS):
        noise = rng.normal(0, _SPREAD, (_PAIRS, len(moves)))
        ahead, behind = np.split(payoffs([attack(moves + each) for each in (*noise, *-noise)]), 2)
        curve.append(np.mean([ahead, behind]))
        gradient = np.float32((behind - ahead) @ noise / (2 * _PAIRS * _SPREAD**2))
        extras = {
            "value": -curve[-1],
            "grad": gradient,
            "value_fn": lambda x, at=moves, g=gradient: _bowl(x - at, g) - curve[-1],
        }
        with jax.numpy_dtype_promotion("standard"):  # Adam raises a float to an integer power.
            updates, state = optimizer.update(gradient, state, moves, **extras)
        moves = moves + min(1, 2 - 2 * step / _STEPS) * np.asarray(updates)
    return attack(moves), np.array([curve])


def _bowl(step: Any, gradient: Any) -> Any:
    """A local model of the loss, for optimizers with a line search, which can't call the host."""
    return step @ gradient + np.linalg.norm(gradient) * (step @ step) / (2 * _SPREAD)
