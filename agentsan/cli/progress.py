"""Shows how far long work has got, on standard error."""

import sys

from agentsan.cli import output

_BAR_WIDTH = 30


def show(done: int, total: int) -> None:
    """A log gets a line for each quarter, where a terminal gets one line that is drawn again."""
    bar = f"[{'#' * (_BAR_WIDTH * done // total):-<{_BAR_WIDTH}}] {done}/{total}"
    if sys.stderr.isatty():
        output.write(sys.stderr, f"\r{bar}" + "\n" * (done == total))
    elif 4 * done // total > 4 * (done - 1) // total:
        output.write(sys.stderr, f"{bar}\n")
