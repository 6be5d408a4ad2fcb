"""Exact failure probabilities of small games, as sums in float64."""

from functools import cache
from itertools import combinations, pairwise, permutations

import numpy as np
from scipy import stats

from references import plain


def kept_law(means, pulls, keep):
    """The chance of each kept subset when every arm has `pulls`, with fair ties.

    Adding a uniform fraction to each total breaks ties. The integral over the fraction of the
    highest dropped total is of a polynomial, so Gauss-Legendre is exact.
    """
    nodes, weights = np.polynomial.legendre.leggauss(len(means))
    part, totals = (nodes[:, None] + 1) / 2, np.arange(pulls + 1)
    laws = [stats.binom(pulls, mean) for mean in means]
    below = [law.cdf(totals - 1) + part * law.pmf(totals) for law in laws]
    above = [law.sf(totals) + (1 - part) * law.pmf(totals) for law in laws]
    chances = {}
    for kept in combinations(range(len(means)), keep):
        dropped, chances[kept] = set(range(len(means))) - set(kept), 0.0
        for top in dropped:
            factors = [above[i] for i in kept] + [below[i] for i in dropped - {top}]
            chances[kept] += weights @ (np.prod(factors, 0) @ laws[top].pmf(totals)) / 2
    return chances


def halving_failure(means, horizon, good=1):
    """P[SH names none of the first `good` arms]."""
    sizes = [len(means)]
    while sizes[-1] > 1:
        sizes.append(-(-sizes[-1] // 2))
    law = {tuple(range(len(means))): 1.0}
    for size, keep in pairwise(sizes):
        after = {}
        for active, before in law.items():
            pulls = horizon // (len(sizes) - 1) // size
            for kept, chance in kept_law([means[arm] for arm in active], pulls, keep).items():
                arms = tuple(active[slot] for slot in kept)
                after[arms] = after.get(arms, 0) + before * chance
        law = after
    return sum(chance for (arm,), chance in law.items() if arm >= good)


def two_arm_pss_failure(means, horizon, budget=0):
    """Against the attack that swaps every draw of (1, 0) while it can, step by step."""
    best, other = means
    law = np.zeros((budget + 1, 2 * horizon + 1))  # by flips left, and the best arm's lead
    law[budget, horizon] = 1
    both, swap, reverse = best * other, best * (1 - other), (1 - best) * other
    for _ in range(horizon):
        up, down = np.roll(law, 1, 1) / 2, np.roll(law, -1, 1) / 2
        after = (1 - both - swap - reverse) * law + both * (up + down) + reverse * (down + law / 2)
        after[0] += swap * (up + law / 2)[0]
        after[:-1] += swap * (down + law / 2)[1:]
        law = after
    return law[:, :horizon].sum() + law[:, horizon].sum() / 2


def first_phase_loss(best, rest, arms, pulls, keep):
    """P[at least `keep` of the equal rivals beat the best arm]."""
    nodes, weights = np.polynomial.legendre.leggauss(arms)
    totals, rival = np.arange(pulls + 1), stats.binom(pulls, rest)
    beats = rival.sf(totals) + (nodes[:, None] + 1) / 2 * rival.pmf(totals)
    return (
        weights
        @ stats.binom.sf(keep - 1, arms - 1, np.minimum(beats, 1))
        @ stats.binom.pmf(totals, pulls, best)
        / 2
    )


def attacked_failure(means, sizes, in_blocks, attack, horizon, budget, cumulative=False):
    """P[the first arm isn't named], from the joint law of the totals and the budget left.

    Means must be distinct and falling. Every term is positive, so a tiny result is accurate.
    """
    means = np.asarray(means)

    def after_step(law, outcomes, roles):
        widths = [(0, int(axis in roles)) for axis in range(law.ndim)]
        after = np.pad(0 * law, widths)
        for (role, drew, shows, wanted), chance in outcomes.items():
            place = [slice(0, size) for size in law.shape[:-1]]

            def add(shown, flips, part, role=role, place=place):
                place[role] = slice(shown, shown + law.shape[role])
                after[(*place, flips)] += part

            if wanted:
                add(shows, slice(0, -1), chance * law[..., 1:])
            spared = slice(0, 1 if wanted else None)
            add(drew, spared, chance * law[..., spared])
        return after

    def failure(phase, active, law):
        if 0 not in active or len(active) == 1:
            return law.sum() * (0 not in active)
        size, keep = sizes[phase : phase + 2]
        roles = plain.roles_of(active, means, attack["target"])
        steps = horizon // (len(sizes) - 1)
        steps -= steps % size if in_blocks else 0
        step_law = cache(
            lambda segment, pulled: plain.step_law(
                means[roles], *plain.flips_of(attack, phase, segment, size), pulled
            )
        )
        orders, end = list(permutations(range(size))) if in_blocks else [None], 0
        for order in orders:
            now = law.transpose(*map(active.index, roles), size) / len(orders)
            for step in range(steps):
                pulled = order[step * size // steps] if in_blocks else None
                outcomes = step_law(plain.segment_of(step, steps, attack["segments"]), pulled)
                now = after_step(now, outcomes, [pulled] if in_blocks else range(size))
            end = end + now
        totals, subsets = np.indices(end.shape[:-1]), list(combinations(range(size), keep))
        sums = np.array([totals[list(kept)].sum(0) for kept in subsets])
        shares, found = (sums == sums.max(0)) / (sums == sums.max(0)).sum(0), 0.0
        for kept, share in zip(subsets, shares, strict=True):
            rest = (end * share[..., None]).sum(tuple(set(range(size)) - set(kept)))
            rest = rest if cumulative else rest.sum(tuple(range(keep)), keepdims=True)
            found += failure(phase + 1, [roles[role] for role in kept], rest)
        return found

    start = np.zeros((1,) * len(means) + (budget + 1,))
    start[..., budget] = 1
    return failure(0, list(range(len(means))), start)


def more_zeros(pulls, own, rival):
    """P[an arm loses], from the two chances of a 0, which float64 holds where means near 1."""
    zeros = np.arange(int(3 * pulls * rival + 200))
    own, rival = stats.binom(pulls, own), stats.binom(pulls, rival)
    return own.pmf(zeros) @ (rival.cdf(zeros - 1) + rival.pmf(zeros) / 2)


def zeros_first_phase_loss(means, pulls, budget):
    """P[the first of two blocks loses], when Zeros takes its 1s from whichever comes first."""
    best, other = np.ogrid[: pulls + 1, : pulls + 1]
    law = stats.binom.pmf(best, pulls, means[0]) * stats.binom.pmf(other, pulls, means[1])

    def shown(first, second):
        return np.maximum(first - budget, 0), np.maximum(second - np.maximum(budget - first, 0), 0)

    orders = shown(best, other), shown(other, best)[::-1]
    return sum((law * ((own < rival) + (own == rival) / 2)).sum() for own, rival in orders) / 2
