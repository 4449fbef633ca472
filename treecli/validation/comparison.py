"""Telling models apart that were scored on the same folds."""

import numpy as np
import pandas as pd

from treecli.data.dataset import Dataset
from treecli.runtime.arrays import Floats
from treecli.validation.folds import Fold


def paired_error(differences: pd.DataFrame, plan: list[Fold]) -> pd.Series:
    """The standard error of each column's mean over folds. Folds share training rows, so they vary less than
    fresh samples would; Nadeau and Bengio's term (2003) makes up for that, and keeps repeats from faking precision."""
    overlap = sum(len(fold.split.test) for fold in plan) / sum(len(fold.split.train) for fold in plan)
    return differences.std() * np.sqrt(1 / differences.count() + overlap)


def rank(scores: pd.DataFrame, higher_is_better: bool, plan: list[Fold]) -> pd.DataFrame:
    """From `scores[fold, model]`: the best first, and how much worse each is than the best, fold by fold."""
    scores = scores[scores.mean().sort_values(ascending=not higher_is_better, kind="stable").index]
    best = scores.iloc[:, 0]
    differences = scores.rsub(best, axis=0) if higher_is_better else scores.sub(best, axis=0)
    columns = {
        "mean": scores.mean(),
        "std": scores.std(),
        "difference": differences.mean(),
        "difference_se": paired_error(differences, plan),
    }
    return pd.DataFrame(columns).rename_axis("model").reset_index()


def correlate(data: Dataset, predicted: dict[str, Floats]) -> pd.DataFrame:
    """Weighted correlations of predictions with each other and with `target`, pooled over any classes."""
    classes = data.schema.class_count
    every = predicted | {"target": np.eye(classes)[data.y.astype(np.int64)] if classes else data.y[:, None]}
    root = np.sqrt(data.weight)[:, None]
    centred = np.array([(root * (each - np.average(each, 0, data.weight))).ravel() for each in every.values()])
    with np.errstate(invalid="ignore"):  # a constant prediction has no correlation
        centred /= np.abs(centred).max(axis=1, keepdims=True)
        centred /= np.linalg.norm(centred, axis=1, keepdims=True)
    table = pd.DataFrame(np.clip(centred @ centred.T, -1, 1), index=list(every), columns=list(every))
    return table.rename_axis("model").reset_index()
