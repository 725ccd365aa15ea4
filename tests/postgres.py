"""A real PostgreSQL server, on a socket of its own."""

import glob
import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager

CONTROL = shutil.which("pg_ctl") or max(glob.glob("/usr/lib/postgresql/*/bin/pg_ctl"), default=None)
_USER = "nobody" if os.getuid() == 0 else None  # It refuses to run as root.


class Postgres:
    def __init__(self, folder, settings):
        self.folder, self._settings = folder, settings

    def control(self, *words):
        subprocess.run([CONTROL, "-D", f"{self.folder}/data", "-s", *words], user=_USER, cwd=self.folder, check=True)

    def start(self):
        self.control("start", "-l", f"{self.folder}/log", "-o", f"-k {self.folder} -h '' -p 5432 {self._settings}")

    def crash(self):
        self.control("stop", "-m", "immediate")

    def new_store(self):
        """A schema, since a database takes hundreds of files."""
        import psycopg

        name = f"store_{os.urandom(4).hex()}"
        with psycopg.connect(host=self.folder, port=5432, user="ada", dbname="postgres", autocommit=True) as connection:
            connection.execute(f"create schema {name}")
        return f"postgresql://ada:secret@/postgres?host={self.folder}&port=5432&options=-csearch_path%3D{name}"


@contextmanager
def running(settings="-F"):
    with tempfile.TemporaryDirectory() as folder:  # pytest's own are too deep for a socket, and private.
        if _USER:
            shutil.chown(folder, _USER)
        server = Postgres(folder, settings)
        server.control("init", "-o", "-U ada -A trust -E UTF8 --no-locale --no-sync")
        server.start()
        try:
            yield server
        finally:
            if os.path.exists(f"{folder}/data/postmaster.pid"):
                server.crash()
