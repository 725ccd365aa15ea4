"""`agentsan runs`, `report` and `prune`."""

import argparse
import re
import sys
from typing import Any

from agentsan.cli import output, rendering
from agentsan.model.errors import UsageError
from agentsan.model.findings import Report

_TABLE_ROWS = 50
_MOST = 10**9
_FILTERS = {"name": "--name", "prompt_version": "--prompt-version", "model": "--model"}
_UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}


def add_to(subcommands: Any) -> None:
    for name, summary, add_options in (
        ("runs", "list the stored runs, newest first", _add_runs),
        ("report", "show the report of a stored run", _add_report),
        ("prune", "delete old runs and their traces", _add_prune),
    ):
        add_options(subcommands.add_parser(name, help=summary, description=f"{summary.capitalize()}."))


def _add_runs(parser: argparse.ArgumentParser) -> None:
    output.add_format_options(parser)
    output.add_store_option(parser)
    for column, flag in _FILTERS.items():
        parser.add_argument(flag, help=f"only runs with this {column.replace('_', ' ')}")
    parser.add_argument("--limit", metavar="N", help=f"at most N runs; default: {_TABLE_ROWS} as text, else all")
    parser.add_argument("--reindex", action="store_true", help="first analyse every stored trace again")
    parser.set_defaults(handle=_runs)


def _add_report(parser: argparse.ArgumentParser) -> None:
    output.add_options(parser)
    which = "a run's id, the start of one, a name for the newest run of that name, or `last` (the default)"
    parser.add_argument("run", nargs="?", default="last", metavar="RUN", help=which)
    parser.set_defaults(handle=_report)


def _add_prune(parser: argparse.ArgumentParser) -> None:
    output.add_store_option(parser)
    parser.add_argument("--older-than", metavar="AGE", help="as in 30d; the units are s, m, h, d and w")
    parser.add_argument("--keep", metavar="N", help="keep the newest N runs, however old")
    parser.add_argument("--dry-run", action="store_true", help="list what would go, and delete nothing")
    parser.set_defaults(handle=_prune)


def _runs(options: argparse.Namespace) -> int:
    from agentsan.store import index, listing, runs

    output.check_destination(options)
    limit = _count(options.limit, "--limit")
    abridged = limit is None and options.format == "text"
    where = {column: getattr(options, column) for column in _FILTERS if getattr(options, column) is not None}
    with index.opened(options.store, afresh=options.reindex) as database:
        found = runs.newest(database, limit=_TABLE_ROWS + 1 if abridged else limit, where=where)
    if options.format in rendering.AUDITS:
        from agentsan.analysis.reports import audit, document

        blocks = document.Heading(1, "Stored runs"), audit.table_of_runs(found)
        output.send(lambda colour: rendering.page("Stored runs", blocks, options), options, sys.stdout)
        return 0
    if options.format != "text":
        output.send(rendering.renderer(Report(tuple(found)), options, None), options, sys.stdout)
        return 0
    shown = found[:_TABLE_ROWS] if abridged else found
    output.send(lambda colour: listing.table(shown), options, sys.stdout)
    if len(shown) < len(found):
        output.warn(f"these are the newest {_TABLE_ROWS} runs; --limit N shows more")
    elif not found and limit != 0:
        output.warn("no stored run matches" if where else "the store has no runs; record one with `agentsan run`")
    return 0


def _report(options: argparse.Namespace) -> int:
    from agentsan.store import index, runs

    output.check_destination(options)
    with index.opened(options.store) as database:
        try:
            run = runs.find(database, options.run)
        except UsageError as error:
            if not (named := runs.newest(database, limit=1, where={"name": options.run})):
                raise UsageError(
                    str(error) + "; `agentsan runs` lists ids and names" * (options.run != "last")
                ) from None
            run = named[0]
        folder = database.location.traces / runs.source_of(database, run.id)
    return output.deliver(Report((run,), str(folder)), options, sys.stdout)


def _prune(options: argparse.Namespace) -> int:
    from agentsan.store import index, listing, pruning

    older_than, keep = seconds_of(options.older_than, "--older-than"), _count(options.keep, "--keep")
    if older_than is None and keep is None:
        raise UsageError("say what to prune: --older-than AGE, such as 30d, or --keep N, or both")
    with index.opened(options.store) as database:
        selection = pruning.select_old(database, older_than=older_than, keep=keep)
        if not options.dry_run:
            pruning.prune(database, selection)
    output.write(sys.stdout, listing.pruned(selection, dry_run=options.dry_run))
    return 0


def _count(given: str | None, flag: str) -> int | None:
    if given is not None and not re.fullmatch(r"[0-9]{1,100}", given):
        raise UsageError(f"{flag} {given}: expected a whole number, 0 or more")
    return None if given is None else min(int(given), _MOST)


def seconds_of(age: str | None, flag: str) -> float | None:
    if age is None:
        return None
    if not (match := re.fullmatch(r"([0-9]+(?:\.[0-9]+)?) ?([smhdw])", age.strip())):
        raise UsageError(f"{flag} {age}: expected a number and a unit (s, m, h, d or w), such as 30d")
    return float(match[1]) * _UNIT_SECONDS[match[2]]
