import argparse

from stopping_study import price, soundness

SECTIONS = {"soundness": soundness.report, "flips": price.flips, "tolerance": price.tolerance}

parser = argparse.ArgumentParser(prog="python -m stopping_study", description="The stopping study.")
parser.add_argument("section", choices=SECTIONS)
SECTIONS[parser.parse_args().section]()
