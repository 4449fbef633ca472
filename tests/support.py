"""Tables that many tests use."""

from pathlib import Path

import numpy as np
import pandas as pd

from treecli.config.resolve import resolve_config
from treecli.io.load import load_training

ROOT = Path(__file__).parents[1]
DATASETS = ROOT / "datasets"
FIXTURES = ROOT / "tests" / "fixtures"


def bundled(name):
    return pd.read_csv(DATASETS / f"{name}.csv", keep_default_na=False, na_values=[""])


def encoded(frame, target, **settings):
    """The Dataset that a family would be given."""
    return load_training(frame, resolve_config(None, {"target": target, **settings}))


def mixed_table(rows=400, classes=0, seed=0):
    """Numbers, whole numbers and a category, with blanks, that all bear on `y`; and a column of noise."""
    random = np.random.default_rng(seed)
    size, count, colour = random.normal(size=rows), random.integers(0, 6, rows), random.integers(0, 4, rows)
    signal = 2 * size + np.sin(count) + np.array([1.0, -1.0, 2.0, 0.0])[colour] + random.normal(0, 0.5, rows)
    frame = pd.DataFrame(
        {
            "size": np.where(random.random(rows) < 0.1, np.nan, size),
            "count": count,
            "colour": pd.Series(np.array(["red", "green", "blue", "grey"])[colour]).mask(random.random(rows) < 0.1),
            "noise": random.random(rows),
        }
    )
    return frame.assign(
        y=pd.qcut(signal, classes, labels=list("abcdefgh")[:classes]).astype(str) if classes else signal
    )
