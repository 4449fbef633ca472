"""Fitting races: each contestant in a process of its own, one after another."""

import json
import math
import os
import subprocess
import sys
import time
from array import array
from collections.abc import Iterator
from typing import NamedTuple

from benchmarks.tables import FOLDER, TEST_ROWS, Shape, ensure_written

R_PEERS = ("rpart", "ranger", "dbarts")
THREADS = len(os.sched_getaffinity(0))
BOOSTERS = ("lightgbm", "lightgbm_quantised", "xgboost")
FORESTS = ("ydf", "scikit_learn", "ranger")


class Race(NamedTuple):
    family: str
    shape: Shape
    settings: dict
    peers: tuple[str, ...]

    def __str__(self) -> str:
        return f"{' '.join(filter(None, [self.family, self.settings.get('growth')]))}: {self.shape}"


def gbm(shape: Shape, trees: int = 200) -> Race:
    return Race("gbm", shape, {"trees": trees, "max_depth": 6}, BOOSTERS)


def forest(shape: Shape, trees: int = 50, peers: tuple[str, ...] = FORESTS) -> Race:
    mtry = math.isqrt(shape.columns) if shape.classes else shape.columns // 3
    criterion = "entropy" if shape.classes else "squared"  # YDF has no Gini
    return Race("forest", shape, {"trees": trees, "mtry": mtry, "criterion": criterion}, peers)


def cart(shape: Shape, cp: float = 0.0001) -> Race:
    return Race("cart", shape, {"cp": cp, "xval": 10}, ("rpart",))


def ebm(shape: Shape, bags: int = 14, **extra: int) -> Race:
    return Race("ebm", shape, {"interactions": 3 * (shape.classes < 3), "bags": bags, **extra}, ("interpret",))


def bart(shape: Shape, sweeps: int = 1000, **extra: int) -> Race:
    return Race(
        "bart", shape, {"trees": 200, "chains": 2, "burn": sweeps // 2, "draws": sweeps // 2, **extra}, ("dbarts",)
    )


TARGETS = [
    gbm(Shape(1_000_000, 28)),
    gbm(Shape(1_000_000, 28, 2)),
    Race("gbm", Shape(1_000_000, 28), {"trees": 100, "growth": "leafwise", "max_leaves": 255}, BOOSTERS[:2]),
    Race("gbm", Shape(1_000_000, 28), {"trees": 200, "growth": "oblivious", "max_depth": 6}, ("catboost",)),
    gbm(Shape(3000), trees=100),
    forest(Shape(100_000)),
    forest(Shape(100_000, classes=2)),
    cart(Shape(100_000)),
    ebm(Shape(10_000)),
    ebm(Shape(10_000, classes=2)),
    bart(Shape(10_000)),
    bart(Shape(10_000, classes=2)),
]
KINDS = ("skewed", "categories", "missing", "zeros")
VARIED = [Shape(500, 10), *(Shape(50_000, kind=kind) for kind in KINDS), Shape(50_000, classes=2)]
WIDE, MANY_CLASSES = Shape(5000, 2000), Shape(20_000, classes=26)
SHAPES = [
    *map(gbm, VARIED),
    gbm(WIDE, trees=20),
    gbm(MANY_CLASSES, trees=20),
    gbm(Shape(5_000_000, 10), trees=50),
    *(forest(shape, 20, FORESTS[:2]) for shape in [*VARIED, MANY_CLASSES]),
    forest(WIDE, 4, FORESTS[:2]),
    forest(Shape(1_000_000, 10), 4, FORESTS[:2]),
    *(cart(shape, 0.001) for shape in [*VARIED, MANY_CLASSES, Shape(1000, 2000), Shape(500_000, 10)]),
    *(ebm(shape._replace(rows=min(shape.rows, 10_000)), bags=2, xval=0) for shape in [*VARIED, Shape(1000, 200)]),
    ebm(Shape(2000, 10, 26), bags=2, xval=0),
    *(bart(shape, 100, xval=0) for shape in [*VARIED, WIDE] if shape.kind != "missing"),  # dbarts drops such rows
]


def held_out_loss(shape: Shape, rows: int) -> float:
    """RMSE, or log loss with probabilities clipped at 1e-6, of the predictions last written."""
    with shape.path("test").open() as file:
        truths = [line.rstrip().rpartition(",")[2] for line in file][1:][:rows]
    predicted = array("d", (FOLDER / "output").read_bytes())
    if not shape.classes:
        return math.dist(predicted[: len(truths)], list(map(float, truths))) / math.sqrt(len(truths))
    chances = [predicted[row * shape.classes + int(label[1:])] for row, label in enumerate(truths)]
    return -sum(math.log(max(chance, 1e-6)) for chance in chances) / len(truths)


def run_contestant(race: Race, name: str, **extra: object) -> dict:
    # dbarts holds every draw of every test row at once.
    rows = 2000 if race.family == "bart" else TEST_ROWS
    if name in R_PEERS:
        program, extra = ["Rscript", "benchmarks/peers.R"], {"test_rows": rows}
    else:
        program = [sys.executable, "-m", "benchmarks.stages" if name == race.family else "benchmarks.peers"]
    settings = json.dumps(race.settings | {"threads": THREADS} | extra)
    arguments = [name, race.shape.path("train"), race.shape.path("test"), settings, FOLDER / "output"]
    started = time.time()
    printed = subprocess.run([*program, *arguments], stdout=subprocess.PIPE, check=True).stdout
    measured = json.loads(printed.splitlines()[-1])
    return measured | {"command": measured.get("saved_at", 0) - started, "loss": held_out_loss(race.shape, rows)}


def run_command(*arguments: object, **variables: str) -> dict:
    return run_program(sys.executable, "-m", "treecli", *map(str, arguments), **variables)


def run_program(*command: str, **variables: str) -> dict:
    started = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, env=os.environ | variables)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"{command} failed")
    return {"command": time.perf_counter() - started, "peak_kb": usage.ru_maxrss}


