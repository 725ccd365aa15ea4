"""`agentsan serve`."""

import argparse
import os
import re
import sys
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

from agentsan.cli import listening, output, stored, workers
from agentsan.model.errors import UsageError, installing

_PORT = 4318
_TOKEN = "AGENTSAN_TOKEN"
_QUIET, _ANALYSIS, _MIB, _REQUESTS = "10s", "10m", 64, 64
_LOCAL_WORKERS, _CLUSTER_JOBS = 2, 8
_NEEDED = ("uvicorn", "starlette", "prometheus_client", "opentelemetry.proto", "google.rpc")


def add_to(subcommands: Any) -> None:
    parser = subcommands.add_parser("serve", help="receive OTLP traces, analyse them, and give Prometheus metrics")
    listening.add_options(parser, _PORT, "any other demands a token")
    output.add_store_option(parser)
    add = parser.add_argument
    add("--token-file", metavar="FILE", help=f"holds the bearer token to demand; default: ${_TOKEN}")
    add("--quiet", default=_QUIET, metavar="AGE", help=f"analyse an unended run after this silence; default: {_QUIET}")
    add("--retention", metavar="AGE", help="delete what was received this long ago, as in 30d; default: never")
    add("--max-request-mib", type=int, default=_MIB, metavar="N", help=f"after decompression; default: {_MIB}")
    add("--max-requests", type=int, default=_REQUESTS, metavar="N", help=f"at once; default: {_REQUESTS}")
    add("--max-analysis", default=_ANALYSIS, metavar="AGE", help=f"give up on one after this; default: {_ANALYSIS}")
    counts = f"default: {_LOCAL_WORKERS}, or {_CLUSTER_JOBS} with --scheduler; 0 only receives"
    workers.add_options(parser, f"how many analyses run at once; {counts}")
    parser.set_defaults(handle=_handle)


def _handle(options: argparse.Namespace) -> int:
    address, token = listening.address_of(options, lowest_port=0), _token(options.token_file)
    if token is None and not address.is_loopback:
        raise UsageError(f"--host {options.host} is not loopback, so it needs a token: set {_TOKEN} or --token-file")
    workers.check(options, fewest=0)
    _require_extra()
    from agentsan.server import limits, serving
    from agentsan.server.options import Options

    chosen = Options(
        store=options.store,
        token=token,
        quiet=_period(options.quiet, "--quiet"),
        retention=None if options.retention is None else _period(options.retention, "--retention"),
        workers=(_CLUSTER_JOBS if options.scheduler else _LOCAL_WORKERS)
        if options.workers is None
        else options.workers,
        scheduler=options.scheduler,
        most_bytes=_positive(options.max_request_mib, "--max-request-mib") * limits.MIB,
        most_requests=_positive(options.max_requests, "--max-requests"),
        most_analysis_seconds=_period(options.max_analysis, "--max-analysis"),
    )
    with address.listen() as listener:
        url = replace(address, port=listener.getsockname()[1]).url
        serving.serve(
            listener, chosen, lambda: output.write(sys.stdout, f"Receiving OTLP at {url} (Ctrl-C stops it)\n")
        )
    return 0


def _token(path: str | None) -> str | None:
    try:
        token = (os.environ.get(_TOKEN, "") if path is None else Path(path).read_text("utf-8-sig", "replace")).strip()
    except OSError as error:
        raise UsageError(f"--token-file {path}: {error.strerror}") from None
    if (token or path is not None) and not re.fullmatch(r"[!-~]+", token):
        raise UsageError(f"{path or _TOKEN}: a token is one word of ASCII; make one with `openssl rand -hex 32`")
    return token or None


def _require_extra() -> None:
    for name in _NEEDED:
        try:
            import_module(name)
        except ImportError:
            raise UsageError(f"serve needs {name}: {installing('server')}") from None


def _period(age: str, flag: str) -> float:
    if not (seconds := stored.seconds_of(age, flag)):
        raise UsageError(f"{flag} {age}: expected more than 0")
    return seconds


def _positive(number: int, flag: str) -> int:
    if number < 1:
        raise UsageError(f"{flag} {number}: expected 1 or more")
    return number
