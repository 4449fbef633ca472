"""The memory and disk that a large forest takes, beside scikit-learn's."""

import sys
from collections.abc import Iterator

from benchmarks.fitting import forest, run_command, run_contestant, run_program
from benchmarks.tables import FOLDER, Shape, ensure_written

RACE = forest(Shape(100_000), 500)


def _row(name: str, fitted: dict, size: int, loading: str) -> dict:
    loaded = run_program(sys.executable, "-c", loading)
    megabytes = {"fit and save MB": fitted["peak_kb"], "load MB": loaded["peak_kb"], "file MB": size / 1024}
    return {"500 trees, 100,000 × 20": name, **{key: round(value / 1024) for key, value in megabytes.items()}}


def races() -> Iterator[dict]:
    ensure_written(RACE.shape)
    model = FOLDER / "run/model.treecli"
    ours = run_command(
        "fit", RACE.shape.path("train"), "-t", "y", "-m", "forest", "-o", model.parent, "--overwrite", "-q"
    )
    yield _row("treecli", ours, model.stat().st_size, f"import treecli; treecli.load({str(model)!r})")
    theirs = run_contestant(RACE, "scikit_learn")
    yield _row(
        "scikit-learn", theirs, theirs["bytes"], f"import pickle; pickle.load(open('{FOLDER}/output.model', 'rb'))"
    )
