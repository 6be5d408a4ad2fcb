"""`Mixing` and `Adaptive` attacks as families for the search.

`layouts` decides which columns and targets a game calls for, `family` and `adaptive` make and train
the tables, and `description` puts them into words.
"""
