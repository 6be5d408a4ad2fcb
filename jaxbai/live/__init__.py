"""A learner that drives a real experiment.

`experiment` is the public face of a `state`. That keeps the results that are in or still out in a
`ledger`, each report's in a `history`, and those that its verdict compares in `looks`. It calls the
learner through `learner_steps`, and is stored by `files`. `commands` runs one from a state file and
tables, which `reports` reads, and `receipts` and `running` check against what went before.
"""
