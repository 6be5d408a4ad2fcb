import argparse

from design_study import frontier, rule

SECTIONS = {"choose": rule.choose, "check": rule.check, "frontier": frontier.draw}

parser = argparse.ArgumentParser(prog="python -m design_study", description="The design study.")
parser.add_argument("section", choices=SECTIONS)
SECTIONS[parser.parse_args().section]()
