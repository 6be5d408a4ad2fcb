"""What users pass in, and how it is shown back to them. Nothing here reads or writes a file.

`checks` refuses bad numbers, whether concrete or traced, and `limits` states how large they may be.
`typed` reads the numbers that users type, and keeps their text from being run as a formula.
`readable` gives bandits, learners and attacks their reprs, and `internal` is the base of the
modules that users never see.
"""
