"""`--help`, and each family's first run with an empty kernel cache."""

import tempfile
from collections.abc import Iterator

from benchmarks.fitting import best_of, run_command
from treecli.config.families import FAMILIES


def races(only: str) -> Iterator[dict]:
    helped = best_of(lambda: run_command("--help"))
    yield {"command": "--help", "first run s": helped["command"], "later runs s": helped["command"]}
    for family in (family for family in FAMILIES if only in family):
        with tempfile.TemporaryDirectory() as folder:
            fit = (
                "fit",
                "datasets/ames.csv",
                "-t",
                "Sale_Price",
                "-m",
                family,
                "-q",
                "-o",
                f"{folder}/run",
                "--overwrite",
            )
            first, later = (run_command(*fit, TREECLI_CACHE=f"{folder}/cache")["command"] for _ in range(2))
        yield {"command": f"fit ames.csv -m {family}", "first run s": first, "later runs s": later}
