"""`Mixing` and `Adaptive` attacks as families for the search.

`layouts` decides which columns and targets a game calls for, `family` and `adaptive` make and train
the tables, `words` describes them, and `fields` gives their form in a file.
"""
