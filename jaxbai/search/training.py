"""Gradient ascent on an attack's parameters, for several restarts at once."""

from collections.abc import Callable, Hashable
from functools import lru_cache, partial
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import lax
from jaxtyping import Array, Float, Int

from jaxbai.adversaries.learned.rule import Rule
from jaxbai.adversaries.strategy import strategy_of
from jaxbai.engine.simulation import Simulation
from jaxbai.engine.tiles import tile_streams
from jaxbai.estimation.measures import Tally
from jaxbai.estimation.progress import Task
from jaxbai.estimation.runner import core_count, in_threads, shape_of
from jaxbai.goals import Goal
from jaxbai.gradients.relaxed import relaxed_value
from jaxbai.gradients.value import true_value
from jaxbai.search.family import Attack, with_fields
from jaxbai.search.perturbation import value_and_slope
from jaxbai.streams import Stream
from jaxbai.xla.form import KEPT_COMPILATIONS, compiler_options

_HOT, _COLD = 0.4, 0.03  # the relaxation's temperature at the first step and the last
_FAINT = 1e-6  # This keeps the log-odds of a certain outcome finite.
# The parameters are log-odds, and a gradient may be tiny, so Adam's own floor is lowered.
_RELAXED_OPTIMIZER = optax.adam(0.2, b2=0.99, eps=1e-12)
_SCORED_OPTIMIZER = optax.adam(0.12, b2=0.99, eps=1e-12)
_RULE_PACE, _LAST_NOISE = 0.28, 0.18  # Both are shares of the first noise.
_EARLIER = 0.7  # What training gains after this share of its steps says whether more would help.
_STEPS_A_CALL = 5  # after which the host can show progress

Parameters = Any  # a tree of float32 arrays, any values of which make a valid attack
Position = tuple[Parameters, Any]  # with the optimizer's state
# From the attacked game, a step's number and further arguments to the loss and the payoff.
Loss = Callable[..., tuple[Array, Array]]


class Trained(NamedTuple):
    """Each restart's attack at the end and at `_EARLIER`, and its payoff by step."""

    attacks: list[Attack]
    earlier: list[Attack]
    curves: Float[np.ndarray, "restarts steps"]


def _relaxed_loss(steps: int, game: Simulation, number: Array, goal: Goal) -> tuple[Array, Array]:
    temperature = _HOT * (_COLD / _HOT) ** (number.astype(jnp.float32) / steps)
    value = relaxed_value(game, goal, temperature)
    share = jnp.clip(value / goal.by_arm(game.bandit).max(), 0, 1)
    # As log-odds the signal stays alive where the probability is nearly flat.
    odds = jnp.log(1 + _FAINT - share) - jnp.log(share + _FAINT)
    # A smaller value has only rounding error for a gradient, which Adam would follow at full speed.
    return jnp.where(share > 10 * _FAINT, odds, lax.stop_gradient(odds)), value


def _scored_loss(
    sizes: tuple[int, int | None], game: Simulation, number: Array, goal: Goal, root: Stream
) -> tuple[Array, Array]:
    trials, horizon = sizes
    streams = tile_streams(root, jnp.array([number, 0], jnp.uint32), trials)
    value = true_value(game, streams, goal, horizon)
    return -value / goal.by_arm(game.bandit).max(), value


class Parametrised(Protocol):
    """How gradients reach the attacks of a family."""

    def parameters(self, attack: Attack) -> Parameters:
        """Where training from this attack begins."""

    @staticmethod
    def with_parameters(attack: Attack, parameters: Parameters) -> Attack:
        """Where training from `attack` has got to. It must be pure."""


def train_relaxed(
    family: Parametrised,
    starts: list[Attack],
    game: Simulation,
    goal: Goal,
    optimizer: Any,
    steps: int,
    task: Task,
) -> Trained:
    loss, optimizer = (_relaxed_loss, steps), optimizer or _RELAXED_OPTIMIZER
    return _train(family, starts, game, loss, (goal,), optimizer, steps, True, task)


def train_scored(
    family: Parametrised,
    starts: list[Attack],
    game: Simulation,
    goal: Goal,
    root: Stream,
    optimizer: Any,
    steps: int,
    trials: int,
    task: Task,
) -> Trained:
    """Every restart sees the same trials. A CPU uses threads, as vmap would undo its branches."""
    horizon = None if game.strategy.has_plans else int(game.horizon)
    loss, optimizer = (_scored_loss, (trials, horizon)), optimizer or _SCORED_OPTIMIZER
    return _train(family, starts, game, loss, (goal, root), optimizer, steps, not game.on_cpu, task)


def train_rule(
    start: Rule,
    first_noise: float,
    play: Callable[[list[Rule]], list[Tally]],
    optimizer: Any,
    steps: int,
    task: Task,
) -> Trained:
    """`play` plays rules on the same fresh trials. The noise that moves their weights shrinks."""
    optimizer, stepped = _rule_trainer(optimizer, first_noise)
    weights, curve, path = np.asarray(start.weights), [], []
    position = weights, optimizer.init(weights)
    for step, noise in enumerate(
        np.geomspace(first_noise, _LAST_NOISE * first_noise, steps, dtype=np.float32)
    ):
        value, slope = value_and_slope(with_fields(start, {"weights": weights}), float(noise), play)
        position = jax.device_get(stepped(position, step / steps, -value, -slope))
        weights = position[0]
        curve.append(value)
        path.append(weights)
        task.advance(1 / steps)
    end, earlier = (with_fields(start, {"weights": path[i]}) for i in (-1, int(_EARLIER * steps)))
    return Trained([end], [earlier], np.array([curve]))


