"""`--scheduler` and `--workers`."""

import argparse

from agentsan.model.errors import UsageError


def add_options(parser: argparse.ArgumentParser, workers: str) -> None:
    parser.add_argument("--scheduler", metavar="ADDRESS", help="analyse on this Dask cluster, as in tcp://HOST:8786")
    parser.add_argument("--workers", type=int, metavar="N", help=workers)


def check(options: argparse.Namespace, *, fewest: int) -> None:
    if options.workers is not None and options.workers < fewest:
        raise UsageError(f"--workers {options.workers}: expected {fewest} or more")
    if options.scheduler is not None:
        from agentsan.server import workers

        if not options.scheduler.strip():  # Dask would start a cluster of its own.
            raise UsageError("--scheduler: expected an address, as in tcp://HOST:8786")
        workers.require_dask()
