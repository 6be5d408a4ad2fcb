"""A cell of a grid, and its row of the table."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from jaxbai.engine.game import Game
from jaxbai.estimation.result import summarise
from jaxbai.estimation.tally import Tally
from jaxbai.rare.doubts import of_plain_trials

RESULTS = "trials successes success low high mean_gap mean_spent max_spent engine".split()


@dataclass(frozen=True)
class Cell:
    """One game. In its row `columns` come before the results, and `facts` after.

    `name` identifies it in a stored folder. With `search`, the game's attack is a placeholder
    for the one that a search with those options finds. With `rare_trials`, failure is also
    measured by importance sampling.
    """

    game: Game
    columns: dict[str, Any]
    epsilon: float = 0.0
    name: str = ""
    facts: dict[str, Any] = field(default_factory=dict)
    labels: tuple[str, ...] | None = None
    search: dict[str, Any] | None = None
    rare_trials: int = 0

    def row(self, tally: Tally, rare: dict[str, Any] | None = None) -> dict[str, Any]:
        """`rare` holds a rare-event estimate's columns, which are checked against the tally."""
        found = summarise(tally, self.game, self.epsilon)
        best, top = int(np.argmax(np.asarray(self.game.bandit.means))), int(tally.outputs.argmax())
        arms: dict[str, Any] = {"best_arm": best, "top_arm": top}
        if self.labels is not None:
            arms |= {"best_label": self.labels[best], "top_label": self.labels[top]}
        row = self.columns | {name: getattr(found, name) for name in RESULTS} | arms | self.facts
        if rare and (doubt := of_plain_trials(rare["failure_low"], rare["failure_high"], found)):
            rare = rare | {"trusted": False, "doubts": " ".join([rare["doubts"], *doubt]).strip()}
        return row | (rare or {})
