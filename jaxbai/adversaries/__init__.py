"""Attacks. `base` is what users write, `strategy` is what the engines play.
Those of `shifts` act step by step.

The others are `planned`: at the start of each segment of a phase they fix a `Plan` of chances,
which lets the counts engine skip the steps. `constant`, `contamination`, `coupling` and `inflate`
have simple plans. `mixing` reads its plans from tables that a search can train, and `adaptive`
moves those tables by the `features` of the game so far.

A plan speaks of the *victim*, which is the active arm of highest true mean, and of the *rival*,
which is the next one or a chosen target. Those two are the plan's *leads*.
"""
