"""Run tasks on a Dask cluster. Its scheduler repeats those of a worker that dies."""

import logging
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any, Generic

from gpusim._util import progress
from gpusim._util.pool import Result, Task
from gpusim.errors import GpusimError

CONNECT_S = 10
POLL_S = 1.0
RESTART_S = 20.0
"""How long to wait once the last worker is gone. Dask's nanny restarts one in a few seconds."""

_log = logging.getLogger(__name__)


class Cluster(Generic[Task, Result]):
    """Like `gpusim._util.pool.Pool`, on the workers of the scheduler at an address."""

    def __init__(self, function: Callable[[Task], Result], address: str) -> None:
        self._function, self._address = function, address

    def __enter__(self) -> "Cluster[Task, Result]":
        from distributed import Client

        progress.report("Connecting to the scheduler")
        try:
            self._client: Any = Client(self._address, timeout=CONNECT_S, set_as_default=False)
        except (OSError, ValueError, RuntimeError) as error:
            raise GpusimError(
                f"--scheduler {self._address}: cannot connect ({error}); "
                "give the address that `dask scheduler` printed"
            ) from None
        self._has_had_workers = False
        return self

    def __exit__(self, *_: object) -> None:
        self._client.close()

    def completed(self, groups: Iterable[Sequence[Task]]) -> Iterator[tuple[Task, Result]]:
        """Each task with its result, as it ends. Tasks start in order, to keep groups together."""
        from distributed import KilledWorker
        from distributed.client import FutureCancelledError

        # The task is bound to its function, since Dask would take apart the tuples in an argument.
        tasks = {
            self._client.submit(partial(self._function, task), pure=False, priority=-number): task
            for number, task in enumerate(task for group in groups for task in group)
        }
        done: SimpleQueue[Any] = SimpleQueue()
        for future in tasks:
            future.add_done_callback(done.put)
        while tasks:
            try:
                future = self._awaited(done.get, POLL_S)
                # A worker may die with a result that has not been fetched yet.
                yield tasks.pop(future), self._awaited(future.result, 5 * POLL_S)
            except (KilledWorker, FutureCancelledError, OSError) as error:
                raise self._stopped(str(error)) from None

    def _awaited(self, get: Callable[..., Any], poll_s: float) -> Any:
        """What `get` waits for. A scheduler with no workers would keep its tasks for ever.

        Only a cluster that has had none yet is waited for, since its jobs may be in a batch queue.
        """
        empty_since = None
        while True:
            with suppress(Empty, TimeoutError):
                found = get(timeout=poll_s)
                self._has_had_workers = True
                return found
            if self._has_workers():
                self._has_had_workers, empty_since = True, None
            elif empty_since is None:
                empty_since = time.monotonic()
                _log.warning("The cluster at %s has no workers. Waiting for one.", self._address)
            elif self._has_had_workers and time.monotonic() - empty_since > RESTART_S:
                raise self._stopped(f"its last worker is gone, and none came in {RESTART_S:g} s.")

    def _has_workers(self) -> bool:
        if self._client.status != "running":
            raise self._stopped("the connection to the scheduler is lost.")
        return bool(self._client.nthreads())

    def _stopped(self, reason: str) -> GpusimError:
        return GpusimError(
            f"--scheduler {self._address}: {reason} Finished points are kept; "
            "check the cluster, and run this again."
        )
