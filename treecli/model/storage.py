"""The model file: a zip of one JSON manifest and the raw bytes of the arrays that it names. No pickle.

Each record in the manifest has a tag and keys that its class declares with `@stored`. A tag may only choose
among the classes that the field's own annotation allows.
"""

import dataclasses
import json
import math
import os
import zipfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Protocol, TypeVar, Union, get_args, get_origin, get_type_hints

import msgspec
import numpy as np

from treecli.config.families import family_module
from treecli.model.migrations import MIGRATIONS
from treecli.model.packing import LEAST_NODES, PackedEnsemble
from treecli.runtime.errors import UserError
from treecli.runtime.files import atomic_write
from treecli.runtime.limits import require_memory
from treecli.runtime.naming import option
from treecli.runtime.records import BY_CLASS, BY_TAG, require
from treecli.trees.ensemble import Ensemble

FORMAT_VERSION = 2
MANIFEST = "model.json"
MAX_MANIFEST_BYTES = 256 << 20
COPY_BYTES = 1 << 20
# Only a small manifest can be much larger than its file; packed trees are padded if they would be.
UNPACKED_ALLOWANCE, MOST_SWELLING = 32 << 20, 20


class Stored(Protocol):
    def check(self) -> None: ...


Root = TypeVar("Root", bound=Stored)


def _flatten(value: Any, arrays: list[np.ndarray]) -> Any:
    if isinstance(value, np.ndarray):
        arrays.append(np.ascontiguousarray(value))
        return {"array": f"arrays/{len(arrays) - 1}", "shape": value.shape}
    if isinstance(value, Ensemble) and len(value.nodes) >= LEAST_NODES:
        value = PackedEnsemble.of(value, MOST_SWELLING)
    if record := BY_CLASS.get(type(value)):
        return {"tag": record.tag} | {
            key: _flatten(getattr(value, name), arrays) for key, name in record.fields.items()
        }
    if dataclasses.is_dataclass(value) or hasattr(value, "_fields"):
        raise TypeError(f"{type(value).__name__} needs @stored to be saved")
    if isinstance(value, dict):
        return {key: _flatten(item, arrays) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_flatten(item, arrays) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)  # JSON has no spelling for these
    return value.item() if isinstance(value, np.generic) else value


def write_archive(root: Any, path: Path, family: str | None = None) -> None:
    arrays: list[np.ndarray] = []
    header = {"format": "treecli", "version": FORMAT_VERSION, "family": family}
    text = json.dumps(header | {"model": _flatten(root, arrays)})
    if len(text) > MAX_MANIFEST_BYTES:
        limit = MAX_MANIFEST_BYTES >> 20
        raise UserError(f"The model's names and levels pass {limit} MB. Give columns of long text to {option('drop')}.")
    packing = zipfile.ZIP_DEFLATED if len(text) <= UNPACKED_ALLOWANCE // 2 else zipfile.ZIP_STORED
    with atomic_write(path) as file, zipfile.ZipFile(file, "w") as archive:
        # A bare ZipInfo has a fixed date, so equal models are equal files.
        archive.writestr(zipfile.ZipInfo(MANIFEST), text, packing)
        for index, array in enumerate(arrays):
            with archive.open(zipfile.ZipInfo(f"arrays/{index}"), "w", force_zip64=True) as entry:
                entry.write(array.reshape(-1).view(np.uint8).data)


