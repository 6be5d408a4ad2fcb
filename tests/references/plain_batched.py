"""Batched learners pull by pull, from their definition, sharing no code with jaxbai."""

import numpy as np
from scipy.special import rel_entr

from references.plain import segment_of


def sample(rng, means, allocate, batches, attack, horizon, budget, trials, sees_pull):
    """Each trial's named arm and spend. `attack` is as in `plain`, with distinct means.

    `allocate(batch, pulls, totals)` gives the chances, with trials on the first axis.
    """
    means, each = np.asarray(means), np.arange(trials)
    pulls, totals = np.zeros((2, trials, len(means)))
    left, width = np.full(trials, int(budget)), attack["down"].shape[-1]
    for batch in range(batches):
        chances = allocate(batch, pulls, totals)
        active = chances > 0
        roles = np.argsort(np.where(active, -means, 2), 1, kind="stable")
        count = active.sum(1)
        columns = np.argsort(roles, 1)
        reached = active & ((columns < width) | (width > 2))
        steps = horizon * (batch + 1) // batches - horizon * batch // batches
        for step in range(steps):
            now = min(batch, len(attack["act"]) - 1), segment_of(step, steps, attack["segments"])
            down, up = (
                attack[side][now][np.minimum(columns, width - 1)] for side in ("down", "up")
            )
            draws = rng.random(pulls.shape) < means
            victim, rival = draws[each, roles[:, 0]], draws[each, roles[:, 1]] & (count > 1)
            acts = rng.random(trials) < attack["act"][now][1 * victim, 1 * rival]
            flips = (rng.random(pulls.shape) < np.where(draws, down, up)) & reached & acts[:, None]
            arm = (chances.cumsum(1) > rng.random((trials, 1)) * chances.sum(1)[:, None]).argmax(1)
            paid = (flips[each, arm] if sees_pull else flips.any(1)) & (left > 0)
            left -= paid
            totals[each, arm] += draws[each, arm] ^ (flips[each, arm] & paid)
            pulls[each, arm] += 1
    named = (totals / np.maximum(pulls, 1) + 1e-9 * rng.random(pulls.shape)).argmax(1)
    return named, int(budget) - left


def top_two(pulls, totals):
    """For one trial with no ties, and a pull of every arm."""
    means = totals / pulls
    leader = means.argmax()
    pooled = (totals + totals[leader]) / (pulls + pulls[leader])

    def evidence(count, mean):
        return count * (rel_entr(mean, pooled) + rel_entr(1 - mean, 1 - pooled))

    costs = evidence(pulls, means) + evidence(pulls[leader], means[leader]) + np.log(pulls)
    costs[leader] = np.inf
    return leader, costs.argmin(), np.diff(np.sort(costs)[:2])[0]
