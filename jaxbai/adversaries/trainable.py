"""What a user writes to make an attack that gradients can train."""

import abc
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from jaxbai.adversaries.base import Adversary, View
from jaxbai.errors import InputError
from jaxbai.inputs.gradients import accounted_for
from jaxbai.learners.policy import drawn_arm
from jaxbai.sampling.bits import Stream, Use


class Trainable(Adversary):
    """An attack that draws each step's move from a menu. To write your own, define `moves`.

    `attack_value` has an unbiased gradient in every number that sets the moves' log-odds, such as
    the weights of a neural network, and `search_attack(..., start=attack)` trains them. A state
    from `init` may depend on those numbers, and the moves themselves may not.

    Example:
        >>> import jax, jax.numpy as jnp, jaxbai as jb
        >>> class Zeroing(jb.Trainable):
        ...     eagerness: float
        ...
        ...     def moves(self, state, view):
        ...         zeroed = jnp.where(view.means == view.means.max(), -1.0, 0.0)
        ...         return state, jnp.array([0, self.eagerness]), jnp.stack([0 * zeroed, zeroed])
        >>> def failure(eagerness):
        ...     players = jb.Bernoulli([0.6, 0.4]), jb.UP(), Zeroing(eagerness)
        ...     return jb.attack_value(jax.random.key(0), *players, horizon=40, budget=40)
        >>> bool(jax.grad(failure)(0.0) > 0)
        True
    """

    _open: ClassVar[tuple[str, ...]] = ("init", "moves")

    @abc.abstractmethod
    def moves(
        self, state: Any, view: View
    ) -> tuple[Any, Float[Array, " moves"], Float[Array, "moves arms"]]:
        """Offer the moves of one step, from which one is drawn.

        Args:
            state: the attack's state.
            view: what the adversary may see.

        Returns:
            The next state, each move's log-odds, and what each move adds to each arm's reward.
        """

    def corrupt(
        self, state: Any, key: PRNGKeyArray, view: View
    ) -> tuple[Any, Float[Array, " arms"]]:
        return drawn_move(self, state, key, view)[:2]


def drawn_move(
    attack: Trainable, state: Any, key: PRNGKeyArray, view: View
) -> tuple[Any, Float[Array, " arms"], Float[Array, ""]]:
    """The next state, the shifts of a drawn move, and the log-chance of a move with its effect.

    The choice between moves that come to the same would only add noise to a gradient.
    """
    state, *menu = attack.moves(state, view)
    log_odds, shifts = (jnp.asarray(each, jnp.float32) for each in menu)
    if log_odds.ndim != 1 or shifts.shape != (len(log_odds), len(view.means)):
        raise InputError(
            f"{type(attack).__name__}.moves gave log-odds of shape {log_odds.shape} and shifts of "
            f"shape {shifts.shape}; give [moves] and [moves, {len(view.means)}]."
        )
    chances = jax.nn.softmax(log_odds)
    move = accounted_for(drawn_arm(chances, Stream.of(key).word(Use.ADVERSARY)))
    effects = shifts
    if view._bandit.bounded:
        effects = jnp.clip(shifts, -view.rewards[None], 1 - view.rewards[None])
    # The engine rounds to a unit, so a move that is only just too dear may still be made.
    effects = jnp.where(abs(effects).max(1, keepdims=True) > view.budget_left + 1e-3, 0.0, effects)
    is_alike = (effects == effects[move][None]).all(1)
    log_chance = jnp.log(jnp.where(is_alike, chances, 0.0).sum())
    # Invalid log-odds draw no move. The engine refuses the trial for its log-chance of NaN.
    return (
        state,
        jnp.where(move < 0, jnp.nan, shifts[move]),
        jnp.where(move < 0, jnp.nan, log_chance),
    )
