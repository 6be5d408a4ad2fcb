"""`load_bandit`."""

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from jaxbai.bandits.bernoulli import Bernoulli
from jaxbai.bandits.prior import Arms
from jaxbai.bandits.ratings import Ratings
from jaxbai.data.layouts import observe
from jaxbai.data.posterior import posterior_of
from jaxbai.data.request import Request
from jaxbai.data.shrinkage import shrunk, warn_if_noisy
from jaxbai.inputs import checks

if TYPE_CHECKING:
    import pandas as pd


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
    columns = dict(mean=mean, successes=successes, ratings=ratings, total=total, wide=wide)
    reading = dict(percent=percent, out_of=out_of, encoding=encoding, where=where, blank=blank)
    scale = dict(bounds=bounds, missing=missing)
    shrink = checks.flag("shrink", shrink)
    request = Request.of(label=label, group=group, **columns, **reading, **scale)  # type: ignore[arg-type]
    observed = observe(path, request)
    if checks.flag("posterior", posterior):
        return posterior_of(observed, shrink, [*(ratings or {}).values()])
    if shrink:
        observed = shrunk(observed)
    elif observed.lacks_views:
        raise observed.lacks_views
    else:
        warn_if_noisy(observed)
    if ratings and observed.ratings is not None:
        return Ratings(observed.ratings, [*ratings.values()], observed.labels)
    return Bernoulli((observed.totals / observed.views).clip(max=1), observed.labels)
