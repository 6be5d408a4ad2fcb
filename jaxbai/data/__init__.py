"""Bandits from users' tables.

`sources` opens a `sheet` of `cells`: from `delimited` text or `workbooks`, whose header `grid`
finds, or from typed `frames`. `conditions` keeps the rows that were asked for, `summaries` takes
out those that are totals, and `numerals` and `dates` read the cells. `layouts` turns them into
`Observed` arms, which `shrinkage` may pull toward a prior. `load` is the public face.
"""
