"""Quick refusals for work that could not finish."""

import os
from contextlib import suppress
from functools import cache
from importlib import import_module
from pathlib import Path
from types import ModuleType

from treecli.runtime.errors import UserError

ASSUMED_MEMORY = 64 << 30  # where the system does not say
CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


@cache
def memory_limit() -> int:
    """The machine's memory in bytes, or the container's if that is less."""
    limit = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if hasattr(os, "sysconf") else ASSUMED_MEMORY
    for path in CONTAINER_LIMITS:
        with suppress(OSError, ValueError):
            limit = min(limit, int(Path(path).read_text()))
    return limit


def require_memory(size: float, what: str, way_out: str) -> None:
    """Refuse, before allocating, `size` bytes that the machine does not have."""
    if size > memory_limit():
        raise UserError(
            f"{what} would need about {size / 1e9:,.0f} GB of memory, "
            f"and this machine has {memory_limit() / 1e9:,.0f} GB. {way_out}"
        )


def require_extra(module: str, extra: str) -> ModuleType:
    """Import an optional library, or say how to install it."""
    try:
        return import_module(module)
    except ImportError:
        raise UserError(
            f'This needs the {extra!r} extra. Install it from a copy of treecli\'s source: pip install ".[{extra}]"'
        ) from None
