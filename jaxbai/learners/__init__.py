"""Learners, one a file.

A phased learner is three parts: a `schedule`, an `allocation` and a `score`. `parts` joins them,
and `in_phases` turns them into a learner's steps. `Phased`, PSS, SH, UP and SR only choose parts.
The other learners decide pull by pull, most of them through `tracking`.
"""
