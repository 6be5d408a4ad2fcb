"""All that a search knows of the attacks that it ranges over."""

import abc
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from jaxbai.bandits.base import Bandit

Attack = Any  # an `Adversary` of the family's own class
Parameters = Any  # a tree of float32 arrays, any values of which make a valid attack


class Family(abc.ABC):
    """Attacks on one game. They have one shape, and so share their compilations."""

    @property
    @abc.abstractmethod
    def can_relax(self) -> bool:
        """Whether the smooth relaxation can play these attacks."""

    @abc.abstractmethod
    def starts(self) -> list[Attack]:
        """Generic attacks, spread over the family."""

    @abc.abstractmethod
    def variations(self, attack: Attack) -> list[Attack]:
        """Attacks that differ from this one in a choice that no gradient can make."""

    @abc.abstractmethod
    def parameters(self, attack: Attack) -> Parameters:
        """Where training from this attack begins."""

    @staticmethod
    @abc.abstractmethod
    def with_parameters(attack: Attack, parameters: Parameters) -> Attack:
        """Where training from `attack` has got to. It must be pure to be trained by gradients."""

    @abc.abstractmethod
    def rounded(self, attack: Attack) -> Attack:
        """A trained attack, with its near-certainties made certain."""

    @staticmethod
    @abc.abstractmethod
    def describe(
        attack: Attack, spent: Float[np.ndarray, " phases"], sizes: tuple[int, ...], bandit: Bandit
    ) -> str:
        """What the attack does in words, given each phase's mean spend and active arms."""


class Candidate(NamedTuple):
    """An attack, with the family that knows how to vary and train it."""

    family: Family
    attack: Attack