def best_of(run, seconds: float = 2.0) -> dict:
    """Short runs are noisy, so they are made up to three times; each figure is its least."""
    started, runs = time.perf_counter(), [run()]
    while len(runs) < 3 and time.perf_counter() - started < seconds:
        runs.append(run())
    return {key: min(each[key] for each in runs) for key in runs[0]}


def run_race(race: Race, also_alone: bool) -> dict:
    ensure_written(race.shape)
    settings = [word for key, value in race.settings.items() for word in ("-s", f"{key}={value}")]
    fit = ("fit", race.shape.path("train"), "-t", "y", "-m", race.family, "-o", FOLDER / "run", "--overwrite", "-q")
    run_command(*fit, *settings)  # compiles whatever is not cached yet
    ours = best_of(lambda: run_contestant(race, race.family, also_alone=also_alone))
    ours |= best_of(lambda: run_command(*fit, *settings))
    peers = {name: best_of(lambda name=name: run_contestant(race, name)) for name in race.peers}
    fastest = min(peers, key=lambda name: peers[name]["fit"])
    reference = peers[race.peers[0] if race.family == "gbm" else fastest]  # unquantised LightGBM sets gbm's loss
    stages = ("start", "read", "encode", "save", "predict")
    return {
        "race": str(race),
        "fastest peer": fastest,
        "peer s": peers[fastest]["fit"],
        "our s": ours["fit"],
        "speed-up": peers[fastest]["fit"] / ours["fit"],
        "our command s": ours["command"],
        "command speed-up": min(peer["command"] for peer in peers.values()) / ours["command"],
        "loss ratio": ours["loss"] / reference["loss"],
        "our MB": round(ours["peak_kb"] / 1024),
        "least peer MB": round(min(peer["peak_kb"] for peer in peers.values()) / 1024),
        **({"all threads / one": ours["fit_alone"] / ours["fit"]} if also_alone else {}),
        " / ".join(stages) + " s": " / ".join(f"{ours[stage]:.2f}" for stage in stages),
    }


def races(chosen: list[Race], only: str, also_alone: bool) -> Iterator[dict]:
    return (run_race(race, also_alone) for race in chosen if only in str(race))
