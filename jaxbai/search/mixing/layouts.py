"""Which arms a game's attacks must be able to tell apart."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from jaxbai.engine.game import Game

_MOST_ENTRIES, _LEAST_CAP, _MOST_GRADED_COLUMNS = 2**14, 32, 128  # These bound a table's size.
_TIERS = 16
_FIRST_TARGETS, _MOST_TARGETS = 4, 128


class Layout(NamedTuple):
    """The columns of a `Mixing` attack, and the choices of a start on them.

    A *depth* is how many columns are lowered, from the best arms down. The first targets and
    depths are tried in every combination, and the others one change at a time.
    """

    columns: int
    first_depths: list[int]
    first_targets: list[int | None]
    targets: list[int | None]
    tiers: Int[np.ndarray, " tiers"] | None = None

    @property
    def rival_column(self) -> int:
        return 1 if self.tiers is None else 0


def layouts_for(
    game: Game, payoffs: Float[np.ndarray, " arms"], target: int | None, only: str | None
) -> list[Layout]:
    """`payoffs` is what the attacker gets if each arm is named."""
    means = np.asarray(game.bandit.means)
    if target is not None:
        # The attack starts by lowering the arms ahead of the target, or all the others. It can
        # tell them apart by their places among the active arms, or by tiers of the means.
        ahead = int((means >= means[target]).sum())  # counting the target
        slots = Layout(_capped(game, ahead + 1), [ahead - 1, game.arms], [target], [target])
        tiers = _tiers(means, means[target])
        depth = int((tiers.cumsum() <= ahead).sum())
        return [slots, Layout(_TIERS + 1, [depth, _TIERS], [target], [target], tiers)]
    if is_one_victim(payoffs):
        return _against_one_victim(game, only)
    good, targets = int((payoffs == 0).sum()), worthwhile_targets(means, payoffs)
    if len(np.unique(payoffs)) <= 2:
        # Every bad arm pays the same. The attack lowers the good arms and raises the next active
        # one, or a target. The tiers keep good and bad arms apart after some have been dropped.
        columns, tiers = _capped(game, good + 2), np.array([good, game.arms - good])
        return [
            Layout(columns, [good], [None], [None]),
            Layout(columns, [good], targets[:1], targets),
            Layout(3, [1], targets[:1], targets, tiers),
        ]
    # The payoff grows with the gap, so the best target is the worst that the budget can carry.
    columns = _capped(game, max(good + 2, _MOST_GRADED_COLUMNS))
    levels = np.linspace(0, payoffs.max(), _FIRST_TARGETS + 1)[1:]
    nearest = np.abs(payoffs[targets][:, None] - levels).argmin(0)
    first = [targets[index] for index in np.unique(nearest)]
    return [
        Layout(columns, [good, *(4**power for power in range(1, 4))], [None], [None]),
        Layout(columns, [good], first, targets),
        Layout(_TIERS + 1, [1, _TIERS // 2], first, targets, _tiers(means, means.max())),
    ]


def is_one_victim(payoffs: Float[np.ndarray, " arms"]) -> bool:
    """Whether all that matters is to stop one arm from being named."""
    return (payoffs < payoffs.max()).sum() <= 1


def _against_one_victim(game: Game, only: str | None) -> list[Layout]:
    """No target can do more here than the next best of the active arms."""

    def untargeted(columns: int) -> Layout:
        return Layout(min(columns, game.arms), [1], [None], [None])

    if game.pull_known:
        # Each flip is paid for, and lowering the victim is the best buy. Where that isn't allowed,
        # the attack needs a third column, to raise all the other arms.
        return [untargeted(3 if only == "up" else 2)]
    if game.rules.cost == "max":
        return [untargeted(3)]
    # Flipping two arms costs as much as two steps, and one arm keeps to the counts engine.
    # With no tiers, the only column is the rival's.
    victim, rival = untargeted(1), untargeted(1)._replace(tiers=np.zeros(0))
    return {"down": [victim], "up": [rival], None: [victim, rival]}[only]


def _capped(game: Game, columns: int) -> int:
    return min(game.arms, max(3, columns), max(_LEAST_CAP, _MOST_ENTRIES // max(1, game.phases)))


def worthwhile_targets(means: Float[np.ndarray, " arms"], payoffs: np.ndarray) -> list:
    """One arm for each mean that pays, the highest first."""
    paying = np.flatnonzero(payoffs > 0)
    distinct = paying[np.unique(-means[paying], return_index=True)[1]]
    return evenly(distinct.tolist(), _MOST_TARGETS)


def _tiers(means: Float[np.ndarray, " arms"], last_ahead: float) -> Int[np.ndarray, " tiers"]:
    """Even bands of the means, with further cuts below the best and below `last_ahead`.

    Some may be empty, since a fixed number of tiers shares one compilation.
    """
    floors = np.append(np.linspace(means.max(), means.min(), _TIERS - 1), last_ahead)
    return np.diff([0, *sorted((means >= floor).sum() for floor in floors)])


def evenly(items: list, most: int) -> list:
    """At most `most` of the items, with the first and the last among them."""
    places = np.unique(np.linspace(0, len(items) - 1, min(most, len(items))).round())
    return [items[int(place)] for place in places]
