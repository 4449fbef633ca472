"""Coverage and mixing of BART on Friedman's function, beside dbarts'. The figures are in docs/methods/bart.md.

    python -m benchmarks.bart_mixing [--rscript PATH]

Without --rscript, which must have the dbarts package, only treecli is measured. Both samplers get the same
tables, priors and sweeps on one thread, and their draws go through the same estimators.
"""

import argparse
import subprocess
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import treecli
from treecli.families.bart.diagnostics import effective_size, r_hat
from treecli.families.bart.model import mixture_limits
from treecli.runtime.arrays import Floats

COLUMNS = 10
TEST_ROWS = 500
CHAINS, BURN, DRAWS = 4, 1000, 1000
LEVEL = 0.9

Run = tuple[Floats, float]  # [σ then each test row, chain, draw], and CPU seconds


def friedman(rows: int, random: np.random.Generator) -> tuple[pd.DataFrame, Floats]:
    """A table, and its targets without their noise."""
    x = random.random((COLUMNS, rows))
    truth = 10 * np.sin(np.pi * x[0] * x[1]) + 20 * (x[2] - 0.5) ** 2 + 10 * x[3] + 5 * x[4]
    return pd.DataFrame(x.T).add_prefix("x").assign(y=truth + random.normal(size=rows)), truth


def run_treecli(train: pd.DataFrame, test: pd.DataFrame, seed: int) -> Run:
    treecli.fit(train, "y", model="bart", burn=1, draws=1)  # loads the kernels
    start = time.process_time()
    model = treecli.fit(train, "y", model="bart", chains=CHAINS, burn=BURN, draws=DRAWS, seed=seed, threads=1)
    fits = model.predictor.draws(model.read(test).x).reshape(-1, CHAINS, DRAWS)
    return np.concatenate([[model.predictor.kept_trace], fits]), time.process_time() - start


def run_dbarts(rscript: str, train: pd.DataFrame, test: pd.DataFrame, seed: int) -> Run:
    with tempfile.TemporaryDirectory() as folder:
        train.to_csv(Path(folder, "train.csv"), index=False)
        test.to_csv(Path(folder, "test.csv"), index=False)
        command = [rscript, Path(__file__).with_suffix(".R"), folder, CHAINS, BURN, DRAWS, seed]
        seconds = float(subprocess.check_output(list(map(str, command))))
        return np.fromfile(Path(folder, "draws.bin")).reshape(CHAINS, DRAWS, -1).transpose(2, 0, 1), seconds


def coverage(limits: Floats, values: Floats) -> float:
    return float(np.mean((limits[:, 0] <= values) & (values <= limits[:, 1])))


def measure(run: Run, observed: Floats, truth: Floats) -> dict[str, float]:
    traces, seconds = run
    sigma, fits = traces[0].ravel(), traces[1:].reshape(len(truth), -1)
    credible = np.quantile(fits, [(1 - LEVEL) / 2, (1 + LEVEL) / 2], axis=1).T
    sizes, r_hats = effective_size(traces), r_hat(traces)
    return {
        "RMSE against the true function": np.sqrt(np.mean((fits.mean(axis=1) - truth) ** 2)),
        "credible coverage": coverage(credible, truth),
        "credible width": np.diff(credible).mean(),
        "predictive coverage": coverage(mixture_limits(fits, sigma, LEVEL), observed),
        "effective draws per sweep, fit": np.median(sizes[1:]) / sigma.size,
        "effective draws per sweep, sigma": sizes[0] / sigma.size,
        "R-hat, fit": np.median(r_hats[1:]),
        "R-hat, sigma": r_hats[0],
        "effective draws per CPU second, fit": np.median(sizes[1:]) / seconds,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rscript", help="R's script runner")
    parser.add_argument("--rows", type=int, nargs="+", default=[250, 1000], help="sizes of training table")
    parser.add_argument("--tables", type=int, default=5, help="tables of each size to average over")
    options = parser.parse_args()
    samplers = {"treecli": run_treecli} | ({"dbarts": partial(run_dbarts, options.rscript)} if options.rscript else {})
    results = []
    for rows in options.rows:
        for seed in range(options.tables):
            random = np.random.default_rng([rows, seed])
            (train, _), (test, truth) = friedman(rows, random), friedman(TEST_ROWS, random)
            for name, sampler in samplers.items():
                figures = measure(sampler(train, test, seed), test["y"].to_numpy(), truth)
                results.append({"rows": rows, "sampler": name, **figures})
    print(pd.DataFrame(results).groupby(["rows", "sampler"], sort=False).mean().T.to_string(float_format="%.4f"))


if __name__ == "__main__":
    main()