@lru_cache(maxsize=KEPT_COMPILATIONS)
def _rule_trainer(optimizer: Any, first_noise: float) -> tuple[Any, Callable[..., Position]]:
    """The optimizer and its compiled step. Uncompiled, each of its operations would compile."""
    optimizer = optimizer or optax.adam(_RULE_PACE * first_noise, b1=0.8, eps=1e-12)

    def stepped(position: Position, progress: Array, loss: Array, gradient: Array) -> Position:
        def bowl(point: Array) -> Array:
            """A local model of the loss, for a line search, which can't call the host."""
            step = point - position[0]
            return loss + (step * (gradient + jnp.linalg.norm(gradient) * step / 2)).sum()

        return _stepped(optimizer, position, progress, loss, gradient, bowl)

    return optimizer, jax.jit(stepped)


def _stepped(
    optimizer: Any, position: Position, progress: Any, loss: Any, gradient: Any, loss_at: Any
) -> Position:
    """The position after one step. `progress` is the share of all steps that came before."""
    gradient = jax.tree.map(lambda g: jnp.where(jnp.isfinite(g), g, 0), gradient)
    (parameters, state), update = position, optax.with_extra_args_support(optimizer).update
    with jax.numpy_dtype_promotion("standard"):  # Adam raises a float to an integer power.
        moves, state = update(
            gradient, state, parameters, value=loss, grad=gradient, value_fn=loss_at
        )
    # The steps shrink to nothing, so that the end point isn't a noisy one.
    pace = jnp.minimum(1, 2 - 2 * progress)
    return jax.tree.map(lambda x, move: x + pace * move, parameters, moves), state


def _train(
    family: Parametrised,
    starts: list[Attack],
    game: Simulation,
    loss: tuple[Loss, Hashable],
    arguments: tuple[Any, ...],
    optimizer: Any,
    steps: int,
    side_by_side: bool,
    task: Task,
) -> Trained:
    """`loss` is a function with its first argument, which is static."""
    shape = shape_of(game)
    trainer = _trainer(family.with_parameters, *loss, optimizer, steps, side_by_side, shape)
    positions = [
        jax.device_get((each, optimizer.init(each))) for each in map(family.parameters, starts)
    ]
    runs, shared = list(zip(positions, starts, strict=True)), (game, *arguments)
    if side_by_side:
        runs = [jax.tree.map(lambda *leaves: np.stack(leaves), *runs)]
    compiled = trainer.lower(*runs[0], np.int32(0), *shared).compile()
    task.advance(0.5)  # Compiling takes about as long as training.

    def finish(run: tuple[Position, Attack]) -> tuple[Parameters, Parameters, np.ndarray]:
        (position, start), curve, earlier = run, [], None
        for first in range(0, steps, _STEPS_A_CALL):
            earlier = position[0] if first <= _EARLIER * steps else earlier
            position, values = compiled(position, start, np.int32(first), *shared)
            curve.append(np.asarray(values))
            task.advance(0.5 * _STEPS_A_CALL / steps / len(runs))
        return jax.device_get(position[0]), jax.device_get(earlier), np.concatenate(curve, -1)

    results = list(in_threads(finish, runs, core_count()))
    if side_by_side:
        results = [jax.tree.map(lambda x, i=i: x[i], results[0]) for i in range(len(starts))]
    *both, curves = zip(*results, strict=True)
    ends, earlier = ([*map(family.with_parameters, starts, each)] for each in both)
    return Trained(ends, earlier, np.stack(curves))


@lru_cache(maxsize=KEPT_COMPILATIONS // 4)
def _trainer(
    with_parameters: Callable[[Attack, Parameters], Attack],
    loss: Loss,
    setting: Hashable,
    optimizer: Any,
    steps: int,
    side_by_side: bool,
    shape: Hashable,
) -> Any:
    """A function that takes the next few of `steps` steps, and gives the payoff at each.

    Each `shape` of game gets a function of its own, so that an old one's code can be freed.
    """

    def step(
        start: Attack, game: Simulation, arguments: Any, position: Position, number: Array
    ) -> Any:
        def measured(parameters: Parameters) -> tuple[Array, Array]:
            attacked = game.played_by(strategy_of(with_parameters(start, parameters)))
            return loss(setting, attacked, number, *arguments)

        (value, payoff), gradient = jax.value_and_grad(measured, has_aux=True)(position[0])
        progress, loss_at = number.astype(jnp.float32) / steps, lambda x: measured(x)[0]
        return _stepped(optimizer, position, progress, value, gradient, loss_at), payoff

    def advance(
        position: Position, start: Attack, first: Int[Array, ""], game: Simulation, *arguments: Any
    ) -> tuple[Position, Float[Array, " steps"]]:
        def one_run(position: Position, start: Attack) -> Any:
            numbers = first + jnp.arange(_STEPS_A_CALL, dtype=jnp.int32)
            return lax.scan(partial(step, start, game, arguments), position, numbers)

        return (jax.vmap(one_run) if side_by_side else one_run)(position, start)

    return jax.jit(advance, compiler_options=compiler_options())
