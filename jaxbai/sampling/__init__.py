"""The numerical primitives of the engines: random words, random counts and fair selection.

`bits` makes random words from counters, and `binomial` turns one word into a count. It takes its
chance as a `coin`, and its logarithms from `elementary`. `order` sorts one trial's arms, `top`
keeps the best arms of every trial in a tile, and `arms` serves learners that may play either.
`rows` indexes and loops over arrays that have a column for each trial. `form` says how loops and
branches are written for a CPU and for an accelerator.
"""
