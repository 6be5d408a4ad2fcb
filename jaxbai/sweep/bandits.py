"""A spec's `[[bandits]]` entries."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from jaxbai.bandits.base import Bandit
from jaxbai.bandits.bernoulli import Bernoulli, three_level
from jaxbai.bandits.beta import Beta
from jaxbai.data.load import load_bandit
from jaxbai.errors import InputError
from jaxbai.sweep.axes import check_keys
from jaxbai.sweep.fingerprint import fingerprint

_SOURCES = ("means", "three_level", "data")
TABLE_OPTIONS = (
    "mean successes ratings total label group wide percent out_of shrink encoding where blank"
).split()
KEYS = (*_SOURCES, *TABLE_OPTIONS, "concentration", "name")


def bandit_from(entry: Mapping[str, Any], folder: Path) -> Bandit:
    """The bandit of a spec's entry, or of the command line's flags of the same names."""
    check_keys(entry, KEYS, "a bandit")
    sources = [key for key in _SOURCES if key in entry]
    if len(sources) != 1:
        raise InputError(
            f"A bandit has {sources or 'no source'}; give one of {', '.join(_SOURCES)}."
        )
    options = {key: entry[key] for key in TABLE_OPTIONS if key in entry}
    bandit: Bandit
    if "data" in entry:
        bandit = load_bandit(folder / os.path.expanduser(str(entry["data"])), **options)
    elif options:
        raise InputError(f"{min(options)} is for a table, but there is no data file; remove it.")
    elif "means" in entry:
        bandit = Bernoulli(entry["means"])
    elif isinstance(levels := entry["three_level"], list | tuple) and len(levels) == 3:
        bandit = three_level(*levels)
    else:
        raise InputError("three_level needs the arms and two means; give three, as in 32,0.4,0.2.")
    if "concentration" not in entry:
        return bandit
    if "ratings" in entry:
        raise InputError("concentration asks for Beta rewards, and ratings for others; give one.")
    return Beta(bandit.exact_means(), entry["concentration"], bandit.labels)


def bandit_name(entry: Mapping[str, Any], bandit: Bandit) -> str:
    if "name" in entry:
        return str(entry["name"])
    law = f", Beta {entry['concentration']:g}" if "concentration" in entry else ""
    if "data" in entry:
        return Path(str(entry["data"])).stem + law
    [source] = (key for key in _SOURCES if key in entry)
    if len(entry[source]) > 6:
        return f"{bandit.arms} means {fingerprint(bandit)[:6]}{law}"
    return f"{source}({', '.join(f'{float(value):.10g}' for value in entry[source])}){law}"
