"""What jobs share, packed for other machines. Large arrays travel apart, so that a table is sent only once."""

import hashlib
import io
import pickle
import threading
from typing import Any

import numpy as np

LARGE_BYTES = 1 << 12

_opening = threading.Lock()


class Serialized:
    """An object without its large arrays. A worker opens it once, so what jobs derive from it lasts as it does."""

    def __init__(self, pickled: bytes) -> None:
        self.pickled = pickled
        self._opened: list[Any] = []

    def __reduce__(self) -> tuple[type, tuple[bytes]]:
        return Serialized, (self.pickled,)

    def open(self, arrays: dict[str, np.ndarray]) -> Any:
        class Unpacker(pickle.Unpickler):
            def persistent_load(self, digest: str) -> np.ndarray:
                return np.require(arrays[digest], requirements=["ALIGNED", "WRITEABLE"])  # as kernels expect

        with _opening:
            if not self._opened:
                self._opened.append(Unpacker(io.BytesIO(self.pickled)).load())
        return self._opened[0]


def serialize(shared: object) -> tuple[str, dict[str, Any]]:
    """The parcel's digest, and the parcel and its arrays by their digests."""
    pieces: dict[str, Any] = {}

    class Packer(pickle.Pickler):
        def persistent_id(self, value: Any) -> str | None:
            is_plain = type(value) is np.ndarray and value.dtype.kind in "biuf" and value.flags.c_contiguous
            if not is_plain or value.nbytes < LARGE_BYTES:
                return None
            digest = hashlib.sha256(f"{value.dtype}{value.shape}".encode())
            digest.update(value.data)
            pieces[digest.hexdigest()] = value
            return digest.hexdigest()

    Packer(file := io.BytesIO()).dump(shared)
    name = hashlib.sha256(file.getvalue()).hexdigest()
    return name, pieces | {name: Serialized(file.getvalue())}
