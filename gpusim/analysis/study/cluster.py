"""Run tasks on a Dask cluster. Its scheduler repeats those of a worker that dies."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, Generic

from gpusim._util import progress
from gpusim._util.pool import Result, Task
from gpusim.errors import GpusimError

CONNECT_S = 10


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
        return self

    def __exit__(self, *_: object) -> None:
        self._client.close()

    def completed(self, groups: Iterable[Sequence[Task]]) -> Iterator[tuple[Task, Result]]:
        """Each task with its result, as it ends. Tasks start in order, to keep groups together."""
        from distributed import KilledWorker, as_completed
        from distributed.client import FutureCancelledError

        # The task is bound to its function, since Dask would take apart the tuples in an argument.
        tasks = {
            self._client.submit(partial(self._function, task), pure=False, priority=-number): task
            for number, task in enumerate(task for group in groups for task in group)
        }
        for future in as_completed(tasks, loop=self._client.loop):
            try:
                yield tasks.pop(future), future.result()
            except (KilledWorker, FutureCancelledError, OSError) as error:
                raise GpusimError(
                    f"--scheduler {self._address}: {error} Finished points are kept; "
                    "check the cluster, and run this again."
                ) from None
