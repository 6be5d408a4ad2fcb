"""Trains when an adaptive attack acts, by gradients from mirrored pairs of perturbations.

A good rule is nearly all or nothing, so its own coin tosses say little about its threshold. Two
rules on the same trials differ only where they decide differently, which leaves little noise.
"""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import optax
from jax.flatten_util import ravel_pytree
from jaxtyping import Float

from jaxbai.estimation.progress import Task
from jaxbai.search.family import Attack, Candidate

# Each step tries so many mirrored pairs, whose log-odds have this standard deviation.
_STEPS, _PAIRS, _SPREAD = 40, 16, 1.0


def evolve(
    start: Candidate,
    values_of: Callable[[list[Attack]], np.ndarray],
    optimizer: Any,
    seed: int,
    task: Task,
) -> tuple[Candidate, Float[np.ndarray, "1 steps"]]:
    """The trained attack, and its payoff by step."""
    family = start.family
    origin, as_parameters = ravel_pytree(family.parameters(start.attack))

    def attack(moves: Any) -> Attack:
        moved = as_parameters(np.asarray(origin) + np.asarray(moves, np.float32))
        return family.with_parameters(start.attack, moved)

    optimizer = optax.with_extra_args_support(optimizer or optax.adam(0.25, b1=0.8, eps=1e-12))
    rng = np.random.default_rng(seed)
    moves: np.ndarray = np.zeros(len(origin), np.float32)
    state, curve = optimizer.init(moves), []
    for step in range(_STEPS):
        noise = rng.normal(0, _SPREAD, (_PAIRS, len(moves)))
        ahead, behind = np.split(values_of([attack(moves + each) for each in (*noise, *-noise)]), 2)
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
        task.advance(1 / _STEPS)
    return Candidate(family, attack(moves)), np.array([curve])


def _bowl(step: Any, gradient: Any) -> Any:
    """A local model of the loss, for optimizers with a line search, which can't call the host."""
    return (step * (gradient + np.linalg.norm(gradient) * step / (2 * _SPREAD))).sum()
