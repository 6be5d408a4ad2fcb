"""Continuous Rejects."""

from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Int, PRNGKeyArray

from jaxbai import checks
from jaxbai.learners.tracking import Tracked, Tracking
from jaxbai.sampling.bits import Stream
from jaxbai.sampling.order import fair_argmax

_WARM_UP = 1e-5  # θ₀: the share of the horizon before any arm may be dropped


class CR(Tracking):
    """Continuous Rejects of Wang, Tzeng and Proutiere (NeurIPS 2023), as in the authors' code.

    It pulls the j active arms in turn. While j > 2 it drops the worst as soon as that arm has
    more pulls than any dropped one and trails by more than 1/√β - 1, where β is logbar(j) times
    the active arms' share of the pulls that the dropped ones left. CR-C measures from the second
    worst mean, and CR-A (`aggressive`) from the average of the others.
    """

    aggressive: bool = eqx.field(static=True)

    def __init__(self, aggressive: bool = False) -> None:
        self.aggressive = checks.flag("aggressive", aggressive)

    def first_memory(self, arms: int) -> Bool[Array, " arms"]:
        return jnp.ones(arms, bool)

    def choose(self, state: Tracked, key: PRNGKeyArray) -> tuple[Int[Array, ""], Any]:
        active, means, arms = state.memory, state.means(), len(state.pulls)
        worst_key, pull_key = (Stream.of(key).child(1, use).key() for use in range(2))
        worst = fair_argmax(worst_key, jnp.where(active, -means, -jnp.inf))
        others, size = active & (jnp.arange(arms) != worst), active.sum()
        if self.aggressive:
            mark = jnp.where(others, means, 0).sum() / others.sum().astype(jnp.float32)
        else:
            mark = jnp.where(others, means, jnp.inf).min()
        dropped_pulls, used = jnp.where(active, 0, state.pulls), state.pulls.sum()
        logbar = jnp.asarray(np.cumsum(1 / np.arange(1, arms + 1)) - 0.5, jnp.float32)[size - 1]
        so_far, in_all = (
            (x - dropped_pulls.sum()).astype(jnp.float32) for x in (used, state.horizon)
        )
        share, warm_up = so_far / in_all, _WARM_UP * state.horizon.astype(jnp.float32)
        drops = (
            (size > 2)
            & (used.astype(jnp.float32) >= jnp.maximum(arms, warm_up))
            & (used < state.horizon)
            & (state.pulls[worst] > dropped_pulls.max())
            & (mark - means[worst] > 1 / jnp.sqrt(logbar * share) - 1)
        )
        active = jnp.where(drops, others, active)
        return fair_argmax(pull_key, jnp.where(active, -state.pulls, -state.horizon - 1)), active

    def state_rules(self, state: Tracked, horizon: int, pulls: int) -> dict[str, Any]:
        active = state.memory[state.next_arm] and state.memory.sum() >= min(2, len(state.memory))
        return super().state_rules(state, horizon, pulls) | {"enough arms are active": active}

    def recommend(self, state: Tracked, key: PRNGKeyArray) -> Int[Array, ""]:
        return fair_argmax(key, jnp.where(state.memory, state.means(), -1))
