"""A large ensemble as the model file holds it, in about a quarter of the room and without loss.

Each field of the splits and of the leaves is stored apart, as its difference from what the rest would suggest. Each
byte of a field is compressed apart too, since most of them hardly vary.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from treecli.runtime.arrays import Bytes, Floats, Words
from treecli.runtime.jit import kernel
from treecli.runtime.parallel import run_parallel
from treecli.runtime.records import require, require_starts, stored
from treecli.trees.ensemble import NODE, Ensemble, Nodes, leaf_mask, make_leaf

LEAST_NODES = 1 << 16  # fewer are read sooner than the kernels that unpack them
CODEC = "zstd"

Planes = tuple[Bytes, ...]  # [byte of an item]: compressed; empty if it is always 0


def _to_planes(items: np.ndarray) -> Planes:
    def compressed(plane: Bytes) -> Bytes:
        return np.frombuffer(pa.compress(plane.copy(), CODEC) if plane.any() else b"", np.uint8)

    return tuple(
        run_parallel(compressed, list(np.ascontiguousarray(items).view(np.uint8).reshape(-1, items.itemsize).T))
    )


@kernel
def _weave(planes: tuple[Bytes, ...], words: np.ndarray, part: int) -> None:
    """Four planes as `words[item, part]`."""
    first, second, third, fourth = planes
    for at in range(len(words)):
        words[at, part] = first[at] | second[at] << 8 | third[at] << 16 | fourth[at] << 24


def _from_planes(planes: Planes, count: int, kind: type = np.uint32) -> np.ndarray:
    def decompressed(plane: Bytes) -> Bytes:
        return np.frombuffer(pa.decompress(plane, count, CODEC), np.uint8) if plane.size else np.zeros(count, np.uint8)

    words = np.empty((count, np.dtype(kind).itemsize // 4), dtype=np.uint32)
    require(len(planes) == 4 * words.shape[1], "the packed trees")
    for part in range(words.shape[1]):
        _weave(tuple(map(decompressed, planes[4 * part : 4 * part + 4])), words, part)
    return words.reshape(-1).view(kind)


@kernel
def _repeat(codes: np.ndarray, distinct: Words, items: Words) -> None:
    met = 0
    for at in range(len(codes)):
        is_new = codes[at] == 0
        met += is_new
        items[at] = distinct[np.uint64(codes[at] + is_new * met - 1)]


@stored("packed_doubles", "codes distinct")
class PackedDoubles(NamedTuple):
    codes: Planes  # 0 for the next of the distinct values, else which of them is repeated, from 1
    distinct: Planes

    @classmethod
    def of(cls, values: Floats) -> "PackedDoubles":
        encoded = pa.array(np.ascontiguousarray(values).reshape(-1).view(np.uint64)).dictionary_encode()
        codes = encoded.indices.to_numpy().astype(np.uint32) + np.uint32(1)
        codes[np.diff(np.maximum.accumulate(codes), prepend=np.uint32(0)) > 0] = 0
        return cls(_to_planes(codes), _to_planes(encoded.dictionary.to_numpy()))

    def unpacked(self, count: int) -> Floats:
        codes, items = _from_planes(self.codes, count), np.empty(count, dtype=np.uint64)
        distinct = _from_planes(self.distinct, count - int(np.count_nonzero(codes)), np.uint64)
        require(codes.max(initial=0) <= len(distinct), "the packed trees")
        _repeat(codes, distinct, items)
        return items.view(np.float64)


class _Fields(NamedTuple):
    """Of 32 bits each."""

    reaches: np.ndarray  # [node]: how far on its left child is
    features: np.ndarray  # [split]: times 4, plus 2 if it is by level, plus 1 if missing values go right
    rank_starts: np.ndarray  # [split]
    split_covers: np.ndarray  # [split]: the bits in which it differs from the sum of its children's
    leaf_covers: np.ndarray  # [leaf]
    slot_steps: np.ndarray  # [leaf]: from the last leaf's slot; 0, -1, 1, -2… are 0, 1, 2, 3…


def _fields_of(trees: Ensemble) -> _Fields:
    nodes, is_leaf = trees.nodes, leaf_mask(trees.nodes)
    splits, covers = np.flatnonzero(~is_leaf), nodes["cover"].copy()
    reaches = nodes["left"] + trees.starts[:-1].repeat(np.diff(trees.starts)) - np.arange(len(nodes))
    lefts, steps = splits + reaches[splits], np.diff(nodes["slot"][is_leaf].astype(np.int64), prepend=0)
    return _Fields(
        reaches=reaches.astype(np.uint32),
        features=(nodes["feature"] * 4 + nodes["by_level"] * np.uint32(2) + nodes["missing_right"])[splits],
        rank_starts=nodes["slot"][splits],
        split_covers=covers[splits].view(np.uint32) ^ (covers[lefts] + covers[lefts + 1]).view(np.uint32),
        leaf_covers=covers[is_leaf].view(np.uint32),
        slot_steps=(2 * np.abs(steps) - (steps < 0)).astype(np.uint32),
    )


@kernel
def _fill_nodes(fields: _Fields, thresholds: Floats, starts: np.ndarray, nodes: Nodes) -> bool:
    """False if a child lies outside its tree."""
    split = leaf = slot = 0
    for tree in range(len(starts) - 1):
        own = nodes[starts[tree] : starts[tree + 1]]
        for index in range(len(own)):
            node, reach = own[index], fields.reaches[starts[tree] + index]
            if reach == 0:
                step = int(np.int64(fields.slot_steps[leaf]))
                slot += (step >> 1) ^ -(step & 1)
                make_leaf(node, index, slot)
                node["cover"] = np.uint32(fields.leaf_covers[leaf]).view(np.float32)
                leaf += 1
            elif index + reach + 1 < len(own):
                feature = fields.features[split]
                node["feature"], node["by_level"], node["missing_right"] = feature >> 2, feature & 2, feature & 1
                node["threshold"], node["left"], node["slot"] = (
                    thresholds[split],
                    index + reach,
                    fields.rank_starts[split],
                )
                split += 1
            else:
                return False
        earlier = split
        for index in range(len(own) - 1, -1, -1):
            left = own[index]["left"]
            if left != index:
                earlier -= 1
                summed = np.float32(own[left]["cover"] + own[left + 1]["cover"]).view(np.uint32)
                own[index]["cover"] = np.uint32(summed ^ fields.split_covers[earlier]).view(np.float32)
    return True


@stored("packed_ensemble", "rest fields thresholds values value_count level_ranks rank_count padding")
class PackedEnsemble(NamedTuple):
    rest: Ensemble  # without nodes, values and ranks
    fields: tuple[Planes, ...]  # as in `_Fields`
    thresholds: PackedDoubles
    values: PackedDoubles
    value_count: int
    level_ranks: Planes
    rank_count: int
    padding: Bytes

    @classmethod
    def of(cls, trees: Ensemble, most_swelling: int) -> "PackedEnsemble":
        """Trees that are nearly all alike are padded, or the file would be refused for unpacking hugely."""
        rest = trees._replace(nodes=trees.nodes[:0], values=trees.values[:0], level_ranks=trees.level_ranks[:0])
        fields, ranks = (
            tuple(map(_to_planes, _fields_of(trees))),
            _to_planes(trees.level_ranks.view(np.uint16).astype(np.uint32)),
        )
        thresholds, values = map(PackedDoubles.of, (trees.nodes["threshold"][~leaf_mask(trees.nodes)], trees.values))
        packed = cls(
            rest, fields, thresholds, values, len(trees.values), ranks, len(trees.level_ranks), np.empty(0, np.uint8)
        )
        size = sum(len(plane) for planes in (*fields, *thresholds, *values, ranks) for plane in planes)
        return packed._replace(padding=np.zeros(max(packed.unpacked_bytes() // most_swelling + 1 - size, 0), np.uint8))

    def unpacked_bytes(self) -> int:
        nodes, (_, width) = int(self.rest.starts[-1]), self.rest.values.shape
        require(min(nodes, self.value_count, self.rank_count) >= 0, "the packed trees")
        return nodes * NODE.itemsize + self.value_count * width * 8 + self.rank_count * 2

    def unpacked(self) -> Ensemble:
        """It is safe to make, whatever the file held, and has then to be checked like any other."""
        starts, width = self.rest.starts, self.rest.values.shape[1]
        require_starts(starts, count := int(starts[-1]), "the trees' sizes", least_size=1)
        reaches = _from_planes(self.fields[0], count)
        splits = int(np.count_nonzero(reaches))
        sized = list(zip(self.fields[1:], [splits] * 3 + [count - splits] * 2, strict=True))

        def make_nodes() -> Nodes:
            fields = _Fields(reaches, *run_parallel(lambda field: _from_planes(*field), sized))
            nodes = np.empty(count, dtype=NODE)
            require(_fill_nodes(fields, self.thresholds.unpacked(splits), starts, nodes), "the nodes' children")
            return nodes

        def make_values() -> Floats:
            return self.values.unpacked(self.value_count * width).reshape(self.value_count, width)

        nodes, values = run_parallel(lambda make: make(), [make_nodes, make_values])
        ranks = _from_planes(self.level_ranks, self.rank_count).astype(np.int16)
        return self.rest._replace(nodes=nodes, values=values, level_ranks=ranks)
