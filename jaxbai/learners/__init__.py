"""Learners, one to a file. `base` is what users write, and `policy` is what the engines play.

A phased learner is three parts: a `schedule`, an `allocation` and a `score`. `parts` joins them,
and `in_phases` turns them into a policy. `Phased`, `Funnel`, PSS, SH, UP and SR only choose parts,
some with the sizes of `shrinking`. A `batched` learner plans each batch from what it has seen, as
Thompson and top-two sampling do. The others decide pull by pull, most of them through `tracking`.
"""
