"""Bounds on a pair of Gaussian arms (Lemma A9). Each lets the whole budget land on the pair."""

import numpy as np
import scipy
from jaxtyping import Float

from jaxbai.guarantee.premises import Pairs, Premises

Logs = Float[np.ndarray, " pairs"]

_TILTS = np.geomspace(1 / 64, 4, 97)[:, None]  # as multiples of the one that suits a normal law
_FLOORS = 96  # for the pulls of the pair's less-pulled arm


def log_outranks(premises: Premises, pairs: Pairs) -> Logs:
    """On the chance that each challenger outranks its good arm."""
    assert pairs.variances is not None
    pulls, variance = premises.pulls[pairs.phase], pairs.variances.sum(0)
    if premises.in_blocks:
        return _given_pulls(premises, pairs.good - pairs.challenger, variance, pulls)
    if premises.is_realised:
        return _of_means(premises, pairs.good - pairs.challenger, variance, pulls)
    return _of_totals(premises, pairs, pulls)


def is_attained(premises: Premises) -> bool:
    """In blocks, two arms' totals move apart by all of one shift of the whole budget."""
    return bool(premises.in_blocks and premises.sizes[0] == 2)


def _given_pulls(premises: Premises, gap: Logs, variance: Logs, pulls: np.ndarray) -> np.ndarray:
    """For arms with at least these pulls. Past ½ it holds only for these very numbers."""
    with np.errstate(divide="ignore", invalid="ignore"):
        z = (premises.budget - gap * pulls) / np.sqrt(variance * pulls)
    return np.where((z < 0) | is_attained(premises), scipy.special.log_ndtr(z), 0.0)


def _of_means(premises: Premises, gap: Logs, variance: Logs, pulls: Logs) -> Logs:
    """The mean of that bound over the lesser pulls, by parts, with Chernoff's bound on those."""
    floors = pulls * (1 - np.geomspace(1, 1 / np.sqrt(pulls + 2), _FLOORS))
    given = _given_pulls(premises, gap, variance, floors)
    fewer = np.minimum(np.log(2) + floors - pulls - scipy.special.xlogy(floors, floors / pulls), 0)
    with np.errstate(divide="ignore"):
        falls = given[:-1] + np.log(-np.expm1(np.minimum(np.diff(given, axis=0), 0)))
    return np.logaddexp(given[-1], np.logaddexp.reduce(falls + fewer[1:], 0))


def _of_totals(premises: Premises, pairs: Pairs, pulls: Logs) -> Logs:
    """Chernoff's bound. The luck of the pulls adds each mean's square to its variance."""
    good, challenger, _, variances = pairs
    assert variances is not None
    spread = variances.sum(0) + good**2 + challenger**2
    tilts = _TILTS * np.maximum(good - challenger - premises.budget / pulls, 0) / spread
    steps = np.expm1(tilts * (tilts * variances[0] / 2 - good))
    steps += np.expm1(tilts * (tilts * variances[1] / 2 + challenger))
    rounding = premises.rounding(0) * tilts * np.sqrt(spread)
    return (tilts * premises.budget + pulls * steps + rounding).min(0)
