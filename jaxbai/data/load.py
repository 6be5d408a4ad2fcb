"""`load_bandit`, which may allow for the noise in a table's rates, and otherwise warns of it."""

import os
import warnings
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy

from jaxbai.bandits.bernoulli import Bernoulli
from jaxbai.bandits.prior import (
    LEAST_SHAPES,
    Arms,
    Dirichlet,
    Prior,
    WithDrawnMeans,
    WithDrawnRatings,
)
from jaxbai.bandits.ratings import Ratings
from jaxbai.data.layouts import Observed, observe
from jaxbai.data.request import Request
from jaxbai.errors import InputError, InputWarning
from jaxbai.inputs import checks
from jaxbai.inputs.typed import quoted

if TYPE_CHECKING:
    import pandas as pd

_WEAKEST_PRIOR = 0.01  # A fitted prior counts for at least so many views.
_STRENGTHS = 200  # So many are tried, since the likelihood may have several peaks.
_NOISE_DEVIATIONS = 2  # A lead of fewer standard deviations gets a warning.


def load_bandit(
    path: "str | os.PathLike | pd.DataFrame",
    *,
    mean: str | None = None,
    successes: str | Sequence[str] | None = None,
    ratings: Mapping[str, float] | None = None,
    total: str | None = None,
    label: str | None = None,
    group: str | None = None,
    wide: bool | Sequence[str] = False,
    percent: bool = False,
    out_of: float | None = None,
    bounds: tuple[float, float] | None = None,
    missing: Any = None,
    shrink: bool = False,
    posterior: bool = False,
    encoding: str | None = None,
    where: Mapping[str, Any] | None = None,
    blank: float | None = None,
) -> Arms:
    """Make a bandit from a table. Give one of `mean`, `successes`, `ratings` and `wide`.

    Rows that are totals are left out. That, and anything doubtful, gets an `InputWarning`.

    Args:
        path: a CSV file, one that ends in .xlsx, .parquet or .jsonl, or a pandas DataFrame.
        mean: the column of Bernoulli means.
        successes: the column of successes, or several to add up. They may be fractional.
        ratings: the reward that each column of counts stands for, such as {"good": 1, "bad": 0}.
        total: the column of views. `successes` needs it, unless each row of a group is one view.
        label: the column of names. "" means the one with an empty header.
        group: a column whose value says which arm a row belongs to. An arm's rows are pooled.
        wide: each column is an arm, and holds its rewards. A list names the columns that are.
        percent: `mean`, or the cells of a wide table, are out of 100.
        out_of: or they are out of this, such as 5 for stars. With 1, they are no percentages.
        bounds: or a reward lies between these two, as signed ratings and revenue do. The arms'
            means are then shares of the way from the one to the other.
        missing: a value, such as 99, that stands for no reward, or a list of them.
        shrink: pull each rate toward a prior that is fitted to the table, by its number of views.
        posterior: give a `Prior` that draws the rates from what the table leaves possible. It
            starts from a uniform prior or, with `shrink`, from the fitted one.
        encoding: the file's, such as "utf-16" or "cp1252". By default, UTF-8.
        where: keep only the rows with these values, such as {"test": 7}. A value may be a list.
        blank: the number that an empty cell stands for, such as 0.

    Returns:
        `Ratings` arms if `ratings` is given, and otherwise `Bernoulli` ones. With `posterior`, a
        `Prior` of those.

    Raises:
        InputError: if the options conflict, or the table is unreadable or ambiguous.

    Example:
        >>> import pandas as pd, jaxbai as jb
        >>> log = pd.DataFrame({"ad": ["red", "blue"] * 40, "click": [0, 1, 0, 0] * 20})
        >>> bandit = jb.load_bandit(log, mean="click", group="ad")
        >>> bandit.labels, bandit.means.tolist()
        (('red', 'blue'), [0.0, 0.5])
    """
    shrink = checks.flag("shrink", shrink)
    request = Request.of(
        mean=mean,
        successes=successes,
        ratings=ratings,
        total=total,
        label=label,
        group=group,
        wide=wide,
        percent=percent,
        out_of=out_of,
        bounds=bounds,
        missing=missing,
        encoding=encoding,
        where=where,
        blank=blank,
    )
    observed = observe(path, request)
    if checks.flag("posterior", posterior):
        return _posterior_of(observed, shrink, [*(ratings or {}).values()])
    if shrink:
        observed = _shrunk(observed)
    elif observed.lacks_views:
        raise observed.lacks_views
    else:
        _warn_if_noisy(observed)
    if ratings and observed.ratings is not None:
        return Ratings(observed.ratings, [*ratings.values()], observed.labels)
    return Bernoulli((observed.totals / observed.views).clip(max=1), observed.labels)


def _posterior_of(observed: Observed, shrink: bool, values: list[float]) -> Prior:
    """`values` are the rewards of the table's ratings, if it has any."""
    if not observed.is_counted:
        raise InputError("posterior needs each arm's number of views; give the option total too.")
    # A fitted prior is already among the counts, and a uniform one adds 1 to each.
    seen, added = (_shrunk(observed), 0) if shrink else (observed, 1)
    if values and seen.ratings is not None:
        shares = Dirichlet(np.maximum(seen.ratings.T + added, min(LEAST_SHAPES)))
        return Prior(WithDrawnRatings(shares, checks.probabilities("ratings", values)), seen.labels)
    worth = 1 if shrink else 1 / seen.dispersion  # `_shrunk` has allowed for that already.
    shapes = worth * np.stack([seen.totals, seen.views - seen.totals]) + added
    return Prior(WithDrawnMeans(Dirichlet(np.maximum(shapes.T, LEAST_SHAPES).T)), seen.labels)


def _shrunk(observed: Observed) -> Observed:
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
    return float(
        (
            scipy.special.betaln(hits + totals, misses + views - totals)
            - scipy.special.betaln(hits, misses)
        ).sum()
    )


def _warn_if_noisy(observed: Observed) -> None:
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
