import logging
from itertools import count

import pytest

from treecli.io import sources as source
from treecli.io.csv import parse, reader
from treecli.runtime.naming import naming_flags


@pytest.fixture
def saved(tmp_path):
    """Write text or bytes to a new file, byte for byte, and return its path."""
    numbers = count()

    def save(content):
        path = tmp_path / f"{next(numbers)}.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture
def notes(caplog, monkeypatch):
    """The notes and warnings given so far."""
    logger = logging.getLogger("treecli")
    monkeypatch.setattr(logger, "propagate", False)
    monkeypatch.setattr(logger, "handlers", [caplog.handler])
    caplog.set_level(logging.INFO, "treecli")
    return caplog


@pytest.fixture(params=["one block", "small blocks", "kernel"])
def any_blocks(request, monkeypatch):
    """Take each road that a file can take, with blocks so small that a short file has many."""
    if request.param != "one block":
        monkeypatch.setattr(source, "CHUNK_BYTES", 37)
        monkeypatch.setattr(reader, "HEAD_BYTES", 1500)
        monkeypatch.setattr(reader, "MIN_BLOCK_BYTES", 400)
        monkeypatch.setattr(reader, "BLOCK_BYTES_PER_COLUMN", 1)
        monkeypatch.setattr(reader, "BATCH_BYTES", 1000)
    if request.param == "kernel":
        monkeypatch.setattr(parse, "LEAST_SCAN_BYTES", 0)


@pytest.fixture(autouse=True)
def _advice_as_flags():
    with naming_flags():
        yield
