"""The laws that a route's trials are drawn from: enough of them to cover its likely stories."""

from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Float
from scipy.special import expit, logit, rel_entr

from jaxbai.rare.laws import MOST_TILT, log_odds_of_tail, shares_summing_to
from jaxbai.rare.routes import Route
from jaxbai.rare.saddle import WINDOW, Saddle, solve
from jaxbai.rare.setting import Setting
from jaxbai.rare.stories import Stories, chapters
from jaxbai.rare.trials import Proposal, log_ratio

_MOST_STORIES, _LEAST_STORIES, _STORY_ELEMENTS = 128, 8, 2**14
_GENERATIONS, _PARENTS = 3, 8
_MOST_PROPOSALS = 16
_COVERED = 1.0  # nats by which a proposal may serve a story worse than the story's own would
_UNCOVERED = 5.0  # likewise, past which the story counts as missed
_UNUSUAL_BLOCK = 0.5  # nats charged for each block that a story moves to an end of the order


class Cover(NamedTuple):
    """A route's proposals, the untilted game first, and what its stories say of its chance.

    `log_bound` is the likeliest story's bound, and `log_least` is about the least that its true
    chance can be. `log_missed` is the bound of the likeliest story that no proposal covers.
    """

    proposals: list[Proposal]
    log_bound: float
    log_least: float
    log_missed: float


def cover(rng: np.random.Generator, setting: Setting, route: Route) -> Cover:
    found = _explore(rng, setting, route)
    best = max(saddle.log_bound.max() for _, saddle in found)
    # Where no story can happen, one is still tried, in case they are all mistaken.
    chosen = [(saddle.log_bound >= best - WINDOW) for _, saddle in found]
    if best == -np.inf:
        chosen = [np.arange(len(chosen[0])) == 0] + [0 * each > 0 for each in chosen[1:]]
    pools = [_take(each, mask) for each, mask in zip(found, chosen, strict=True) if mask.any()]
    paths = [route.as_sampled(saddle.path) for _, saddle in pools]
    own = [_proposals(setting, route, *pool) for pool in pools]
    stories, saddle = _joined([(each, solved._replace(path=[])) for each, solved in pools])

    def served(proposals: list[Proposal]) -> Float[np.ndarray, " stories"]:
        pairs = zip(proposals, paths, strict=True)
        return np.concatenate([log_ratio(rng, setting, each, path) for each, path in pairs])

    ideal, candidates, merit = served(own), _joined(own), _merit(stories, saddle)
    proposals, deficit = [Proposal.untilted(route.phases, setting.sizes[0])], np.inf + 0 * ideal
    while len(proposals) <= _MOST_PROPOSALS and (deficit > _COVERED).any():
        waiting = np.flatnonzero(deficit > _COVERED)
        story = waiting[merit[waiting].argmax()]
        proposals.append(_take(candidates, [story]))
        deficit = np.minimum(deficit, ideal - served([proposals[-1]] * len(paths)))
        deficit[story] = 0
    # The bounds take the order of the blocks as given, and a few of them may have to fall right.
    orders = 3 * np.log(setting.sizes[: route.phases]).sum() * setting.cells.ordered
    least = (saddle.log_bound - saddle.log_slack).max() - orders
    return Cover(
        proposals, best, least, saddle.log_bound[deficit > _UNCOVERED].max(initial=-np.inf)
    )


def _explore(
    rng: np.random.Generator, setting: Setting, route: Route
) -> list[tuple[Stories, Saddle]]:
    """Random stories and then, if there is an attack, variations on the likeliest so far."""
    elements = sum(setting.sizes[: route.phases]) * (setting.game.segments + 1)
    count = int(np.clip(_STORY_ELEMENTS // elements, _LEAST_STORIES, _MOST_STORIES))
    found: list[tuple[Stories, Saddle]] = []
    for _ in range(_GENERATIONS if setting.budget else 1):
        stories = Stories.random(rng, setting, route, count)
        if found:
            merit = np.concatenate([_merit(*each) for each in found])
            parents = rng.choice(np.argsort(-merit)[:_PARENTS], count)
            stories = _take(_joined([each for each, _ in found]), parents).varied(rng, stories)
        found.append((stories, solve(setting, stories, chapters(setting, route, stories))))
    return found


def _merit(stories: Stories, saddle: Saddle) -> Float[np.ndarray, " stories"]:
    return saddle.log_bound - _UNUSUAL_BLOCK * (stories.key_shifts != 0).sum((0, 1))


def _proposals(setting: Setting, route: Route, stories: Stories, saddle: Saddle) -> Proposal:
    """Each story's tilts, with other arms free to stand in for those that it lifts past the cut."""
    pushes, lifts, chances = saddle.pushes.copy(), *np.zeros((2, *saddle.pushes.shape))
    good = len(route.dropped_in)
    for phase in set(route.dropped_in):
        level = saddle.levels[phase].clip(1e-12, 1 - 1e-12)
        active, kept = saddle.active[phase, good:], saddle.sides[phase, good:] > 0
        shown = np.where(active, saddle.scores[phase, good:], setting.means[good:, None])
        # An arm's unpushed mean is taken as that of the coin which its push brings to the level.
        pushed = kept & (pushes[phase, good:] > 0)
        means = np.where(pushed, expit(logit(level) - pushes[phase, good:]), shown)
        means = means.clip(1e-15, 1 - 1e-15)
        lift = logit(level) - logit(means)
        cost = rel_entr(level, means) + rel_entr(1 - level, 1 - means)
        odds = log_odds_of_tail(cost * setting.expected_pulls[phase], lift)
        # An arm that could do better than the story's own has a story of its own.
        odds = np.where(kept, odds, np.minimum(odds, np.where(kept, odds, np.inf).min(0)))
        for story in range(len(level)):
            counted = active[:, story] | setting.cumulative
            count = kept[:, story].sum()
            chances[phase, good:, story] = shares_summing_to(count, odds[:, story], counted)
        lifts[phase, good:] = np.where(kept & ~pushed, 0, lift.clip(0, MOST_TILT / 2))
        pushes[phase, good:] = np.minimum(pushes[phase, good:], 0)
    chances = np.where(lifts > 0, chances, 0)
    return Proposal(pushes, lifts, chances, saddle.levels, saddle.price, stories.key_shifts)


def _take(tree: Any, index: Any) -> Any:
    return jax.tree.map(lambda array: array[..., index], tree)


def _joined(trees: list[Any]) -> Any:
    return jax.tree.map(lambda *arrays: np.concatenate(arrays, -1), *trees)
