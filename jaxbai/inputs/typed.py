"""Numbers and text as users type and read them."""

import os
import re
import sys
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from decimal import MIN_EMIN, ROUND_CEILING, Context, Decimal
from fractions import Fraction

from jaxbai.errors import InputError

_NUMBER = re.compile(r"[+-]?(\d+(_\d+)*\.?\d*|\.\d+)(e[+-]?\d{1,3})?", re.IGNORECASE | re.ASCII)
_COLOUR = re.compile(r"\x1b\[[\d;]*m")  # a terminal's code
_LONGEST_QUOTE = 120


def number(text: str, name: str) -> int | Fraction:
    """The exact value of text such as 12.5, 1e6 or 2_000."""
    stripped = text.strip()
    if len(stripped) > 200 or not _NUMBER.fullmatch(stripped):
        hint = ", without commas" * ("," in text)
        raise InputError(f"{name} is {text!r:.80}; give a number such as 12.5 or 1e6{hint}.")
    if abs(value := Fraction(stripped)) > sys.float_info.max:
        raise InputError(f"{name} is {stripped:.80}, which is too large; give a smaller number.")
    return int(value) if value.denominator == 1 else value


def numbers(text: str, name: str) -> list[int | Fraction]:
    if not text.strip():
        raise InputError(f"{name} is empty; give numbers separated by commas.")
    return [number(part, f"An entry of {name}") for part in text.split(",")]


def numbers_or_range(text: str, name: str) -> list[int | Fraction]:
    """A list such as 0,10,20, or four evenly spaced numbers from LOW:HIGH."""
    if ":" not in text:
        return numbers(text, name)
    low, high = (number(end, f"An end of {name}") for end in text.split(":", 1))
    if low >= high:
        raise InputError(f"{name} is {text!r:.80}; give the lower end first, as in 0:20.")
    return [low + Fraction(step, 3) * (high - low) for step in range(4)]


def gap_or_share(text: str, name: str) -> int | Fraction | str:
    """A number, or a percentage. That stays text, as a share of each bandit's best mean."""
    return text.strip() if text.rstrip().endswith("%") else number(text, name)


def rounded_up(log10: float) -> str:
    """A probability to four digits, from its logarithm, so that an upper bound stays one."""
    exact = Context(Emin=MIN_EMIN).power(10, Decimal(log10))
    return f"{Context(4, ROUND_CEILING, MIN_EMIN).plus(exact):g}"


def as_spreadsheet_text(text: str) -> str:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    return re.sub(r"^(?=\s*[=+\-@'])", "'", text)


def one_line(text: object) -> str:
    """Users' text for a terminal or a figure, with no line break or control character."""
    return " ".join(re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", str(text)).split())


def abridged(names: Iterable[object], width: int = 60) -> list[str]:
    """Names on one line, of about this width at most. Cuts are marked, and make no two alike."""
    lines, half = [*map(one_line, names)], width // 2

    def cut(line: str, resumes_at: int) -> str:
        start = max(half, min(resumes_at, len(line) - half))
        gap, rest = "…" * (start > half), "…" * (start + half < len(line))
        return line[:half] + gap + line[start : start + half] + rest

    alike = defaultdict(set)
    for line in lines:
        alike[line if len(line) <= width else cut(line, len(line))].add(line)
    short: dict[str, str] = {}
    for usual, group in alike.items():
        # The second half then shows where they part, or failing that they stay whole.
        parting = len(os.path.commonprefix([*group])) - half // 4  # noqa: RUF071
        own = {line: cut(line, parting) if len(group) > 1 else usual for line in group}
        short |= own if len({*own.values()}) == len(group) else {}
    unique = len(set(short.values())) == len(short)
    return [short.get(line, line) for line in lines] if unique else lines


def quoted(name: object) -> str:
    """Users' text for a message, with any invisible character spelled out, and any cut marked."""
    text = str(name)
    return repr(text if len(text) <= _LONGEST_QUOTE else abridged([text], _LONGEST_QUOTE)[0])


def loose(name: str) -> str:
    """One spelling for names that differ only in letter case, spacing or their Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def visible(name: str) -> str:
    """The loose spelling without invisible characters, to find names that only look alike."""
    return loose("".join(filter(str.isprintable, loose(_COLOUR.sub("", name)))))
