"""`agentsan analyze`."""

import argparse
import copy
import gc
import sys
from functools import partial
from typing import Any

from agentsan.cli import labels, output, progress, rendering, workers
from agentsan.model.errors import UsageError


def add_to(subcommands: Any) -> None:
    parser = subcommands.add_parser("analyze", help="report on traces that are already recorded")
    output.add_options(parser)
    labels.add_options(parser)
    parser.add_argument("--save", action="store_true", help="also copy the traces into the store")
    workers.add_options(parser, "how many processes share a large analysis; default: one for each core")
    parser.add_argument("paths", nargs="+", metavar="PATH", help="a trace file or folder; - for standard input")
    parser.set_defaults(handle=_handle)


def _handle(options: argparse.Namespace) -> int:
    from agentsan.analysis.traces.files import read_paths
    from agentsan.config import settings
    from agentsan.server.spreading import analyse_spread

    output.check_destination(options)
    workers.check(options, fewest=1)
    analyse = partial(analyse_spread, scheduler=options.scheduler, processes=options.workers, progress=progress.show)
    gc.disable()  # Analysis makes millions of objects and no cycles.
    config, given = settings.load(), labels.as_attributes(options)
    traces = None
    if options.save:
        from agentsan.store.importing import analyse_and_save

        report = analyse_and_save(options.store, options.paths, config, given, analyse)
    else:
        files = read_paths(options.paths)
        if options.format in rendering.AUDITS:  # Analysis empties its files, and a pipe cannot be read twice.
            traces = copy.deepcopy(files), config
        report = analyse(files, config, given)
    if not report.runs:
        raise UsageError(f"{', '.join(options.paths)}: the trace holds no run")
    return output.deliver(report, options, sys.stdout, traces=traces)
