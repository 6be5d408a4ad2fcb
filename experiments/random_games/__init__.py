"""Large checks on seeded random games. The tests play a slice of each.

A check takes a seed, and raises AssertionError if jaxbai is wrong in that game. It returns False
if the game shows nothing, as when a bound is vacuous.
"""

import sys
from pathlib import Path

# The references that jaxbai is held to are those of the tests.
sys.path.append(str(Path(__file__).parents[2] / "tests"))
