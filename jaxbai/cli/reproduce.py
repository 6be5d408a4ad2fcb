"""`jaxbai reproduce`."""

import sys
from argparse import Namespace

from jaxbai.paper.reproduce import reproduce


def main(arguments: Namespace) -> None:
    print(
        "Running the paper's experiments. This takes a minute or two on two cores.",
        file=sys.stderr,
    )
    report = reproduce(arguments.out, arguments.trials, arguments.seed)
    print(f"Wrote {report}, with the tables and figures beside it.")
