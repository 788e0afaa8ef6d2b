"""Predict a study's points in parallel. Each distinct run is made once, and journalled."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from gpusim._util import progress
from gpusim._util.extras import require
from gpusim._util.pool import Pool
from gpusim._util.version import VERSION
from gpusim.analysis.study import worker
from gpusim.analysis.study.cluster import Cluster
from gpusim.analysis.study.definition import Study
from gpusim.analysis.study.files import study_of
from gpusim.analysis.study.inputs import checked_inputs
from gpusim.analysis.study.journal import Journal, journal
from gpusim.analysis.study.points import Plan, Point, plan
from gpusim.analysis.study.results import Sweep, gathered
from gpusim.analysis.study.run_result import RunResult
from gpusim.analysis.study.settings import digest
from gpusim.analysis.study.worker import Task
from gpusim.errors import GpusimError

Workers = Pool[Task, RunResult] | Cluster[Task, RunResult]


class Checked(NamedTuple):
    """A study that is ready to run. ``inputs`` has the hash of each file that its kernels need."""

    plan: Plan
    inputs: Mapping[str, str]

    @property
    def files(self) -> list[Path]:
        """Every file that the study reads."""
        own = filter(None, [self.plan.study.path])
        return [*own, *self.plan.device_files, *map(Path, self.inputs)]

    @property
    def fingerprint(self) -> str:
        """A hash of all that the predictions depend on. Weights and the cost are not in it."""
        keys = {run.key for point in self.plan.points for run in point.runs}
        return digest(VERSION, self.inputs, sorted(keys))


class Where(NamedTuple):
    """Where predictions are made and kept."""

    jobs: int | None = None
    scheduler: str | None = None
    journal: str | PathLike[str] | None = None


class Runner:
    """Predicts points that its journal lacks."""

    def __init__(self, checked: Checked, workers: Workers, kept: Journal) -> None:
        self._checked, self._workers, self._journal = checked, workers, kept
        self._resumed = len(kept.outcomes)

    def predict(self, points: Sequence[Point]) -> None:
        """Predict whichever runs of these points are missing."""
        runs = {run.key: run for point in points for run in point.runs}
        missing = [run for key, run in runs.items() if key not in self._journal.outcomes]
        tasks = [Task(run, VERSION, self._checked.inputs) for run in missing]
        label, done = f"Predicting {len(runs):,} launches", len(runs) - len(missing)
        progress.report(label, done / len(runs))
        for count, (task, outcome) in enumerate(self._workers.completed(_groups(tasks)), done + 1):
            self._journal.add(task.run.key, outcome)
            progress.report(label, count / len(runs))

    def results(self, points: Sequence[Point]) -> Sweep:
        """The results at some points that have been predicted."""
        return gathered(self._checked.plan, points, self._journal.outcomes, self._resumed)


def _groups(tasks: Iterable[Task]) -> list[list[Task]]:
    """The tasks of each build, with those that share a trace next to each other."""
    builds: dict[str, dict[str, list[Task]]] = defaultdict(lambda: defaultdict(list))
    for task in tasks:
        builds[task.run.build_key][task.run.trace_key].append(task)
    return [list(chain(*traces.values())) for traces in builds.values()]


def check(study: Study) -> Checked:
    """Find every error in a study that shows without predicting anything."""
    planned = plan(study)
    return Checked(planned, checked_inputs(planned))


@contextmanager
def runner(checked: Checked, where: Where) -> Iterator[Runner]:
    """A runner, with its workers and its journal."""
    path = None if where.journal is None else Path(where.journal)
    if path and path.exists() and any(map(path.samefile, checked.files)):
        raise GpusimError(f"--journal {path}: that file is an input; choose another name")
    if any(run.launch.is_local for point in checked.plan.points for run in point.runs):
        if where.scheduler or path:
            raise GpusimError("a DeviceMemory cannot go to a cluster or a journal; give arrays")
        where = Where(jobs=1)
    try:
        with _workers(where) as workers, journal(path, checked.fingerprint) as kept:
            yield Runner(checked, workers, kept)
    finally:
        worker.forget()


def _workers(where: Where) -> Workers:
    if where.scheduler is None:
        return Pool(worker.work, where.jobs)
    if not where.scheduler.strip():
        raise GpusimError("--scheduler is empty; give the address that `dask scheduler` printed")
    if where.jobs is not None:
        raise GpusimError("--jobs counts local processes, and --scheduler uses none; drop one")
    require("distributed", "dask", "--scheduler")
    return Cluster(worker.work, where.scheduler)


def some_launched(result: Sweep) -> Sweep:
    """A result, unless every point of it was refused."""
    if not result.launched:
        raise GpusimError(f"no point can be predicted: {result.rows[0]['refused']}")
    return result


def run_all(checked: Checked, where: Where) -> Sweep:
    """Predict every point."""
    with runner(checked, where) as running:
        running.predict(checked.plan.points)
        result = running.results(checked.plan.points)
    return some_launched(result)


def sweep(
    source: object,
    device: object = None,
    *,
    jobs: int | None = None,
    scheduler: str | None = None,
    journal: str | PathLike[str] | None = None,
    **options: Any,
) -> Sweep:
    """Predict a kernel, a list of workloads or a study file at each combination in ``vary``.

    The ``options`` are those of `define`. ``jobs`` is the number of processes, by default one for
    each core, and ``scheduler`` the address of a Dask cluster to use instead. A sweep that was
    stopped resumes when it is called again. With a ``journal`` file, so does one that ended.
    """
    return run_all(check(study_of(source, device, **options)), Where(jobs, scheduler, journal))
