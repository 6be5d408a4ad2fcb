"""A learner that drives a real experiment.

`experiment` is the public face of a `state`. That counts the pulls that are in or still out in a
`ledger`, keeps their results by batch or day in `blocks` and by report in a `history`, and calls
the learner through `learner_steps`. `files` stores it, and `migrations` brings older files up to
date. `commands` runs one from a state file and tables, which `reports` reads. `intake` and
`tickets` find which results a report is of, so that none counts twice.
"""
