"""`agentsan dashboard` and `demo`."""

import argparse
import shlex
import sys
from importlib.util import find_spec
from typing import Any

from agentsan.cli import listening, output, progress
from agentsan.model.errors import UsageError, installing

_PORT = 8501
_RUNS = 120
_INSTALL = "pip install '.[dashboard]'  # in agentsan's checkout"


def add_to(subcommands: Any) -> None:
    dashboard = subcommands.add_parser("dashboard", help="compare prompt versions and models, in a browser")
    listening.add_options(dashboard, _PORT, "on any other it is read-only, unless Streamlit's login is set up")
    output.add_store_option(dashboard)
    dashboard.set_defaults(handle=_dashboard)
    demo = subcommands.add_parser("demo", help="fill the store by running an example workflow many times")
    demo.add_argument("--runs", type=int, default=_RUNS, metavar="N", help=f"how many to attempt; default: {_RUNS}")
    output.add_store_option(demo)
    demo.set_defaults(handle=_demo)


def _is_installed() -> bool:
    return all(map(find_spec, ("streamlit", "pandas", "scipy")))


def _dashboard(options: argparse.Namespace) -> int:
    address = listening.address_of(options)
    address.listen().close()
    if not _is_installed():
        raise UsageError(f"the dashboard needs Streamlit, pandas and SciPy: {installing('dashboard')}")
    from agentsan.dashboard import server

    server.serve(options.store, address.port, address.host)
    return 0


def _demo(options: argparse.Namespace) -> int:
    from agentsan.demo import filling

    if options.runs < filling.FEWEST:
        raise UsageError(f"--runs {options.runs}: expected {filling.FEWEST} or more, one for each prompt and model")
    summary = filling.fill(options.store, options.runs, progress.show)
    store = (
        "" if options.store is None else " --store " + ("URL" if "://" in options.store else shlex.quote(options.store))
    )
    steps = [*([] if _is_installed() else [_INSTALL]), f"agentsan dashboard{store}"]
    output.write(
        sys.stdout, f"{summary}\nTo see what changed, open the dashboard:\n\n    " + "\n    ".join(steps) + "\n\n"
    )
    return 0
