"""The rare-event estimator: importance sampling by exponential tilting, on the host, in float64.

Failure is split into `failure_modes`, by the phase that drops each good arm, and each is estimated
apart. `scenarios` fix the discrete choices within a mode, such as which arms survive. `saddle`
finds each scenario's dominating tilt, `explore` searches for the likeliest scenarios, and
`proposals` keeps enough tilts to cover those. `trials` plays the game of `host_game` under them and
weights the result. It has `phase` and `allocations` for a phase's pulls, `elimination` for the
totals that drop an arm, and `laws` for the tilted draws. `sampler` shares the trials out, `doubts`
judges them, and `estimator` reports. `exponent` fits a rate to such results.
"""
