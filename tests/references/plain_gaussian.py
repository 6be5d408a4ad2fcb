"""Games on Gaussian arms, pull by pull in float64, with a row for each trial. No jaxbai here."""

from itertools import pairwise

import numpy as np
from scipy.stats import norm


class Arena:
    """`shifts` has what the attack would add to each arm, on every step on which it may."""

    def __init__(self, rng, means, sd, shifts, budget, cost="max", sees_pull=False):
        self.rng, self.means, self.sd, self.shifts = rng, np.asarray(means), np.asarray(sd), shifts
        self.left, self.cost, self.sees_pull = np.full(len(means), float(budget)), cost, sees_pull
        self.trials = np.arange(len(means))
        self.pulls, self.totals = np.zeros((2, *self.means.shape))

    def pull(self, chances):
        arm = (self.rng.random((len(chances), 1)) > chances.cumsum(1)[:, :-1]).sum(1)
        is_pulled = np.arange(chances.shape[1]) == arm[:, None]
        shifts = np.where(is_pulled if self.sees_pull else chances > 0, self.shifts, 0)
        cost = abs(shifts).sum(1) if self.cost == "sum" else abs(shifts).max(1)
        paid = cost <= self.left + 1e-9
        self.left -= paid * cost
        rewards = self.rng.normal(self.means, self.sd) + paid[:, None] * shifts
        self.pulls += is_pulled
        self.totals += is_pulled * rewards

    def shown_means(self):
        return np.where(self.pulls > 0, self.totals / np.maximum(self.pulls, 1), -np.inf)

    def ranks(self, scores, active):
        return np.lexsort((self.rng.random(scores.shape), -scores, ~active)).argsort(1)


def phased(arena, horizon, keep, blocks=False, realised=False, cumulative=False):
    active = np.ones(arena.means.shape, bool)
    sizes, length = [active.shape[1], *keep, 1], horizon // (len(keep) + 1)
    for size, kept in pairwise(sizes):
        if not cumulative:
            arena.pulls[:] = arena.totals[:] = 0
        places = arena.ranks(np.zeros(active.shape), active)
        for step in range(length - length % size * blocks):
            arena.pull(1.0 * (places == step // (length // size)) if blocks else active / size)
        active = arena.ranks(arena.shown_means() if realised else arena.totals, active) < kept
    return active.argmax(1)


def thompson_chances(arena):
    """By the midpoint rule on a fine grid."""
    means, deviations = arena.shown_means(), arena.sd / np.sqrt(arena.pulls)
    quantiles = norm.ppf((np.arange(200) + 0.5) / 200)
    draws = means[..., None] + deviations[..., None] * quantiles
    below = norm.cdf(draws[:, :, None], means[:, None, :, None], deviations[:, None, :, None])
    others = ~np.eye(means.shape[1], dtype=bool)[None, :, :, None]
    chances = np.where(others, below, 1).prod(2).mean(-1) + 1e-12
    return chances / chances.sum(1, keepdims=True)


def top_two_chances(arena):
    means, variances, trials = arena.shown_means(), arena.sd**2 / arena.pulls, arena.trials
    leader = means.argmax(1)
    evidence = (means[trials, leader, None] - means) ** 2 / 2
    evidence /= variances[trials, leader, None] + variances
    evidence[trials, leader] = np.inf
    chances = np.zeros(means.shape)
    chances[trials, leader] = chances[trials, (evidence + np.log(arena.pulls)).argmin(1)] = 0.5
    return chances


def batched(arena, horizon, batches, allocate):
    for batch in range(batches):
        unpulled = arena.pulls == 0
        with np.errstate(all="ignore"):
            first = unpulled / unpulled.sum(1, keepdims=True)
            chances = np.where(unpulled.any(1, keepdims=True), first, allocate(arena))
        for _ in range(horizon * batch // batches, horizon * (batch + 1) // batches):
            arena.pull(chances)
    return arena.shown_means().argmax(1)
