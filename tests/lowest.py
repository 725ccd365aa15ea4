"""Tests the core, and each extra, with the lowest versions that pyproject.toml allows.

python tests/lowest.py [PART...]

Each part has an environment to itself, since one extra's libraries would push another's above their bounds.
"""

import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path
from typing import NamedTuple

from packaging.requirements import Requirement
from uv import find_uv_bin

CHECKOUT = Path(__file__).resolve().parents[1]
PROJECT = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]
#: Old releases have no wheels for a later Python.
PYTHON = sys.executable if sys.version_info < (3, 12) else "3.11"


class Part(NamedTuple):
    tests: str
    #: What those tests need besides, at any version that fits.
    needs: str = ""
    only: str = ""
    with_extras: str = ""


PARTS = {
    "core": Part(
        "formats limits settings shell plan_files store_history sql_sqlite sql_claims sql_transparency api",
        "aiosqlite langchain-core uvloop",
        "not checkpointers and not postgresql",
    ),
    # Not our dependencies, but what programs bring along. Older ones of anyio make a run incomplete.
    "clients": Part(
        "task_order cancellation shared_plumbing web_servers http_uploads http_accesses",
        "anyio==4.2.0 httpx==0.25.2 httpcore==1.0.2 aiohttp==3.9.0 requests starlette uvicorn uvloop",
        "not mcp and not store and not middleware and not (full_pool and aiohttp)",
    ),
    "otlp": Part("export foreign_traces foreign_services foreign_tools trace_files"),
    "cost": Part("model_calls", "aiohttp httpx requests", "cost"),
    "mcp": Part("plan_propose mcp_calls", "pydantic<2.12", "over_stdio or each_server"),  # As mcp 1.10 needs.
    "postgres": Part(
        "store store_postgres store_received sql_postgres",
        "psutil prometheus-client psycopg-pool greenlet",
        "postgres and not checkpointer",
    ),
    "dashboard": Part(
        "dashboard_data dashboard_changes dashboard_browser dashboard_access",
        "psutil playwright joserfc streamlit[auth]",
        "not agree_with_scipy",  # It checks our figures against a function of SciPy 1.12.
        with_extras=",server",
    ),
    "server": Part("serve", "psutil", with_extras=",otlp"),
    "dask": Part("serve_crashes", "psutil", "dask", with_extras=",server,postgres"),
}


def succeeds(*command):
    return subprocess.run(command, cwd=CHECKOUT).returncode == 0


def bounds(name):
    """A library that cannot be installed at its bound is an error, where a resolver would quietly take a later one."""
    wanted = map(Requirement, PROJECT["dependencies"] + PROJECT["optional-dependencies"].get(name, []))
    return [f"{one.name}=={bound.version}" for one in wanted for bound in one.specifier if bound.operator == ">="]


def passes(name, folder):
    part, python, uv = PARTS[name], folder / "bin/python", find_uv_bin()
    project = "." if name not in PROJECT["optional-dependencies"] else f".[{name}{part.with_extras}]"
    libraries = [*bounds(name), "pytest", "pytest-asyncio", *part.needs.split()]
    files = [f"tests/test_{one}.py" for one in part.tests.split()]
    return (
        succeeds(uv, "venv", "-q", "--no-python-downloads", "-p", PYTHON, folder)
        and succeeds(uv, "pip", "install", "-q", "-p", python, "-e", project, *libraries)
        and succeeds(python, "-m", "pytest", "-q", "--tb=short", "-k", part.only, *files)
    )


def main(names):
    if unknown := [name for name in names if name not in PARTS]:
        sys.exit(f"there is no part `{unknown[0]}`; the choices are {', '.join(PARTS)}")
    failed = []
    for name in names or PARTS:
        print(f"## {name}: {' '.join(bounds(name))}", flush=True)
        with tempfile.TemporaryDirectory() as folder:
            failed += [] if passes(name, Path(folder)) else [name]
    if failed:
        sys.exit(f"failed at the lowest versions: {', '.join(failed)}")


if __name__ == "__main__":
    main(sys.argv[1:])
