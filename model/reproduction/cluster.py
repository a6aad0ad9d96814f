"""Runs jobs sequentially in this process, or in parallel on a Dask cluster."""

from collections.abc import Callable, Iterator, Mapping

from ...core.errors import UserError
from ...core.progress import track_progress


def run_jobs[Key, Result](
    jobs: Mapping[Key, Callable[[], Result]], cluster: str | None
) -> Iterator[tuple[Key, Result | UserError]]:
    """Yield each job's key with its result or its error, in order of completion. `cluster` is a scheduler address."""
    if not cluster:
        yield from ((key, _try_job(job)) for key, job in jobs.items())
        return
    try:
        from distributed import Client, as_completed
    except ImportError:
        raise UserError('A cluster needs Dask. Install it: pip install "dask[distributed]"') from None
    with Client(cluster) as client:
        futures = {client.submit(_try_job, job, pure=False): key for key, job in jobs.items()}
        for future in track_progress(as_completed(futures), "Waiting for the cluster", len(futures)):
            yield futures[future], future.result()


def _try_job[Result](job: Callable[[], Result]) -> Result | UserError:
    try:
        return job()
    except UserError as error:
        return error
