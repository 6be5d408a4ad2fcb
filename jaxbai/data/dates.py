"""Dates as people and programs write them, known by their form and never by their header."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import date, datetime

_TIME = re.compile(r"(?:T|,?\s+)(\d{1,2}):(\d\d)(?::(\d\d(?:\.\d+)?))?\s*([ap]m)?.*$", re.I)
_WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,?\s+", re.I)
_NAMED_MONTHS = ["%d %b %Y", "%b %d %Y", "%d %b %y", "%b %Y"]
_FORMS = ["%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %m %y", "%m %d %y", "%Y%m%d", *_NAMED_MONTHS]
_LEAP_YEAR = " 2000"  # for a day that is written without its year
_YEARS = range(1970, 2100)


def day_of(cell: str) -> str:
    """The cell without any time of day."""
    return _TIME.sub("", cell) if ":" in cell else cell


def seconds_of(cell: str) -> float | None:
    """The time of day, if the cell has one."""
    if not (found := _TIME.search(cell)):
        return None
    hour = int(found[1]) % 12 + 12 * (found[4].lower() == "pm") if found[4] else int(found[1])
    return 3600 * hour + 60 * int(found[2]) + float(found[3] or 0)


def readings(days: Sequence[str]) -> list[list[date]]:
    """Each way to read all of these as dates. 01/02/2026 has two, and other text has none."""
    if len(days) > 1 and not readings(days[:1]):
        return []
    found: list[list[date]] = []
    words = [*map(_words, days)]
    for form in _FORMS:
        with suppress(ValueError):
            read = [datetime.strptime(each, form).date() for each in words]
            found += [read] * (read not in found and all(day.year in _YEARS for day in read))
    return found


def _words(day: str) -> str:
    """Its numbers and its month's first letters, with spaces between."""
    if len(day) > 40 or not re.fullmatch(r"[^\W_][\w\s,./-]*", day):
        return ""
    parts = re.findall(r"\d+|[^\W\d]+", _WEEKDAY.sub("", day))
    text = " ".join(part if part.isdigit() else part[:3] for part in parts)
    if len(parts) == 1 and len(text) != len("20260301"):
        return ""
    lacks_year = len(parts) == 2 and all(len(part) < 3 for part in parts if part.isdigit())
    return text + _LEAP_YEAR * (lacks_year and not text.replace(" ", "").isdigit())
