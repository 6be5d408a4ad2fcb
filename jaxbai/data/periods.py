"""The column that says when each row's results came, found from its cells alone."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from jaxbai.data import dates
from jaxbai.data.sheet import Column

_DAY = 86_400
_UNIX_TIME = re.compile(r"1[2-9]\d{8}(?:(?:\d{3}){0,3}(?:\.\d+)?)|1\.[2-9]\d+e\+1[58]")
_LONGEST_TEST = 3 * 365  # days. Long ids that spread wider are no times.
_MOST_BLANK = 0.01  # A date that many rows lack is an outcome, such as that of a purchase.
_NUMBERED = re.compile(r"\D*?(\d+(?:\.\d*)?)\D*")
_PERIOD = re.compile(
    r".*\d.*|(mon|tues?|wed(nes)?|thu(rs?)?|fri|sat(ur)?|sun)(day)?|jan(uary)?|feb(ruary)?|mar(ch)?"
    r"|apr(il)?|may|june?|july?|aug(ust)?|(sept?|oct|nov|dec)([eo]m?ber)?",
    re.IGNORECASE,
)

Codes = Int[np.ndarray, " rows"]


class Periods(NamedTuple):
    """A column with each row's place in time. If it isn't `ordered`, time may run either way."""

    column: Column
    times: Float[np.ndarray, " rows"]
    is_ordered: bool = True


def is_date(cell: str) -> bool:
    return bool(_UNIX_TIME.fullmatch(cell) or dates.readings([dates.day_of(cell)]))


def days_in(column: Column) -> Periods | None:
    """The days of a column of dates or times, if that is what it holds. `times` counts in days."""
    first = next(filter(None, column.distinct), "")
    if _UNIX_TIME.fullmatch(first):
        return _unix_days(column)
    if not is_date(first) or 1 - column.where(bool).mean() > _MOST_BLANK:
        return None
    by_day = column.respelled(map(dates.day_of, column.distinct))
    days = [*filter(None, by_day.distinct)]
    found = ([day.toordinal() for day in read] for read in dates.readings(days))
    # Of two ways to read them, a test's days are the ones that lie close together.
    if (ordinals := min(found, key=np.ptp, default=None)) is None:
        return None
    numbers = dict(zip(days, ordinals, strict=True))
    midnights = np.array([numbers.get(day, 0.0) for day in by_day.distinct])[by_day.codes]
    seconds = np.array([":" in cell and (dates.seconds_of(cell) or 0) for cell in column.distinct])
    return Periods(by_day, midnights + seconds[column.codes] / _DAY)


def _unix_days(column: Column) -> Periods | None:
    if not all(map(_UNIX_TIME.fullmatch, column.distinct)):
        return None
    stamps = np.array(column.distinct, float)
    days = stamps / 10 ** (np.log10(stamps) // 1 - 9) / _DAY
    if np.ptp(days) > _LONGEST_TEST:
        return None
    return Periods(
        column.respelled(map(str, days.astype(int).astype("datetime64[D]"))), days[column.codes]
    )


def numbered_periods(columns: Iterator[Column], arm: Codes) -> Periods | None:
    """The first column whose cells read as periods, such as "Week 3", and which the arms share."""
    for column in columns:
        if len(column.distinct) > 1 and all(map(_PERIOD.fullmatch, column.distinct)):
            numbers = [*map(_NUMBERED.fullmatch, column.distinct)]
            if shared_rows(column.codes, arm).mean() < 0.75:
                continue
            if not all(numbers):
                return Periods(column, column.codes.astype(float), is_ordered=False)
            return Periods(column, np.array([float(n[1]) for n in numbers if n])[column.codes])
    return None


def shared_rows(codes: Codes, arm: Codes) -> np.ndarray:
    """Whether another arm has a row with the same code."""
    least, most = np.full(codes.max() + 1, arm.max()), np.zeros(codes.max() + 1, arm.dtype)
    np.minimum.at(least, codes, arm)
    np.maximum.at(most, codes, arm)
    return (least < most)[codes]


def crossed(*codes: Codes) -> Codes:
    """A number from 0 for each combination of these that occurs."""
    joint = np.zeros(len(codes[0]), np.int64)
    for each in codes:
        own = np.unique(each, return_inverse=True)[1] if each.dtype.kind == "f" else each
        joint = np.unique(joint * (int(own.max()) + 1) + own, return_inverse=True)[1]
    return joint
