"""Plays trials. Everything here is pure.

`game` checks the players, with `rules` and the `resources` of horizon and budget, and picks
an engine. `steps` and its `referee` define the game, pull by pull. `counts` gives the same law much
faster. `tiles` hands either engine a *tile* of trials that are played together, and `trials` is
the public face. `checkpoints` reads a game on its way, and `purse` keeps the budget on Gaussian
arms. `memory` measures what a trial holds, `padding` lets games of several shapes share a
compilation, `across` maps a step over a tile, and `compiler` holds XLA's options.
"""
