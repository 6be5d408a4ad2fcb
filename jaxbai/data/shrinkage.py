"""Rates from few views are noisy. This pulls them toward a prior, or warns of the noise."""

import warnings

import numpy as np
from scipy.special import betaln

from jaxbai.data.layouts import Observed
from jaxbai.errors import InputError, InputWarning
from jaxbai.inputs.typed import quoted

_WEAKEST_PRIOR, _STRENGTHS = 0.01, 200
_NOISE_DEVIATIONS = 2


def shrunk(observed: Observed) -> Observed:
    """The arms with a prior's views added, so that their rates are posterior means.

    The prior is the Beta law under which the table is likeliest. It never counts for more views
    than the whole table has, since it would then make every arm equal, and every trial a success.
    """
    if not observed.is_counted:
        raise InputError("shrink needs each arm's number of views; give the option total too.")
    if not observed.views.any():
        raise InputError("No arm has any views, so there is nothing to shrink toward.")
    # Graded scores vary less than 0s and 1s, so each is worth more than one of those.
    worth = 1 / observed.dispersion
    observed = observed._replace(totals=worth * observed.totals, views=worth * observed.views)
    seen = observed.views > 0
    totals, views = observed.totals[seen], observed.views[seen]
    strengths = np.geomspace(_WEAKEST_PRIOR, views.sum(), _STRENGTHS)
    strength = max(strengths[::-1], key=lambda each: _log_likelihood(totals, views, each))
    if strength == strengths[-1] and len(views) > 1:
        message = (
            "The arms differ by no more than their noise, so the gaps that shrink leaves are a "
            "guess. Collect more views, or say with epsilon which gaps don't matter."
        )
        warnings.warn(message, InputWarning, 3)
    ratings = observed.ratings
    if ratings is not None:
        ratings = ratings + strength * _pooled_rate(ratings[seen].T, views, strength)
    return observed._replace(
        totals=observed.totals + strength * _pooled_rate(totals, views, strength),
        views=observed.views + strength,
        ratings=ratings,
    )


def _pooled_rate(totals: np.ndarray, views: np.ndarray, strength: float) -> np.ndarray:
    """The prior's mean. Each arm's rate is weighed by its precision under a prior this strong."""
    return totals @ (1 / (views + strength)) / (views / (views + strength)).sum()


def _log_likelihood(totals: np.ndarray, views: np.ndarray, strength: float) -> float:
    rate = float(_pooled_rate(totals, views, strength))
    if not 0 < rate < 1:
        return 0.0
    hits, misses = strength * rate, strength * (1 - rate)
    return float((betaln(hits + totals, misses + views - totals) - betaln(hits, misses)).sum())


def warn_if_noisy(observed: Observed) -> None:
    if not observed.is_counted or len(observed.views) < 2:
        return
    rates = observed.totals / observed.views
    pair = np.argsort(-rates, kind="stable")[:2]
    # One more hit and one more miss keep a rate of 0 or 1 from seeming certain.
    smoothed = (observed.totals[pair] + 1) / (observed.views[pair] + 2)
    noise = np.sqrt((smoothed * (1 - smoothed) / observed.views[pair]).sum() * observed.dispersion)
    if rates[pair[0]] - rates[pair[1]] < _NOISE_DEVIATIONS * noise:
        best, second = (
            f"{quoted(observed.labels[arm]) if observed.labels else f'arm {arm}'} "
            f"({rates[arm]:.3g} from {observed.views[arm]:,.0f} views)"
            for arm in pair
        )
        message = (
            f"The lead of {best} over {second} is within its noise, and results take it as the "
            "truth. The option posterior (--posterior) allows for that, and the option shrink "
            "(--shrink) for a part of it."
        )
        warnings.warn(message, InputWarning, 3)
