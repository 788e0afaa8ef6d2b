"""Run tasks in worker processes, and keep tasks that share work on the same worker.

The standard pools cannot do that, and their workers live on if the parent is killed.
"""

import gc
import multiprocessing
import os
import pickle
import signal
import sys
import traceback
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from itertools import chain
from multiprocessing.connection import Connection, wait
from types import ModuleType
from typing import Any, Generic, SupportsIndex, TypeVar

from gpusim._util import progress
from gpusim.errors import GpusimError

Task = TypeVar("Task")
Result = TypeVar("Result")


def cores() -> int:
    """How many cores this process may use."""
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


class Pool(AbstractContextManager["Pool[Task, Result]"], Generic[Task, Result]):
    """Up to ``jobs`` processes that call one function: by default, one for each core.

    They start when they are first needed, and end with the ``with`` block.
    """

    def __init__(self, function: Callable[[Task], Result], jobs: int | None = None) -> None:
        if jobs is not None and (not isinstance(jobs, SupportsIndex) or jobs < 1):
            raise GpusimError(f"--jobs {jobs!r}: give a positive whole number")
        self._function, self._jobs = function, jobs or cores()
        self._workers: list[_Worker] = []

    def __exit__(self, *_: object) -> None:
        while self._workers:
            self._workers.pop().stop()

    def completed(self, groups: Iterable[Sequence[Task]]) -> Iterator[tuple[Task, Result]]:
        """Each task with its result, as it ends. A group is split only if a worker would idle."""
        waiting = deque(deque(group) for group in groups if group)
        wanted = min(self._jobs, sum(map(len, waiting)))
        if wanted <= 1 and not self._workers:
            for task in chain(*waiting):
                with progress.silenced():  # its own progress would hide that of the whole
                    result = self._function(task)
                yield task, result
            return
        while len(self._workers) < wanted:
            self._workers.append(_Worker(self._function))
        busy = {each.pipe: each for each in self._workers if self._feed(each, waiting)}
        while busy:
            ready = wait(busy)
            for worker in [each for pipe, each in busy.items() if pipe in ready]:
                yield worker.receive()
                if not self._feed(worker, waiting):
                    del busy[worker.pipe]

    def _feed(self, worker: "_Worker", waiting: deque[deque[Task]]) -> bool:
        """Send a task from the worker's group, a waiting group, or a stolen half of the longest."""
        if not worker.group and waiting:
            worker.group = waiting.popleft()
        elif not worker.group:
            longest = max((each.group for each in self._workers), key=len)
            worker.group.extendleft([longest.pop() for _ in range(-(-len(longest) // 2))])
        if not worker.group:
            return False
        worker.send(worker.group.popleft())
        return True


class _Worker:
    """A process, and the tasks that are left of its group."""

    def __init__(self, function: Callable[[Any], Any]) -> None:
        context = multiprocessing.get_context("spawn")  # not fork: the caller may have threads
        self.pipe, far_end = context.Pipe()
        self.group: deque[Any] = deque()
        self._task: Any = None
        arguments = pickle.dumps(function), far_end, gc.get_threshold()
        self._process = context.Process(target=_serve, args=arguments, daemon=True)
        with far_end, _main_hidden():
            self._process.start()

    def send(self, task: Any) -> None:
        self._task = task
        with _death_explained():
            self.pipe.send(task)

    def receive(self) -> tuple[Any, Any]:
        with _death_explained():
            result, error = self.pipe.recv()
        if error:
            raise error
        return self._task, result

    def stop(self) -> None:
        self._process.terminate()
        self._process.join()
        self.pipe.close()


@contextmanager
def _death_explained() -> Iterator[None]:
    try:
        yield
    except (EOFError, OSError):
        raise GpusimError(
            "a worker process was killed, perhaps for lack of memory; run again with fewer --jobs"
        ) from None


@contextmanager
def _main_hidden() -> Iterator[None]:
    """Keep a new process from running the user's script again, so it needs no __main__ guard."""
    main, sys.modules["__main__"] = sys.modules["__main__"], ModuleType("__main__")
    try:
        yield
    finally:
        sys.modules["__main__"] = main


def _serve(pickled: bytes, pipe: Connection, thresholds: Sequence[int]) -> None:
    """A worker's main loop. It ends when the pipe closes, even if the parent was killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent, which stops us
    gc.set_threshold(*thresholds)
    function = pickle.loads(pickled)  # only now, since Ctrl-C could land in its imports
    with suppress(EOFError, OSError):
        while True:
            pipe.send(_attempt(function, pipe.recv()))


def _attempt(function: Callable[[Any], Any], task: Any) -> tuple[Any, Exception | None]:
    try:
        return function(task), None
    except Exception as error:
        error.add_note(f"In a worker process:\n{traceback.format_exc()}")
        return None, error
