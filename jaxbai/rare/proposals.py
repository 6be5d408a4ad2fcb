"""The laws that a route's trials are drawn from: enough of them to cover its likely stories."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.special import expit, logit, rel_entr

from jaxbai.rare.explore import Explored, joined, take
from jaxbai.rare.host_game import HostGame
from jaxbai.rare.laws import MOST_TILT, log_odds_of_tail, shares_summing_to
from jaxbai.rare.routes import Route
from jaxbai.rare.saddle import Saddle
from jaxbai.rare.stories import Stories
from jaxbai.rare.trials import Proposal, log_ratio

_MOST_PROPOSALS = 16
_COVERED = 1.0  # nats by which a proposal may serve a story worse than the story's own would
_MISSED = 5.0  # likewise, past which trials would hardly ever find the story


class Cover(NamedTuple):
    """A route's proposals, the untilted game first, and whether they miss a story that matters."""

    proposals: list[Proposal]
    incomplete: bool


def cover(
    rng: np.random.Generator, host_game: HostGame, found: Explored, log_likeliest_route: float
) -> Cover:
    """Stories matter against `log_likeliest_route`, the least that its chance can be."""
    route, groups = found.route, found.groups
    paths = [route.as_sampled(group.saddle.path) for group in groups]
    own = [_proposals(host_game, route, *group) for group in groups]

    def served(proposals: list[Proposal]) -> Float[np.ndarray, " stories"]:
        pairs = zip(proposals, paths, strict=True)
        return np.concatenate([log_ratio(rng, host_game, each, path) for each, path in pairs])

    candidates, merit = joined(own), np.concatenate([group.merit for group in groups])
    # An unlikely story can bear heavier weights, unless it stands for one choice among many arms.
    needed, log_arms = served(own), np.log(host_game.sizes[0])
    if found.log_bound > -np.inf:
        bounds = np.concatenate([group.saddle.log_bound for group in groups])
        likeliest = max(found.log_bound, log_likeliest_route - (found.log_most - found.log_bound))
        needed -= np.maximum(likeliest - bounds - log_arms, 0)
    proposals = [Proposal.untilted(route.phases, host_game.sizes[0])]
    deficit = np.full(len(merit), np.inf)
    while len(proposals) <= _MOST_PROPOSALS and (deficit > _COVERED).any():
        waiting = np.flatnonzero(deficit > _COVERED)
        story = waiting[merit[waiting].argmax()]
        proposals.append(take(candidates, [story]))
        deficit = np.minimum(deficit, needed - served([proposals[-1]] * len(paths)))
        deficit[story] = 0
    matters = merit > merit.max() - log_arms - _MISSED
    return Cover(proposals, bool((deficit[matters] > _MISSED).any()))


def _proposals(host_game: HostGame, route: Route, stories: Stories, saddle: Saddle) -> Proposal:
    """Each story's tilts, with other arms free to stand in for those that it lifts past the cut."""
    pushes, lifts, chances = saddle.pushes.copy(), *np.zeros((2, *saddle.pushes.shape))
    good = len(route.dropped_in)
    for phase in set(route.dropped_in):
        level = saddle.levels[phase].clip(1e-12, 1 - 1e-12)
        active, kept = saddle.active[phase, good:], saddle.sides[phase, good:] > 0
        shown = np.where(active, saddle.scores[phase, good:], host_game.means[good:, None])
        # An arm's unpushed mean is taken as that of the coin which its push brings to the level.
        pushed = kept & (pushes[phase, good:] > 0)
        means = np.where(pushed, expit(logit(level) - pushes[phase, good:]), shown)
        means = means.clip(1e-15, 1 - 1e-15)
        lift = logit(level) - logit(means)
        cost = rel_entr(level, means) + rel_entr(1 - level, 1 - means)
        odds = log_odds_of_tail(cost * host_game.expected_pulls[phase], lift)
        # An arm that could do better than the story's own has a story of its own.
        odds = np.where(kept, odds, np.minimum(odds, np.where(kept, odds, np.inf).min(0)))
        # Any arm can stand in that is active when the score starts to count.
        eligible = host_game.parts.score.counted(saddle.active)[phase, good:] > 0
        for story in range(len(level)):
            count, counted = int(kept[:, story].sum()), eligible[:, story]
            chances[phase, good:, story] = shares_summing_to(count, odds[:, story], counted)
        lifts[phase, good:] = np.where(kept & ~pushed, 0, lift.clip(0, MOST_TILT / 2))
        pushes[phase, good:] = np.minimum(pushes[phase, good:], 0)
    chances = np.where(lifts > 0, chances, 0)
    return Proposal(pushes, lifts, chances, saddle.levels, saddle.price, stories.key_shifts)
