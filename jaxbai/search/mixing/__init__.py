"""`Mixing` attacks as families for the search.

`layouts` decides which columns and targets a game calls for, `family` makes the tables and gives
their log-odds to training, and `description` puts them into words.
"""
