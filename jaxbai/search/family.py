"""The attacks that a search ranges over: their log-odds, starting points and rounding."""

from collections.abc import Iterator
from itertools import product
from typing import Any

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Float
from scipy.special import expit, logit

from jaxbai.adversaries.adaptive import FEATURES, Adaptive
from jaxbai.adversaries.mixing import Mixing
from jaxbai.engine.game import Game

_MOST_COLUMNS = 32
_MOST_STARTING_PERIODS = 32
_UNPHASED_SEGMENTS = 8
_CERTAIN = 14.0  # log-odds
_PATTERNS = (  # when to act, by the victim's draw and then the rival's
    np.ones((2, 2)),
    np.array([[0.0, 0.0], [1.0, 0.0]]),
)


def tables(attack: Mixing) -> tuple[Any, Any, Any]:
    return attack.act, attack.down, attack.up


def with_tables(attack: Mixing, new: Any) -> Mixing:
    return eqx.tree_at(tables, attack, tuple(new))


def from_log_odds(parameters: Mixing) -> Mixing:
    return with_tables(parameters, map(jax.nn.sigmoid, tables(parameters)))


def to_log_odds(attack: Mixing, game: Game, *, certain: bool = False) -> Mixing:
    """Certainties are softened so that they have a gradient, but not so far as to waste budget.

    With `certain` they are only made finite.
    """
    quiet = _quiet_rate(game)
    act, down, up = map(np.asarray, tables(attack))
    soft = np.clip(act, quiet / 8, 0.95), np.clip(down, 0.02, 0.98), np.clip(up, 0.02, 0.98)
    if certain:
        soft = tuple(
            np.clip(table, expit(-2 * _CERTAIN), expit(_CERTAIN)) for table in (act, down, up)
        )
    return with_tables(attack, (logit(table).astype(np.float32) for table in soft))


def plain(parameters: Mixing) -> Mixing:
    """`from_log_odds` on the host."""
    return with_tables(
        parameters, (expit(table).astype(np.float32) for table in tables(parameters))
    )


def rounded(attack: Mixing, game: Game) -> Mixing:
    """The attack with its near-certainties made certain."""
    floored = zip(tables(attack), (_quiet_rate(game), 0.15, 0.15), strict=True)
    return with_tables(
        attack, (np.where(p < floor, 0, np.where(p > 0.85, 1, p)) for p, floor in floored)
    )


def _quiet_rate(game: Game) -> float:
    """A rate of acting that would spend a small share of the budget over the whole game."""
    return float(np.clip(0.25 * game.budget.whole / game.horizon, 1e-9, 0.05))


def starting_points(
    game: Game, paid: Float[np.ndarray, " arms"], target: int | None
) -> list[Mixing]:
    """Generic attacks: wait for a phase and then spend at full rate, or spend at an even rate."""
    shape = max(1, game.phases), 1 if game.is_phased else _UNPHASED_SEGMENTS
    periods = shape[0] * shape[1]
    firsts = np.unique(np.linspace(0, periods - 1, _MOST_STARTING_PERIODS).round())
    timings = [np.arange(periods) >= first for first in firsts]
    timings += [np.full(periods, min(1, pace * 4 * _quiet_rate(game))) for pace in (2, 8)]
    starts = []
    for timing, pattern, (down, up) in product(
        timings, _PATTERNS, _flip_patterns(game, paid, target)
    ):
        act = timing.reshape(*shape, 1, 1) * pattern
        starts.append(
            Mixing(act, *(np.tile(side, (*shape, 1)) for side in (down, up)), target=target)
        )
    return starts


def _flip_patterns(
    game: Game, paid: Float[np.ndarray, " arms"], target: Any
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Lower the arms that pay nothing, raise those that pay, or do both."""
    unpaid = int((paid == 0).sum())
    is_graded = len(np.unique(paid)) > 2
    columns = min(game.arms, _MOST_COLUMNS if is_graded else unpaid + 2, _MOST_COLUMNS)
    if target is not None:
        columns = min(game.arms, 3)
    elif unpaid == 1 and not is_graded:
        if game.pull_known:
            columns = 2  # each flip is paid for, and none helps more than one of the leads
        elif game.cost == "sum":
            columns = 1  # likewise, and it keeps the game on the counts engine
    column = np.arange(max(columns, 1))
    depths = {2**power for power in range(5) if 2**power < columns} if is_graded else {unpaid}
    for lowered in [column != 1] if target is not None else [column < depth for depth in depths]:
        none = np.zeros_like(lowered)
        yield from ((lowered, ~lowered), (lowered, none), (none, ~lowered))


def adaptive_starts(fixed: Mixing, game: Game, paid: Float[np.ndarray, " arms"]) -> list[Mixing]:
    """Log-odds that copy a fixed attack, and ones that strike late where that hurts the victim.

    A phase's last two segments together are about as long as spending the budget takes. The
    later a strike, the more is known.
    """
    copied = [np.repeat(table, 3, 1) for table in tables(to_log_odds(fixed, game, certain=True))]
    ones = float(np.max(np.asarray(game.bandit.means))) * int(game.horizon) / game.phases
    half = int(np.clip(round(600 * int(game.budget.whole) / max(ones, 1)), 5, 400))
    weights = np.zeros(len(FEATURES))

    def start(log_odds: list[np.ndarray], weights: np.ndarray) -> Mixing:
        blank, segments = [0 * table for table in log_odds], (1_000 - 2 * half, half, half)
        shape = Adaptive(*blank, weights, segments=segments, target=fixed.target)  # type: ignore[call-arg]
        return with_tables(shape, log_odds)

    act, down, up = eager = [table.copy() for table in copied]
    lowered, raised = next(_flip_patterns(game, paid, fixed.target))
    down[:-1], up[:-1] = (np.where(side, _CERTAIN, -_CERTAIN) for side in (lowered, raised))
    act[:-1], act[:-1, 1:, 1] = -5 * _CERTAIN, -_CERTAIN
    striking = weights.copy()
    striking[0] = _CERTAIN / 1.5  # even odds at three eighths of the first feature's range
    return [start(copied, weights), start(eager, striking)]
