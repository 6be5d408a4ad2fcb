"""The tables and figures of Zhong, Cheung and Tan (ICML 2021), and tests of their theorems.

`settings` lists the paper's experiments as the cells of a sweep, and `theorems` adds one experiment
for each theorem. `reproduce` runs them, and hands the tables to `figures`, `theorem_figures` and
`report`.
"""
