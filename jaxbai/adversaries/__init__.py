"""Attacks. `base` and `trainable` are what users write, and `strategy` is what the engines play.

Those of `shifts` act step by step. Most others are `planned`: at the start of each segment of a
phase they fix a `Plan`, which lets the counts engine skip the steps. `constant`, `contamination`,
`coupling` and `inflate` have simple plans. `mixing` reads its plans from tables of chances, `split`
from exact numbers of flips, and `adaptive` moves those tables by the `features` of the game so far.
`ties` adds tiny shifts to any attack.

On Gaussian arms an attack that fixes its shifts for a segment is `shifting`.

A search learns a `rule`, with the help of `luck`. A `step_rule` decides at every step. A `cut_rule`
takes the `outlook` for the scores, finds their `cut`, and decides a `strike` on it, which a
`segment_rule` turns into flips. Gaussian arms have a step rule and a segment rule of their own.

The *victim* is the arm that an attack most needs to lower, and the *rival* the one to raise. Those
two are the *leads*. For a table they are the active arm of highest true mean, and the next one or a
chosen target.
"""
