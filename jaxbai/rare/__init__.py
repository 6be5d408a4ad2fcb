"""The rare-event estimator: importance sampling on the host, in float64.

`routes` splits failure by the phase that drops each good arm. For each route, `stories` imagines
ways to get there, `saddle` finds the cheapest tilts that make each come true, `explore` searches
for the likeliest, and `proposals` keeps enough tilts to cover those. `trials` plays the game of
`host_game` under them and weights the result. It has `phase` and `allocations` for a phase's pulls,
`elimination` for the totals that drop an arm, and `laws` for the tilted draws. `sampler` shares the
trials out, `doubts` judges them, and `estimator` reports. `exponent` fits a rate to such results.
"""
