"""Gives a search's games one shape, since a small game takes longer to compile than to search."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Int, PRNGKeyArray

from jaxbai.adversaries.coupling import Coupling
from jaxbai.adversaries.flips import Allowances, FlipPlan, Flips
from jaxbai.adversaries.planned import Planned, Standing
from jaxbai.bandits.bernoulli import Bernoulli
from jaxbai.engine.simulation import Simulation
from jaxbai.inputs import checks
from jaxbai.inputs.limits import MAX_BUDGET
from jaxbai.learners.in_phases import Parts, PhasedPolicy
from jaxbai.learners.schedule import Listed
from jaxbai.learners.score import RealisedMean
from jaxbai.search.family import Attack
from jaxbai.search.rules import FINE_SEGMENTS

_MOST_PHASES, _MOST_ROWS = 128, 2_048  # The rows are arms × phases.
_LEAST_PHASES, _SEGMENTS = 8, 8  # Games are padded to at least so many phases and segments.
_BY_PHASE = "act", "down", "up", "flips", "is_on"


def is_small(game: Simulation) -> bool:
    fits = 0 < game.phases <= _MOST_PHASES and game.arms * game.phases <= _MOST_ROWS
    return game.engine == "counts" and fits


def room_for_phases(game: Simulation) -> int:
    if not can_pad(game):
        return game.phases
    return max(_LEAST_PHASES, 1 << (game.phases - 1).bit_length())


class Shape:
    """One shape for games with one allocation and kind of score, under attacks of several kinds."""

    def __init__(self, game: Simulation, examples: Sequence[Attack]) -> None:
        self._phases = room_for_phases(game)
        # Blocks get the most segments that any game of them has, since a CPU skips the empty ones.
        self._segments = FINE_SEGMENTS if game.on_cpu and game.policy.foreseeable else _SEGMENTS
        coupling = Coupling().for_phases(game.phases)
        widened = (_widened(each, self._phases, self._segments) for each in (coupling, *examples))
        self._examples = {kind_of(each): each for each in widened}

    def given_to(self, game: Simulation) -> Simulation:
        """A game with the same law, in this shape if its attack is of one of the kinds."""
        attack = _widened(game.strategy, self._phases, self._segments)
        if (kind := kind_of(attack)) not in self._examples:
            return game
        attacks = self._examples | {kind: attack}
        most = max(len(each.segment_weights) for each in attacks.values())
        segments = _extended(np.asarray(attack.segment_weights, np.int32), most)
        chosen = checks.integers(list(attacks).index(kind))
        if can_pad(game):
            game = _with_either_score(padded(game, (game.arms,) * self._phases + (game.top,)))
        return replace(game, held_strategy=Repertoire(tuple(attacks.values()), chosen, segments))


def _with_either_score(game: Simulation) -> Simulation:
    """Against an adversary that sees random pulls, those are drawn whether or not they are read."""
    if not game.pull_known or game.policy.foreseeable or not (score := game.parts.score).is_ratio:
        return game
    is_total = np.bool_(not score.needs_pulls)
    either = RealisedMean(True, really_cumulative=score.really_cumulative, really_total=is_total)
    return replace(game, held_policy=PhasedPolicy(game.parts._replace(score=either)))


def with_usual_phases(game: Simulation) -> Simulation:
    """For Gaussian arms, on which a search has just one kind of attack."""
    if not can_pad(game):
        return game
    phases = room_for_phases(game)
    game = replace(game, held_strategy=_widened(game.strategy, phases))
    return padded(game, (game.arms,) * phases + (game.top,))


def _widened(attack: Attack, phases: int, segments: int = _SEGMENTS) -> Attack:
    def widened(path: Any, leaf: Any) -> Any:
        name = path[-1].name
        if name == "segments":
            return _extended(leaf, max(len(leaf), segments))
        return _extended(np.asarray(leaf), phases) if name in _BY_PHASE else leaf

    return jax.tree.map_with_path(widened, attack)


def _extended(rows: np.ndarray, count: int) -> Any:
    return np.concatenate([rows, np.zeros((count - len(rows), *rows.shape[1:]), rows.dtype)])


def kind_of(attack: Attack) -> Hashable:
    """Attacks of one kind differ only in their numbers."""
    leaves, structure = jax.tree.flatten(attack)
    return structure, tuple(np.shape(leaf) for leaf in leaves)


def padded(game: Simulation, limits: tuple[int, ...]) -> Simulation:
    """A game with the same law at its own horizon, whose phases have room for `limits` arms.

    Its attack must be set again with `Game.against`, since that depends on the number of phases.
    """
    (_, allocation, score), bandit = game.parts, game.bandit
    spare = len(limits) - len(game.sizes)
    sizes = np.array(game.sizes + (game.top,) * spare, np.int32)
    assert spare >= 0 and (sizes <= limits).all() and can_pad(game)
    if limits[0] > game.arms:
        # The counts engine starts with the arms of highest mean, so it never plays these zeros.
        assert np.min(bandit.means) > 0
        bandit = Bernoulli(np.pad(bandit.exact_means(), (0, limits[0] - game.arms)))
    lengths = np.int32([*game.parts.host_lengths(game.horizon), *[0] * spare])  # type: ignore[arg-type]
    either = replace(score, cumulative=True, really_cumulative=np.bool_(score.cumulative))
    parts = Parts(Listed(limits, sizes, lengths), allocation, either)  # type: ignore[arg-type]
    return replace(game, bandit=bandit, held_policy=PhasedPolicy(parts))


def can_pad(game: Simulation) -> bool:
    """A phase with only the named arms would be taken for padding."""
    return game.is_phased and game.engine == "counts" and game.top not in game.sizes[:-1]


class Repertoire(Planned):
    """Plays one of its attacks, all of which make whole flips.

    Attributes:
        attacks: one of each kind.
        chosen: the number of the one that plays.
        segments: that one's segments, followed by empty ones.
    """

    plans_tiles: ClassVar[bool] = True
    attacks: tuple[Planned, ...]
    chosen: Int[Array, ""]
    segments: Int[Array, " segments"]

    def private_draw(self, key: PRNGKeyArray) -> Any:
        """At most one kind makes any."""
        return next(filter(None, (each.private_draw(key) for each in self.attacks)), None)

    @property
    def has_allowances(self) -> bool:
        return any(each.has_allowances for each in self.attacks)

    @property
    def flips_one_arm(self) -> bool:
        return all(each.flips_one_arm for each in self.attacks)

    reaches_all = True

    @property
    def segment_weights(self) -> Int[Array, " segments"]:
        return self.segments

    @property
    def target_arm(self) -> Int[Array, ""]:
        return jnp.stack([jnp.int32(each.target_arm) for each in self.attacks])[self.chosen]

    @property
    def reads_history(self) -> bool:
        return any(each.reads_history for each in self.attacks)

    def is_sound(self, arms: int) -> Bool[Array, ""]:
        return jnp.stack([each.is_sound(arms) for each in self.attacks])[self.chosen]

    def plan(self, standing: Standing) -> FlipPlan:
        plans = [partial(self._in_full, each, standing) for each in self.attacks]
        return lax.switch(self.chosen, plans)

    def _in_full(self, attack: Planned, standing: Standing) -> FlipPlan:
        """An attack's plan, with every part that another's may have."""
        plan, none = attack.plan_tile(standing), jnp.zeros_like(standing.ranks)
        if len(plan.slots) == 1:
            slots = jnp.concatenate([plan.slots, jnp.int32(plan.slots == 0)])
            pair = Flips(*(jnp.pad(side, ((0, 1), (0, 0))) for side in plan.pair))
            plan = plan._replace(slots=slots, pair=pair)
        usual: dict[str, Any] = {
            "others": Flips(jnp.float32(none), jnp.float32(none)),
            "most_steps": none[0] + MAX_BUDGET,
            "allowances": Allowances(none, none) if self.has_allowances else None,
        }
        return plan._replace(
            **{name: x for name, x in usual.items() if getattr(plan, name) is None}
        )
