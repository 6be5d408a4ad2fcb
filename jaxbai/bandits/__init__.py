"""The reward laws `bernoulli`, `ratings`, `beta`, `custom` and `gaussian` extend `base`.

A `prior` draws one of those for each trial, and `mean_laws` has the usual ones. `amount` keeps sums
of bounded rewards and costs exact, in whole units, and `rounding` estimates what rounding a reward
to those units can change. `real_sum` does the job of `amount` for rewards of any size. `tolerance`
says which arms count as a success.
"""
