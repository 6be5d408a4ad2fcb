"""Reward laws, one to a file: `bernoulli`, `ratings`, `beta` and `custom` extend `base`.

`amount` keeps sums of rewards and costs exact, in whole units, and `rounding` estimates what
rounding a reward to those units can change. `tolerance` says which arms count as a success.
"""