class _Builder:
    """Builds typed objects from a manifest's plain values and the archive's arrays."""

    def __init__(self, archive: zipfile.ZipFile, check_size: Callable[[int], None]) -> None:
        self.archive, self.check_size = archive, check_size
        self.tree_bytes = 0  # unpacked so far
        self.unread = set(archive.namelist())
        self.hints: dict[type, dict[str, Any]] = {}

    def array(self, dtype: np.dtype, name: str, shape: list[int]) -> np.ndarray:
        self.unread.remove(name)  # naming one entry many times would get around the size limit
        require(self.archive.getinfo(name).file_size == math.prod(shape) * dtype.itemsize, "the arrays' sizes")
        array = np.empty(shape, dtype=dtype)
        target = array.reshape(-1).view(np.uint8)
        if not array.size:
            return array
        with self.archive.open(name) as entry:
            for start in range(0, len(target), COPY_BYTES):
                target[start : start + COPY_BYTES] = np.frombuffer(entry.read(COPY_BYTES), dtype=np.uint8)
        return array

    def build(self, kind: Any, value: Any) -> Any:
        if type(value) is kind:
            return value
        origin, inner = get_origin(kind), get_args(kind)
        if origin is Annotated and isinstance(inner[-1], np.dtype):
            return self.array(inner[-1], value["array"], msgspec.convert(value["shape"], list[int]))
        if origin in (Union, UnionType) and len(inner) == 2 and inner[1] is NoneType:
            return None if value is None else self.build(inner[0], value)
        if origin is dict:
            return {key: self.build(inner[1], item) for key, item in value.items()}
        if (origin is list or inner[1:] == (...,)) and inner[0] is not str:
            return origin(self.build(inner[0], item) for item in value)
        if dataclasses.is_dataclass(kind) or hasattr(kind, "_fields"):
            return self.record(kind, value)
        return msgspec.convert(value, kind, strict=kind is not float)

    def record(self, allowed: Any, value: dict[str, Any]) -> Any:
        kind, _, fields = BY_TAG[value["tag"]]
        if kind is PackedEnsemble and allowed is Ensemble:
            packed = self.record(kind, value)
            self.tree_bytes += packed.unpacked_bytes()
            self.check_size(self.tree_bytes)
            return packed.unpacked()
        require(issubclass(kind, allowed), "the records' tags")
        if kind not in self.hints:
            self.hints[kind] = get_type_hints(kind, include_extras=True)
        items = {fields[key]: item for key, item in value.items() if key != "tag"}
        return kind(**{name: self.build(self.hints[kind][name], item) for name, item in items.items()})


def _read_manifest(archive: zipfile.ZipFile, path: Path) -> dict[str, Any]:
    require(archive.getinfo(MANIFEST).file_size <= MAX_MANIFEST_BYTES, "the manifest's size and its limit")
    with archive.open(MANIFEST) as entry:  # a read without a size would unpack all, whatever size is stated
        manifest = msgspec.json.decode(entry.read(archive.getinfo(MANIFEST).file_size))
    require(manifest["format"] == "treecli", "the format's name and treecli's")
    if manifest["version"] > FORMAT_VERSION:
        raise _Unreadable(
            f"{path} has model format {manifest['version']:d}, and this treecli reads up to {FORMAT_VERSION}. "
            "Upgrade to a newer treecli."
        )
    for version in range(manifest["version"], FORMAT_VERSION):
        manifest = MIGRATIONS[version](manifest)
    return manifest


class _Unreadable(UserError):
    """A refusal that already names its cause."""


def _unpacked_size(archive: zipfile.ZipFile) -> int:
    entries = archive.infolist()
    # zipfile stops at an entry's stated size only for these two methods.
    require(all(entry.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for entry in entries), "the entries")
    return sum(entry.file_size for entry in entries)


def _check_unpacked_size(path: Path, size: int, unpacked: int) -> None:
    if unpacked > max(UNPACKED_ALLOWANCE, MOST_SWELLING * size):
        raise _Unreadable(f"{path} would unpack from {size:,} bytes to {unpacked:,}, so it is not a treecli model.")
    require_memory(unpacked, "Unpacking it", "It may not be a model.")


def read_archive(kind: type[Root], path: Path) -> Root:
    with path.open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                check_size = partial(_check_unpacked_size, path, file.seek(0, os.SEEK_END))
                check_size(_unpacked_size(archive))
                manifest = _read_manifest(archive, path)
                if manifest["family"] is not None:
                    family_module(manifest["family"])  # which declares its records
                root = _Builder(archive, check_size).build(kind, manifest["model"])
            root.check()
        except _Unreadable:
            raise
        except Exception as error:  # an edited file can fail in any way at any step
            cause = str(error).partition("\n")[0][:200] if isinstance(error, ValueError) else type(error).__name__
            raise UserError(f"{path} is damaged or is not a treecli model ({cause}). Fit it again.") from error
    return root
