import argparse

from stopping_study import drift, price, soundness

SECTIONS = {"soundness": soundness.report, "flips": price.flips, "tolerance": price.tolerance}
SECTIONS |= {"drift": drift.report, "sharpness": drift.sharpness}

parser = argparse.ArgumentParser(prog="python -m stopping_study", description="The stopping study.")
parser.add_argument("section", choices=SECTIONS)
SECTIONS[parser.parse_args().section]()
