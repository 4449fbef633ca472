"""The `treecli` process: one small module a command, each of which parses, calls the API and renders."""

import gc
import os
import signal
import socket
import sys
import threading
import time
from contextlib import suppress

INTERRUPTED = 130
GRACE_SECONDS = 0.6
SHOW_CURSOR = b"\x1b[?25h\n"


def _enforce_interrupts() -> None:
    """End the process soon after Ctrl-C even while Python cannot react, as when a kernel is compiling."""
    reader, writer = socket.socketpair()
    writer.setblocking(False)
    signal.set_wakeup_fd(writer.detach())

    def watch() -> None:
        while reader.recv(1)[0] != signal.SIGINT:
            pass
        time.sleep(GRACE_SECONDS)
        if os.isatty(2):
            os.write(2, SHOW_CURSOR)
        os._exit(INTERRUPTED)

    threading.Thread(target=watch, daemon=True).start()


def _open_closed_streams() -> None:
    """A daemon may start us without standard streams, and Python then has None in their place."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115, PTH123


def main() -> None:
    gc.set_threshold(200_000, 50, 100)  # collecting during imports costs a quarter of the start-up
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")  # Arrow's own holds on to 10 to 30 MB
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads would spin on our cores
    try:
        _open_closed_streams()
        _enforce_interrupts()
        from treecli.cli.app import run

        status = run(sys.argv[1:])
    except KeyboardInterrupt:
        status = INTERRUPTED
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError):
            stream.flush()
    os._exit(status)  # tearing down pandas and numba takes longer than most fits
