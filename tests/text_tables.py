"""Made-up texts whose bearing on the target is known."""

import numpy as np
import pandas as pd


def made_up_words(count, seed=0, letters="abcdefghijklmnopqrstuvwxyz", size=6):
    drawn = np.random.default_rng(seed).choice(list(letters), (count, size))
    return np.array(["".join(word) for word in drawn])


def reviews(rows=600, seed=0, words=None, joint=" ", noise=0.3):
    """Eight words each. The first ten of the vocabulary raise `y`, and the next ten lower it."""
    words, random = made_up_words(60) if words is None else np.array(list(words)), np.random.default_rng(seed)
    drawn = np.array([random.permutation(len(words))[:8] for _ in range(rows)])
    signal = (drawn < 10).sum(axis=1) - ((drawn >= 10) & (drawn < 20)).sum(axis=1)
    texts = [joint.join(row) for row in words[drawn]]
    return pd.DataFrame({"review": texts, "size": random.random(rows), "y": signal + random.normal(0, noise, rows)})


def titles(rows=900, seed=0, tells=True):
    """Of a rank and a trade, in about three rows each. The rank sets `y`; or else each title has its own effect."""
    random, ranks, trades = np.random.default_rng(seed), made_up_words(4, 1), made_up_words(80, 2)
    rank, trade = random.integers(0, 4, rows), random.integers(0, 80, rows)
    effect = rank if tells else np.random.default_rng(3).normal(size=(4, 80))[rank, trade]
    names = [f"{one} {other}" for one, other in zip(ranks[rank], trades[trade], strict=True)]
    return pd.DataFrame({"title": names, "y": effect + random.normal(0, 0.2, rows)})
