"""The sparse matrix of which strings have which terms, and its products.

None goes through BLAS, whose sums depend on its number of threads.
"""

from typing import NamedTuple

import numpy as np

from treecli.runtime.arrays import Floats, Floats32, Ints, Ints32, starts_of
from treecli.runtime.jit import kernel
from treecli.runtime.parallel import run_blocks

BLOCK_STRINGS = 1 << 14


class TermMatrix(NamedTuple):
    """[string, term]: the string's scale where it has the term, else 0."""

    terms: Ints32
    starts: Ints  # [string + 1]
    scales: Floats  # [string]

    @classmethod
    def joined(cls, parts: list["TermMatrix"]) -> "TermMatrix":
        sizes = np.concatenate([np.diff(part.starts) for part in parts])
        terms, scales = np.concatenate([part.terms for part in parts]), np.concatenate([part.scales for part in parts])
        return cls(terms, starts_of(sizes), scales)

    def times(self, by_term: np.ndarray) -> Floats32:
        """[string, column]. Terms beyond those of `by_term` count for nothing."""
        by_term = np.ascontiguousarray(by_term, np.float32)
        sums = np.zeros((len(self.scales), by_term.shape[1]), np.float32)
        if by_term.size:
            run_blocks(lambda start, stop: _gather(self, start, stop, by_term, sums), len(sums), BLOCK_STRINGS)
        return sums

    def transposed_times(self, by_string: Floats32, term_count: int) -> Floats32:
        """[term, column], for the first `term_count` terms."""
        by_string = np.multiply(by_string, self.scales[:, None], dtype=np.float32, order="C")

        def block_sums(start: int, stop: int) -> Floats32:
            sums = np.zeros((term_count, by_string.shape[1]), np.float32)
            _scatter(self, start, stop, by_string, sums)
            return sums

        return np.sum(run_blocks(block_sums, len(by_string), BLOCK_STRINGS), axis=0)


@kernel
def _gather(matrix: TermMatrix, start: int, stop: int, by_term: Floats32, sums: Floats32) -> None:
    for string in range(start, stop):
        own = sums[string]
        for term in matrix.terms[matrix.starts[string] : matrix.starts[string + 1]]:
            if term < len(by_term):
                added = by_term[np.uint32(term)]
                for column in range(len(own)):
                    own[column] += added[column]
        for column in range(len(own)):
            own[column] *= matrix.scales[string]


@kernel
def _scatter(matrix: TermMatrix, start: int, stop: int, by_string: Floats32, sums: Floats32) -> None:
    for string in range(start, stop):
        added = by_string[string]
        for term in matrix.terms[matrix.starts[string] : matrix.starts[string + 1]]:
            if term < len(sums):
                own = sums[np.uint32(term)]
                for column in range(len(added)):
                    own[column] += added[column]
