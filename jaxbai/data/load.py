"""`load_bandit`."""

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from jaxbai.bandits.bernoulli import Bernoulli
from jaxbai.bandits.prior import Arms
from jaxbai.bandits.ratings import Ratings
from jaxbai.data.layouts import Columns, Observed, from_columns, from_rows
from jaxbai.data.posterior import posterior_of
from jaxbai.data.sheet import name_key
from jaxbai.data.shrinkage import shrunk, warn_if_noisy
from jaxbai.data.sources import read_sheet
from jaxbai.errors import InputError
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
    shrink = checks.flag("shrink", shrink)
    observed = observe(path, label=label, group=group, **columns, **reading)  # type: ignore[arg-type]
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


def observe(
    path: Any,
    mean: str | None = None,
    successes: Any = None,
    ratings: Any = None,
    total: str | None = None,
    label: str | None = None,
    group: str | None = None,
    wide: Any = False,
    percent: bool = False,
    out_of: Any = None,
    encoding: str | None = None,
    where: Any = None,
    blank: Any = None,
) -> Observed:
    """Each arm's total and views, from the options of `load_bandit`."""
    if ratings is not None and not isinstance(ratings, Mapping):
        raise InputError(f"ratings is {ratings!r:.80}; give each column's reward, as in good = 1.")
    if where is not None and not (
        isinstance(where, Mapping) and all(isinstance(x, str) for x in where)
    ):
        raise InputError(f"where is {where!r:.80}; give columns with values, as in test = 7.")
    columns = Columns(mean, _listed(successes), ratings or {}, total, label, group)
    if isinstance(wide, str):
        raise InputError(f"wide is {wide!r:.80}; give true, or a list of the arms' columns.")
    arms = list(wide) if isinstance(wide, list | tuple) else []
    is_wide = bool(arms) or checks.flag("wide", wide)
    if checks.flag("percent", percent) and out_of is not None:
        raise InputError("Both percent and out_of are given; keep one.")
    out_of = None if out_of is None else float(checks.between("out_of", out_of, 1e-9, 1e18))
    out_of = 100 if percent else out_of
    _check_choices(columns, arms, is_wide, out_of is not None)
    checks.floats("ratings", list(columns.ratings.values()))
    if is_wide and where and not arms:
        raise InputError("With where, not every column is an arm; list the arms' columns in wide.")
    sheet = read_sheet(path, arms or columns.names, encoding, not is_wide and group is None, where)
    if is_wide:
        return from_columns(sheet, arms, out_of, blank)
    return from_rows(sheet.with_blanks([*columns.counted, *_listed(mean)], blank), columns, out_of)


def _listed(names: Any) -> list[Any]:
    return [] if names is None else list(names) if isinstance(names, list | tuple) else [names]


def _check_choices(columns: Columns, arms: list[str], is_wide: bool, is_scaled: bool) -> None:
    kinds = [columns.mean is not None, bool(columns.successes), bool(columns.ratings), is_wide]
    if sum(kinds) != 1 or (columns.successes and columns.total is None and columns.group is None):
        raise InputError(
            "Say which columns hold the arms: give mean, successes and total, ratings, or wide."
        )
    if is_wide and columns.names:
        raise InputError("With wide, the header names the arms; leave out total, label and group.")
    if is_scaled and (columns.successes or columns.ratings):
        raise InputError("percent and out_of are for means, and these are counts; leave them out.")
    numbers = [*arms, *columns.counted, *_listed(columns.mean)]
    if not all(isinstance(name, str) for name in columns.names + arms) or not all(
        map(name_key, numbers)
    ):
        raise InputError(f"The columns are {columns.names + arms}; give their names as text.")
    if len(set(map(name_key, numbers))) < len(numbers):
        raise InputError(f"The columns {numbers} name one twice; give each once.")
