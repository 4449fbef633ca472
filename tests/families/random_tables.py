"""Small tables that are odd in every way at once, and settings at the ends of their ranges."""

import numpy as np
import pandas as pd

LARGEST = np.finfo(float).max
SHAPES = [(1, 2), (2, 1), (2, 3), (3, 9), (5, 2), (12, 20), (30, 1), (30, 4), (70, 3), (70, 6)]

AMOUNTS = {
    "plain": lambda random, rows: random.normal(size=rows),
    "constant": lambda random, rows: np.full(rows, random.choice([0, 0.1, -7e30])),
    "whole": lambda random, rows: random.poisson(1, rows) * 1.0,
    "large": lambda random, rows: random.uniform(-1, 1, rows) * random.choice([1e100, 1e250]),
    "huge": lambda random, rows: random.uniform(-1, 1, rows) * LARGEST,
    "tiny": lambda random, rows: random.random(rows) * random.choice([1e-300, 1e-322]),
    "adjacent": lambda random, rows: 1 + random.integers(0, 3, rows) * np.finfo(float).eps,
    "wide": lambda random, rows: 10 ** random.uniform(-99, 99, rows),
    "outlier": lambda random, rows: np.append(1e30, random.random(rows - 1)),
}
FEATURES = AMOUNTS | {
    "empty": lambda random, rows: np.full(rows, np.nan),
    "infinite": lambda random, rows: random.choice([-np.inf, np.inf], rows),
    "extremes": lambda random, rows: random.choice([-np.inf, -LARGEST, -0.0, 0, 5e-324, 1, LARGEST, np.inf], rows),
    "one_level": lambda random, rows: np.full(rows, "only"),
    "levels": lambda random, rows: random.choice(list("abcd"), rows),
    "many_levels": lambda random, rows: np.char.add("k", random.integers(0, rows // 3 + 1, rows).astype(str)),
}
CLASSES = {
    "two": lambda random, rows: random.permutation(np.resize(["no", "yes"], rows)),
    "several": lambda random, rows: random.choice(list("abcde"), rows),
    "lone": lambda random, rows: np.append("rare", np.resize(list("ab")[: random.integers(1, 3)], rows - 1)),
}
WEIGHTS = [[0, 1, 2], [1e-320], [1e300], [1e-300, 1], [1e30], [1e-30, 1, 1e30], [1e-9, 1e9]]

TREE_SIZES = {"min_split": [1, 10**9], "min_leaf": [1, 10**9], "max_depth": [1, 60]}
GREEDY = TREE_SIZES | {"trees": [1, 3], "max_leaves": [1, 2, 10**9], "max_bins": [2, 65_535]}
BAGGED = GREEDY | {"subsample": [1e-9, 1], "replace": [False], "balanced": [True]}
PENALTIES = [0, 1e-300, 1e300]
EXTREME_SETTINGS = {
    "cart": TREE_SIZES | {"cp": [0, 1], "xval": [0, 2, 10_000], "rule": ["min", "1se"], "surrogates": [0, 1000]},
    "chaid": TREE_SIZES | {"alpha_merge": [1e-300, 1], "alpha_split": [1], "max_bins": [2, 100], "xval": [0, 2]},
    "bagging": BAGGED,
    "forest": BAGGED | {"mtry_share": [1e-9, 1]},
    "adaboost": GREEDY | {"learning_rate": [1e-6, 100], "resample": [True]},
    "gbm": {
        **dict.fromkeys(["l1", "l2", "min_child_weight", "split_noise"], PENALTIES),
        **dict.fromkeys(["subsample", "colsample", "colsample_node"], (1e-9, 0.5)),
        "trees": [1, 20],
        "learning_rate": [2],
        "growth": ["depthwise", "leafwise", "oblivious"],
        "max_depth": [1, 9],
        "min_leaf": [1, 10**9],
        "max_bins": [2, 65_535],
        "max_levels": [2],
        "bags": [1, 7],
        "loss": ["absolute", "huber", "quantile", "poisson", "gamma", "tweedie"],
    },
    "ebm": {
        "interactions": [0, 10**9],
        "bags": [1, 9],
        "trees": [2, 20],
        "learning_rate": [1],
        "smoothing": [0],
        "min_leaf": [1, 10**9],
        "l2": PENALTIES,
        "max_bins": [2, 65_535],
        "pair_bins": [2, 255],
    },
    "bart": {
        "trees": [1],
        "chains": [1],
        "burn": [0],
        "draws": [1, 2],
        "k": [1e-3, 1e6],
        "split_probability": [1e-300, 1 - 1e-16],
        "depth_penalty": [0, 100],
        "min_leaf": [10**9],
        "max_leaves": [2],
        "max_bins": [2],
    },
    "linear": {"l2": PENALTIES},
}


def pick(random, choices):
    listed = list(choices)
    return listed[random.integers(len(listed))]


def with_blanks(random, values):
    return pd.Series(values).mask(random.random(len(values)) < pick(random, [0, 0, 0.2, 0.9]))


def random_table(random, takes_offset):
    """A frame whose columns are named by what they hold, and the settings that say how to read it."""
    rows, width = pick(random, SHAPES)
    kinds = [pick(random, FEATURES) for _ in range(width)]
    columns = {f"{kind}{at}": with_blanks(random, FEATURES[kind](random, rows)) for at, kind in enumerate(kinds)}
    targets, task = pick(random, [(AMOUNTS, "regression"), (CLASSES, "classification")])
    frame = pd.DataFrame(columns | {"y": targets[pick(random, targets)](random, rows)})
    settings = {"task": task}
    if random.random() < 0.4:
        frame["weight"], settings["weight"] = random.choice(pick(random, WEIGHTS), rows), "weight"
    if takes_offset and random.random() < 0.2:
        frame["offset"], settings["offset"] = AMOUNTS[pick(random, AMOUNTS)](random, rows), "offset"
    for role in ("group", "time"):
        if random.random() < 0.15:
            frame[role], settings[role] = random.integers(0, pick(random, [1, 2, 9]), rows), role
    if task == "regression" and (frame["y"] > 0).all() and random.random() < 0.3:
        settings["transform"] = "log"
    return frame, settings | pick(random, [{}, {}, {}, {}, {"holdout": 0.3}, {"calibrate": True, "folds": 2}])


def extreme_settings(random, family):
    chosen = {name: pick(random, values) for name, values in EXTREME_SETTINGS[family].items()}
    return {name: value for name, value in chosen.items() if random.random() < (0.15 if name == "loss" else 0.4)}
