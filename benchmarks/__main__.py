"""Race treecli against its peers, and print Markdown tables. Run from the top of a checkout, on an idle machine."""

import argparse
import compileall
from collections.abc import Iterable
from pathlib import Path

from benchmarks import fitting, size, start_up

SUITES = ("fit", "shapes", "size", "start", "use", "accuracy")


def print_table(rows: Iterable[dict]) -> None:
    for index, row in enumerate(rows):
        if index == 0:
            print("\n| " + " | ".join(row) + " |\n" + "|---" * len(row) + "|")
        cells = (
            f"{value:.{3 + ('ratio' in name)}g}" if isinstance(value, float) else str(value)
            for name, value in row.items()
        )
        print("| " + " | ".join(cells) + " |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "suites", nargs="*", metavar="SUITE", help=f"any of {', '.join(SUITES)}; by default fit and use"
    )
    parser.add_argument("--only", default="", metavar="TEXT", help="run only the rows whose names hold this text")
    parser.add_argument("--data", type=Path, metavar="FOLDER", help="the real tables that `accuracy` needs")
    asked = parser.parse_args()
    suites = asked.suites or ["fit", "use"]
    if set(suites) - set(SUITES) or ("accuracy" in suites and not asked.data):
        parser.error("name suites from the list, and give --data with accuracy")
    compileall.compile_dir("treecli", quiet=1)  # as installing does, and has done for the peers
    # Races in other processes come first, while this one is still small.
    if "fit" in suites:
        print_table(fitting.races(fitting.TARGETS, asked.only, also_alone=False))
    if "shapes" in suites:
        print_table(fitting.races(fitting.SHAPES, asked.only, also_alone=True))
    if "size" in suites:
        print_table(size.races())
    if "start" in suites:
        print_table(start_up.races(asked.only))
    if "use" in suites:
        from benchmarks import using

        print_table(using.races(asked.only))
    if "accuracy" in suites:
        from benchmarks import accuracy

        print_table(accuracy.races(asked.data, asked.only))


if __name__ == "__main__":
    main()
