"""The game written straight from its definition, sharing no code with jaxbai.

An attack is a dict of `act`, `down`, `up`, `segments` and `target`, as for `Mixing`. For `sample`
it may also hold `tiers`.
"""

import math
from collections import defaultdict
from fractions import Fraction
from itertools import combinations, pairwise, permutations, product

import numpy as np


def schedule(arms, u):
    sizes = [arms]
    while sizes[-1] > 1:
        sizes.append(math.ceil(arms / Fraction(str(u)) ** len(sizes)))
    return sizes


def segment_of(step, steps, weights):
    return sum(step >= steps * sum(weights[:i]) // sum(weights) for i in range(1, len(weights)))


def roles_of(active, means, target):
    """The active arms as victim, rival and then the others. Means must be distinct."""
    roles = sorted(active, key=lambda arm: -means[arm])
    if target in roles:
        roles.remove(target)
        roles.insert(1, target)
    return roles


def flips_of(attack, phase, segment, size):
    def widen(row):
        rest = row[-1] if len(row) > 2 else 0.0
        return np.array([*row, *[rest] * size][:size])

    return attack["act"][phase, segment], *(
        widen(attack[s][phase, segment]) for s in ("down", "up")
    )


def flips_by_tier(attack, phase, segment, roles, means):
    """`down` and `up` for each trial's arms, which stand in the order of their roles."""
    by_rank = np.repeat(np.arange(len(attack["tiers"])) + 1, attack["tiers"])
    by_rank = np.append(by_rank, [-1] * len(means)).astype(int)  # -1 picks the 0 appended below.
    column = by_rank[np.argsort(np.argsort(-means))[roles]]
    if attack["target"] is None:
        column[:, 1:2] = 0
    else:
        column[roles == attack["target"]] = 0
    return (np.append(attack[side][phase, segment], 0)[column] for side in ("down", "up"))


def sample(rng, means, sizes, in_blocks, attack, horizon, budget, trials, **rules):
    """Each trial's output and spend, pull by pull.

    `rules` may hold `cost`, `sees_pull`, `shares`, `realised` and `cumulative`.
    """
    means, each_trial = np.asarray(means), np.arange(trials)
    active, left = np.tile(np.arange(len(means)), (trials, 1)), np.full(trials, int(budget))
    shares = [Fraction(str(share)) for share in rules.get("shares", [1] * (len(sizes) - 1))]
    totals, pulls = np.zeros((2, trials, len(means)))
    for phase, (size, keep) in enumerate(pairwise(sizes)):
        steps = math.floor(horizon * shares[phase] / sum(shares))
        steps -= steps % size if in_blocks else 0
        roles = np.array([roles_of(arms, means, attack["target"]) for arms in active.tolist()])
        order = np.argsort(rng.random(roles.shape))
        if not rules.get("cumulative"):
            totals, pulls = 0 * totals, 0 * pulls
        for step in range(steps):
            segment = segment_of(step, steps, attack["segments"])
            act, down, up = flips_of(attack, phase, segment, max(size, 2))
            draws = (rng.random(roles.shape) < means[roles]).astype(int)
            if size == 1:  # A lone target is the rival, and the missing lead counts as drawing 0.
                is_rival = roles == attack["target"]
                leads = np.hstack([draws * ~is_rival, draws * is_rival])
                down, up = down[1 * is_rival], up[1 * is_rival]
            else:
                leads = draws
            if "tiers" in attack:
                down, up = flips_by_tier(attack, phase, segment, roles, means)
            flips = rng.random(roles.shape) < np.where(draws, down, up)
            flips &= (rng.random(trials) < act[leads[:, 0], leads[:, 1]])[:, None]
            pulled = (
                order[:, step * size // steps] if in_blocks else rng.integers(size, size=trials)
            )
            if in_blocks or rules.get("sees_pull"):
                flips &= np.arange(size) == pulled[:, None]
            price = flips.sum(1) if rules.get("cost") == "sum" else flips.max(1).astype(int)
            paid = price <= left
            left = left - price * paid
            arm = each_trial, roles[each_trial, pulled]
            totals[arm] += (draws ^ (flips & paid[:, None]))[each_trial, pulled]
            pulls[arm] += 1
        scores = totals / np.maximum(pulls, 1) if rules.get("realised") else totals
        ranking = np.lexsort((rng.random(roles.shape), -np.take_along_axis(scores, roles, 1)))
        active = np.take_along_axis(roles, ranking[:, :keep], 1)
    return active[:, 0], int(budget) - left


def step_law(means, act, down, up, pulled):
    """The law of (pulled role, what it drew, what it would show, whether anything flips)."""
    law, size = defaultdict(float), len(means)
    for draws, flips in product(product((0, 1), repeat=size), repeat=2):
        drawn, flip = np.array(draws), np.where(draws, down, up)
        chance = np.prod(np.where(drawn, means, 1 - means)) * np.prod(
            np.where(flips, flip, 1 - flip)
        )
        acts = act[draws[:2]]
        for role in range(size) if pulled is None else [pulled]:
            share = chance / size if pulled is None else chance
            wanted = any(flips) if pulled is None else flips[role]
            law[role, draws[role], draws[role] ^ flips[role], bool(wanted)] += share * acts
            law[role, draws[role], draws[role], False] += share * (1 - acts)
    return law


def _phase_law(means, in_blocks, attack, phase, steps, left, laws):
    """The law of (totals by role, budget left) at the end of a phase."""
    size, law = len(means), defaultdict(float)
    orders = list(permutations(range(size))) if in_blocks else [None]
    for order in orders:
        states = {((0,) * size, left): 1 / len(orders)}
        for step in range(steps):
            segment = segment_of(step, steps, attack["segments"])
            pulled = order[step * size // steps] if in_blocks else None
            name = tuple(means), phase, segment, pulled
            if name not in laws:
                laws[name] = step_law(means, *flips_of(attack, phase, segment, size), pulled)
            after = defaultdict(float)
            for (totals, flips), before in states.items():
                for (role, drew, shows, wanted), chance in laws[name].items():
                    paid = wanted and flips > 0
                    grown = list(totals)
                    grown[role] += shows if paid else drew
                    after[tuple(grown), flips - paid] += before * chance
            states = after
        for state, chance in states.items():
            law[state] += chance
    return law


def exact(means, sizes, in_blocks, attack, horizon, budget):
    """Each arm's chance of being output, and the mean spend, by enumeration. Cost is "max"."""
    means, laws = np.asarray(means), {}
    states = {(tuple(range(len(means))), int(budget)): 1.0}
    for phase, (size, keep) in enumerate(pairwise(sizes)):
        steps = horizon // (len(sizes) - 1)
        steps -= steps % size if in_blocks else 0
        after = defaultdict(float)
        for (active, left), before in states.items():
            roles = roles_of(active, means, attack["target"])
            law = _phase_law(means[roles], in_blocks, attack, phase, steps, left, laws)
            for (totals, flips), chance in law.items():
                top = sum(sorted(totals)[-keep:])
                subsets = combinations(range(size), keep)
                best = [kept for kept in subsets if sum(totals[i] for i in kept) == top]
                for kept in best:
                    after[tuple(sorted(roles[i] for i in kept)), flips] += (
                        before * chance / len(best)
                    )
        states = after
    outputs = np.zeros(len(means))
    for ((arm,), _), chance in states.items():
        outputs[arm] += chance
    return outputs, sum(chance * (int(budget) - left) for (_, left), chance in states.items())


def random_attack(rng, phases, columns, segments, target=None):
    """Some entries are exactly 0 or 1, where a formula is likeliest to divide by zero."""

    def table(*shape):
        return np.clip(rng.uniform(-0.3, 1.3, (phases, len(segments), *shape)), 0, 1)

    tables = {"act": table(2, 2), "down": table(columns), "up": table(columns)}
    return tables | {"segments": segments, "target": target}
