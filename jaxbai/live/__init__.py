"""A learner that drives a real experiment.

`experiment` is the public class. It keeps the results that are in or still out in a `ledger`, calls
the learner through `moves`, and is stored by `files`. `desk` runs one from a state file and CSV
files, which `reports` reads, and `receipts` and `running` check against what went before.
"""
