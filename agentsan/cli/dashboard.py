"""`agentsan dashboard` and `demo`."""

import argparse
import os
import shlex
import socket
import sys
from importlib.util import find_spec
from typing import Any

from agentsan.cli import output
from agentsan.model.errors import UsageError

_PORT = 8501
_RUNS = 120
_BAR_WIDTH = 30
_INSTALL = "pip install 'agentsan[dashboard]'"


def add_to(subcommands: Any) -> None:
    dashboard = subcommands.add_parser("dashboard", help="compare prompt versions and models, in a browser")
    dashboard.add_argument("--port", type=int, default=_PORT, metavar="N", help=f"default: {_PORT}")
    output.add_store_option(dashboard)
    dashboard.set_defaults(handle=_dashboard)
    demo = subcommands.add_parser("demo", help="fill the store by running an example workflow many times")
    demo.add_argument("--runs", type=int, default=_RUNS, metavar="N", help=f"how many to attempt; default: {_RUNS}")
    output.add_store_option(demo)
    demo.set_defaults(handle=_demo)


def _is_installed() -> bool:
    return all(map(find_spec, ("streamlit", "pandas", "scipy")))


def _dashboard(options: argparse.Namespace) -> int:
    _require_free(options.port)
    if not _is_installed():
        raise UsageError(f"the dashboard needs Streamlit, pandas and SciPy: {_INSTALL}")
    from agentsan.dashboard import server

    server.serve(options.store, options.port)
    return 0


def _require_free(port: int) -> None:
    if not 0 < port < 2**16:
        raise UsageError(f"--port {port}: expected a number from 1 to 65535")
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError as error:
        reason = os.strerror(error.errno or 0)
        raise UsageError(f"port {port} cannot be used ({reason}); choose another with --port") from None


def _demo(options: argparse.Namespace) -> int:
    from agentsan.demo import filling

    if options.runs < filling.FEWEST:
        raise UsageError(f"--runs {options.runs}: expected {filling.FEWEST} or more, one for each prompt and model")
    summary = filling.fill(options.store, options.runs, _show_progress)
    store = (
        "" if options.store is None else " --store " + ("URL" if "://" in options.store else shlex.quote(options.store))
    )
    steps = [*([] if _is_installed() else [_INSTALL]), f"agentsan dashboard{store}"]
    output.write(
        sys.stdout, f"{summary}\nTo see what changed, open the dashboard:\n\n    " + "\n    ".join(steps) + "\n\n"
    )
    return 0


def _show_progress(done: int, total: int) -> None:
    """A log gets a line for each quarter, where a terminal gets one line that is drawn again."""
    bar = f"[{'#' * (_BAR_WIDTH * done // total):-<{_BAR_WIDTH}}] {done}/{total}"
    if sys.stderr.isatty():
        output.write(sys.stderr, f"\r{bar}" + "\n" * (done == total))
    elif 4 * done // total > 4 * (done - 1) // total:
        output.write(sys.stderr, f"{bar}\n")
