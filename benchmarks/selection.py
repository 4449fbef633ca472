"""How often variable selection keeps noise and loses a weak signal, on tables whose truth is known.

python benchmarks/selection.py                      # 20 tables of each kind, with a small explicit gbm
python benchmarks/selection.py --tables 5 --defaults
python benchmarks/selection.py --data churn.csv --target Churn
"""

import argparse
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd

import treecli
from treecli.runtime.parallel import use_threads

ROWS = 1000
CORRELATION = 0.8
GROUP_SIZE = 10
CONSTANT_IN_GROUPS = ("noise_1", "noise_2", "noise_7", "noise_12", "noise_15")
WEAK_EFFECT = 0.3  # the noise has a standard deviation of 1
SMALL_RECIPE = {"trees": 100, "max_depth": 4}
RULES: dict[str, dict[str, Any]] = {"default": {}, "classic": {"probes": 1}, "drop": {"rule": "drop"}}


def noise_columns(random: np.random.Generator) -> Iterator[np.ndarray]:
    """Twenty columns that have nothing to do with the target."""
    yield from random.normal(size=(6, ROWS))
    yield from random.random((3, ROWS))
    yield from random.lognormal(size=(2, ROWS))
    yield from random.poisson(3, (3, ROWS))
    yield from (random.random((3, ROWS)) < [[0.5], [0.3], [0.1]]).astype(int)
    for levels in (3, 8, 50):
        yield np.char.add("level", random.integers(0, levels, ROWS).astype(str))


def make_table(seed: int, correlation: float) -> pd.DataFrame:
    """Four real numeric columns with this correlation, a weak binary one, and the noise."""
    random = np.random.default_rng(seed)
    a, b, c, d = np.sqrt(correlation) * random.normal(size=ROWS) + np.sqrt(1 - correlation) * random.normal(
        size=(4, ROWS)
    )
    weak = random.integers(0, 2, ROWS)
    y = a + np.sin(2 * b) + 0.5 * c * d + 0.5 * d + WEAK_EFFECT * weak + random.normal(size=ROWS)
    noise = {f"noise_{number}": values for number, values in enumerate(noise_columns(random), 1)}
    return pd.DataFrame({"a": a, "b": b, "c": c, "d": d, "weak": weak, **noise, "y": y})


def grouped_table(seed: int) -> pd.DataFrame:
    """Groups of ten with an effect of their own, in which five of the noise columns are constant."""
    table, group = make_table(seed, 0.0), np.arange(ROWS) // GROUP_SIZE
    for name in CONSTANT_IN_GROUPS:
        table[name] = table[name].to_numpy()[group]
    effects = np.random.default_rng([seed, 1]).normal(size=ROWS // GROUP_SIZE)
    return table.assign(y=table["y"] + effects[group], group=group)


KINDS: dict[str, Callable[[int], pd.DataFrame]] = {
    "independent": lambda seed: make_table(seed, 0.0),
    "correlated": lambda seed: make_table(seed, CORRELATION),
    "grouped": grouped_table,
    "repeated": lambda seed: pd.concat([make_table(seed, 0.0)] * 2, ignore_index=True),
}


def simulate(tables: int, kinds: list[str], rules: list[str], recipe: dict[str, Any]) -> pd.DataFrame:
    results = []
    for kind in kinds:
        for seed in range(tables):
            table = KINDS[kind](seed)
            model = treecli.fit(table, "y", seed=seed, group="group" if "group" in table else None, **recipe)
            for rule in rules:
                kept = set(treecli.select(model, table, **RULES[rule]).features)
                noise = sum(name.startswith("noise") for name in kept)
                results.append((kind, rule, noise, "weak" not in kept, len(set("abcd") - kept)))
    frame = pd.DataFrame(results, columns=["table", "rule", "noise kept", "weak lost", "others lost"])
    return frame.groupby(["table", "rule"], sort=False).mean()


def cost_on_file(path: str, target: str, rules: list[str], recipe: dict[str, Any]) -> pd.DataFrame:
    """The errors before and after, in cross-validation and on a quarter of the rows that selection never sees."""
    model = treecli.fit(path, target, holdout=0.25, **recipe)
    selections = {rule: treecli.select(model, path, **RULES[rule]) for rule in rules}
    tables = {rule: each.errors.assign(kept=len(each.features)) for rule, each in selections.items()}
    return pd.concat(tables, names=["rule"]).droplevel(1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--tables", type=int, default=20)
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=list(KINDS))
    parser.add_argument("--rules", nargs="+", choices=RULES, default=["default", "classic"])
    parser.add_argument("--defaults", action="store_true", help=f"fit gbm at its defaults, not {SMALL_RECIPE}")
    parser.add_argument("--data", help="a file to select on, instead of the simulation")
    parser.add_argument("--target")
    parser.add_argument("--threads", type=int)
    given = parser.parse_args()
    recipe = {} if given.defaults else SMALL_RECIPE
    with use_threads(given.threads):
        if given.data:
            print(cost_on_file(given.data, given.target, given.rules, recipe).to_string())
        else:
            print(simulate(given.tables, given.kinds, given.rules, recipe).to_string())


if __name__ == "__main__":
    main()
