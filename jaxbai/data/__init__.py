"""Bandits from users' tables.

`sources` opens a `sheet` of `cells`: from `delimited` text or `workbooks`, whose header `grid`
finds, or from typed `frames`. `conditions` keeps the rows that were asked for, `summaries` takes
out those that are totals, and `numerals` and `dates` read the cells. `layouts` turns them into
`Observed` arms, which `shrinkage` may pull toward a prior. `load` is the public face, and
`request` holds its options.

For a verdict the rows stay apart, as `observations`. `periods`, `running` and `structure` find what
the other columns say of them, `readings` lists the ways to read them, and `judging` asks whether
those change the verdict.
"""
