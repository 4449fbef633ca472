"""Running jobs on a Dask cluster."""

import logging
import math
import pickle
import queue
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from contextvars import ContextVar
from pkgutil import resolve_name
from typing import Any

from treecli.runtime.errors import UserError, counted
from treecli.runtime.limits import require_extra
from treecli.runtime.naming import names_flags, naming_flags
from treecli.runtime.parallel import MAX_THREADS, checkpoint, use_threads
from treecli.runtime.progress import muted, note, warn

CONNECT_SECONDS = 5.0
WORKER_SECONDS = 20.0  # to wait while there is no worker
POLL_SECONDS = 0.2
MOST_SENDINGS = 3
VERSION = "treecli:__version__"

_cluster: ContextVar["Cluster | None"] = ContextVar("cluster", default=None)


def _work(name: str, pieces: dict[str, Any], job: bytes, jobs_a_worker: int) -> bytes:
    """One job, on a worker. Jobs and results are pickled here, as Dask would rebuild their tuples and arrays."""
    from distributed import get_worker

    function, item, as_flags = pickle.loads(job)
    threads = min(max(get_worker().state.nthreads // jobs_a_worker, 1), MAX_THREADS)
    with use_threads(threads), muted(), naming_flags(as_flags):
        return pickle.dumps(function(pieces[name].open(pieces), item))


class Cluster:
    """A connection to a scheduler, and the data that its workers hold for the latest jobs."""

    def __init__(self, client: Any, address: str) -> None:
        self.client, self.address = client, address
        self.jobs_done = 0
        self._held: dict[str, Any] = {}
        self._checked: set[str] = set()
        self._lock = threading.Lock()

    def close(self) -> None:
        """Quietly: Dask logs a traceback if it is closed while trying to reach a lost scheduler."""
        logger = logging.getLogger("distributed.client")
        was_disabled, logger.disabled = logger.disabled, True
        try:
            self.client.close()
        finally:
            logger.disabled = was_disabled

    def workers(self) -> list[str]:
        """Waits a little for there to be some, and checks those that are new."""
        patience = time.monotonic() + WORKER_SECONDS
        while not (workers := list(self._threads_by_worker())):
            if time.monotonic() > patience:
                raise UserError(f"The cluster at {self.address} has no workers. Start one: dask worker {self.address}")
            checkpoint()
            time.sleep(POLL_SECONDS)
        if new := [worker for worker in workers if worker not in self._checked]:
            self._check_versions(new)
        return workers

    def _threads_by_worker(self) -> dict[str, int]:
        if self.client.status != "running":
            raise UserError(f"The connection to the scheduler at {self.address} was lost. Start it and run again.")
        return self.client.nthreads()

    def _check_versions(self, workers: list[str]) -> None:
        """Asks through the standard library, since a machine may not have treecli at all."""
        versions = self.client.run(resolve_name, VERSION, workers=workers, on_error="return")
        try:
            versions[self.address] = self.client.run_on_scheduler(resolve_name, VERSION)
        except ImportError as error:
            versions[self.address] = error
        for machine, version in versions.items():
            if version != resolve_name(VERSION) and not isinstance(version, OSError):  # OSError: it has just died
                found = f"treecli {version}" if isinstance(version, str) else "no treecli"
                raise UserError(
                    f"{machine} has {found}, and this is treecli {resolve_name(VERSION)}. "
                    "Install the same version on the scheduler and on every worker."
                )
        self._checked.update(workers)

    def _send(self, pieces: dict[str, Any]) -> dict[str, Any]:
        """Give every worker the pieces that earlier jobs did not bring, and let the others go."""
        with self._lock:
            held = {name: self._held[name] for name in pieces if name in self._held}
            self._held = held = {name: future for name, future in held.items() if future.status == "finished"}
            if new := [name for name in pieces if name not in held]:
                futures = self.client.scatter([pieces[name] for name in new], broadcast=True, hash=False)
                held.update(zip(new, futures, strict=True))
            return dict(held)

    def _as_finished(self, futures: dict[Any, int]) -> Iterator[Any]:
        finished: queue.SimpleQueue[Any] = queue.SimpleQueue()
        for future in futures:
            future.add_done_callback(finished.put)
        remaining = len(futures)
        while remaining:
            checkpoint()
            try:
                yield finished.get(timeout=POLL_SECONDS)
                remaining -= 1
            except queue.Empty:
                self.workers()

    def _attempt(self, name: str, pieces: dict[str, Any], jobs: dict[int, bytes]) -> Iterator[tuple[int, Any]]:
        """Results as they come. Dask reruns a dead worker's jobs, but drops those whose data died with it."""
        share = math.ceil(len(jobs) / len(self.workers()))
        held = self._send(pieces)
        futures = {self.client.submit(_work, name, held, job, share, pure=False): index for index, job in jobs.items()}
        try:
            for future in self._as_finished(futures):
                try:
                    result = pickle.loads(future.result())
                except CancelledError:
                    self._held = {}
                    return
                yield futures[future], result
                future.release()
        finally:
            for future in futures:
                future.release()

    def run(self, function: Callable[[Any, Any], Any], shared: object, items: Sequence[Any]) -> Iterator[Any]:
        """Each item's position with `function(shared, item)`, as they finish."""
        from distributed import KilledWorker
        from distributed.comm import CommClosedError

        from treecli.runtime.serialization import serialize

        name, pieces = serialize(shared)
        jobs = {index: pickle.dumps((function, item, names_flags())) for index, item in enumerate(items)}
        for _ in range(MOST_SENDINGS):
            try:
                for index, result in self._attempt(name, pieces, dict(jobs)):
                    del jobs[index]
                    self.jobs_done += 1
                    yield index, result
            except (CommClosedError, CancelledError):  # a machine went while data was on its way
                self._held = {}
            except KilledWorker:
                break
            if not jobs:
                return
        raise UserError(f"The cluster at {self.address} keeps losing workers. They may need more memory.")


def current_cluster() -> Cluster | None:
    return _cluster.get()


def _connect(address: str) -> Any:
    distributed = require_extra("distributed", "cluster")
    try:
        return distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except ValueError:
        raise UserError(f"{address!r} is not a scheduler's address. Write it like tcp://HOST:8786.") from None
    except OSError:
        raise UserError(
            f"No Dask scheduler answers at {address}. Check the address, or start one with `dask scheduler`."
        ) from None


@contextmanager
def use_cluster(address: str | None) -> Iterator[None]:
    """Run the folds, trials, refits, forest trees, bags and chains of the work inside on a Dask cluster.

    `address` is its scheduler's, such as "tcp://HOST:8786". None changes nothing.
    """
    if address is None:
        yield
        return
    connected = Cluster(_connect(address), address)
    token = _cluster.set(connected)
    try:
        note(f"Using {counted(len(connected.workers()), 'worker')} at {address}.")
        yield
        if not connected.jobs_done:
            warn("This work has no separate jobs to share out, so all of it ran on this machine.")
    finally:
        _cluster.reset(token)
        connected.close()
