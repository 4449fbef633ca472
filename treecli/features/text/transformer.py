"""A column's text as features: its length, its common words, its components and its scores."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa

from treecli.data.schema import Column
from treecli.data.texts import Texts, text_keys
from treecli.features.stage import Transformer
from treecli.features.text.vocabulary import Vocabulary
from treecli.runtime.arrays import Bools, Floats, Floats32, Ints
from treecli.runtime.parallel import run_blocks
from treecli.runtime.records import require, stored

BLOCK_STRINGS = 4096
LARGEST_LOADING = 1e12  # so that no sum overflows


def _are_levels(cells: Floats, levels: Sequence[str]) -> Bools:
    return (cells >= 0) & (cells < len(levels))


def distinct_strings(cells: Floats, levels: Sequence[str], texts: Texts | None) -> tuple[pa.Array, Ints]:
    """The cells' strings, levels first, each kind in the order of its first rows; and each row's position among them,
    or -1 if it is blank."""
    keys, positions = text_keys(cells), np.full(len(cells), -1)
    is_level, is_text = _are_levels(cells, levels), keys > 0
    positions[is_level], seen = pd.factorize(cells[is_level].astype(np.int64))
    strings = pa.array([levels[level] for level in seen], pa.large_string())
    if is_text.any():
        if texts is None:
            raise LookupError("these cells' texts are not at hand")
        codes, wanted = pd.factorize(keys[is_text])
        positions[is_text] = len(seen) + codes
        strings = pa.concat_arrays([strings, texts.find(wanted)])
    return strings, positions


@stored("text", "inputs credits levels vocabulary components coefficients level_scores classes")
@dataclass(frozen=True, eq=False)
class TextFeatures(Transformer):
    """They are one transformer so that a string is read once. A blank is missing in all."""

    kind = "text"

    levels: tuple[str, ...]  # if the column is a category
    vocabulary: Vocabulary
    components: Floats32  # [term, component], for the first terms
    coefficients: Floats32  # [term, score]
    level_scores: Floats32  # [level, score], which stand in for those where they are not NaN; or empty
    classes: tuple[str, ...] = ()  # of the scores, if there are several

    @property
    def width(self) -> int:
        return 1 + len(self.vocabulary.named) + self.components.shape[1] + self.coefficients.shape[1]

    def columns(self, inputs: Sequence[Column]) -> list[Column]:
        name, missing = inputs[0].name, inputs[0].missing
        counts = [f"length({name})"] + [
            f'{"has" if term.endswith(" ") else "has_start"}({name}, "{term.strip()}")'
            for term in self.vocabulary.named
        ]
        amounts = [f"component({name}, {number + 1})" for number in range(self.components.shape[1])]
        scores = [f'score({name}, "{label}")' for label in self.classes]
        amounts += scores or [f"score({name})"] * self.coefficients.shape[1]
        return [Column(each, whole=True, missing=missing, is_count=True) for each in counts] + [
            Column(each, missing=missing) for each in amounts
        ]

    def _of_strings(self, strings: pa.Array) -> Floats32:
        """[feature, string]"""
        matrix, lengths = self.vocabulary.read(strings)
        has = matrix.times(np.eye(len(self.vocabulary.named), dtype=np.float32)) > 0
        parts = [lengths[:, None], has, matrix.times(self.components), matrix.times(self.coefficients)]
        return np.concatenate(parts, axis=1, dtype=np.float32).T

    def transform(self, inputs: Sequence[Floats], texts: Texts | None) -> Floats:
        strings, positions = distinct_strings(inputs[0], self.levels, texts)
        features = np.full((self.width, len(strings) + 1), np.nan)

        def fill(start: int, stop: int) -> None:
            features[:, start:stop] = self._of_strings(strings[start:stop])

        run_blocks(fill, len(strings), BLOCK_STRINGS)
        features = features.take(positions, axis=1)
        if self.level_scores.size:
            rows = np.flatnonzero(_are_levels(inputs[0], self.levels))
            known, scores = (
                self.level_scores[inputs[0][rows].astype(np.int64)].T,
                features[-self.level_scores.shape[1] :],
            )
            scores[:, rows] = np.where(np.isnan(known), scores[:, rows], known)
        return features

    def check(self, inputs: Sequence[Column]) -> None:
        require(len(inputs) == 1 and inputs[0].has_words and inputs[0].levels == self.levels, "the text's columns")
        self.vocabulary.check()
        for loadings in self.components, self.coefficients:
            require(loadings.ndim == 2 and len(loadings) <= len(self.vocabulary.keys), "the terms and their loadings")
            require(loadings.size or not loadings.shape[1], "the terms and their loadings")
            require((np.abs(loadings) < LARGEST_LOADING).all(), "the terms' loadings")
        require(self.coefficients.shape[1] in ((len(self.classes),) if self.classes else (0, 1)), "the text's scores")
        shapes = (0, 0), (len(self.levels), self.coefficients.shape[1])
        require(self.level_scores.shape in shapes and not np.isinf(self.level_scores).any(), "the levels' scores")
