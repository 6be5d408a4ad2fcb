"""Keeps an attack that was searched with `sees_pull` from being replayed blind by accident.

The mark is no field of the attack, since it changes nothing that an engine compiles or plays.
"""

import copy
from typing import Any

from jaxbai.errors import InputError

_MARK = "_searched_seeing_pulls"


def marked(attack: Any, sees_pull: bool) -> Any:
    if sees_pull:
        attack = copy.copy(attack)
        object.__setattr__(attack, _MARK, True)
    return attack


def expects_pulls(attack: Any) -> bool:
    return getattr(attack, _MARK, False)


def sees_pull_for(sees_pull: bool | None, *attacks: Any) -> bool:
    """Left out it is False, unless that would make one of these attacks look weak."""
    if sees_pull is None and any(map(expects_pulls, attacks)):
        raise InputError(
            "An attack here was searched with the adversary seeing each pull, and would be weaker "
            "without that. Give sees_pull=True (--sees-pull), or sees_pull=False (--no-sees-pull) "
            "to replay it blind."
        )
    return False if sees_pull is None else sees_pull
