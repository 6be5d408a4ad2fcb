"""Learners, one to a file. `base` is their interface, and `fit` checks that one fits a game.

A phased learner is three parts: a `schedule`, an `allocation` and a `score`. `parts` joins them,
and `in_phases` turns them into a learner's steps. `Phased`, `Funnel`, PSS, SH, UP and SR only
choose parts, some with the sizes of `shrinking`. The other learners decide pull by pull, most of
them through `tracking`.
"""
