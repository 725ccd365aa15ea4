"""What the tests of child commands share."""

import shutil

import pytest

needs_strace = pytest.mark.skipif(not shutil.which("strace"), reason="strace is not installed")
SH = """
import subprocess
def sh(line, **options): return subprocess.run(line, shell=True, check=True, capture_output=True, **options)
def in_turn(*steps):
    def step(number, work): turn(number); work(); next_turn()
    for one in [thread(step, *pair) for pair in enumerate(steps)]: one.join()
def both(first, second): (first(), second()) if SAFE else in_turn(first, second)
"""
