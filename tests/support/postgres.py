"""A real PostgreSQL with PostGIS, on loopback."""

import contextlib
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import shapely

from support.programs import lacking
from support.seaweed import free_ports
from support.server import wait_until

PASSWORD = "hunter2-sesame"


class Postgres:
    """The user `postgres` is trusted, and any other needs a password."""

    def __init__(self, programs, folder, user):
        self.programs, self.folder, self.user = programs, folder, user
        (self.port,) = free_ports(1)
        options = ["--username=postgres", "--auth=trust", "--encoding=UTF8", "--no-sync"]
        initdb = [programs / "initdb", "--pgdata", "data", *options]
        subprocess.run(initdb, check=True, cwd=folder, stdout=subprocess.DEVNULL, **user)
        rules = ["host all postgres 127.0.0.1/32 trust", "host all all 127.0.0.1/32 scram-sha-256"]
        (folder / "data/pg_hba.conf").write_text("\n".join([*rules, "local all all trust"]))
        self.start()

    def start(self, *settings):
        command = [self.programs / "postgres", "-D", "data", "-F", "-h", "127.0.0.1"]
        command += ["-p", str(self.port), "-k", self.folder]
        command += [word for setting in settings for word in ("-c", setting)]
        with (self.folder / "log").open("a") as log:
            self.process = subprocess.Popen(command, cwd=self.folder, stderr=log, **self.user)
        ready = [self.programs / "pg_isready", "-q", "-h", "127.0.0.1", "-p", str(self.port)]
        wait_until(lambda: self.process.poll() is not None or not subprocess.run(ready).returncode)
        assert self.process.poll() is None, self.log()

    def stop(self):
        self.process.send_signal(signal.SIGQUIT)
        self.process.wait()

    def kill(self):
        """Ends the server and each of its processes at once, as a power failure would."""
        self.process.send_signal(signal.SIGSTOP)
        children = []
        for status in Path("/proc").glob("[0-9]*/status"):
            with contextlib.suppress(OSError):
                if f"\nPPid:\t{self.process.pid}\n" in status.read_text():
                    os.kill(int(status.parent.name), signal.SIGKILL)
                    children.append(status)
        self.process.kill()
        self.process.wait()

        def has_ended(status):
            with contextlib.suppress(OSError):
                return "zombie" in status.read_text()
            return True

        wait_until(lambda: all(map(has_ended, children)))

    def log(self):
        return (self.folder / "log").read_text()

    def sql(self, statements, database="postgres"):
        """The lines that the statements print."""
        command = [self.programs / "psql", "-XAqt", "-v", "ON_ERROR_STOP=1", "-h", "127.0.0.1"]
        command += ["-p", str(self.port), "-U", "postgres", database]
        run = subprocess.run(command, input=statements, capture_output=True, text=True)
        assert run.returncode == 0, run.stderr
        return run.stdout.splitlines()

    def with_postgis(self):
        """Installs PostGIS off the search path, and a user `maps` who may read all."""
        self.sql(f"""
            CREATE SCHEMA gis; CREATE EXTENSION postgis SCHEMA gis;
            ALTER ROLE postgres SET search_path = public, gis;
            CREATE USER maps PASSWORD '{PASSWORD}' IN ROLE pg_read_all_data""")
        return self

    def url(self, login=f"maps:{PASSWORD}@", host="127.0.0.1", database="postgres"):
        return f"postgresql://{login}{host}:{self.port}/{database}"

    def load(self, name, geometries, kind="geometry(Geometry, 4326)", srid=4326, **columns):
        """Makes a table whose key `fid` counts from 0. A column is a type and its values."""

        def literal(value):
            return "NULL" if value is None else "'{}'".format(str(value).replace("'", "''"))

        shapes = shapely.to_wkb(shapely.set_srid(geometries, srid), hex=True, include_srid=True)
        rows = zip(range(len(shapes)), shapes, *(it for _, it in columns.values()), strict=True)
        # The rows are stored backwards, so that only the key gives their order.
        values = ", ".join(f"({', '.join(map(literal, row))})" for row in list(rows)[::-1])
        types = "".join(f', "{column}" {it}' for column, (it, _) in columns.items())
        self.sql(f"""
            CREATE TABLE {name} (fid int PRIMARY KEY, geom {kind}{types});
            INSERT INTO {name} VALUES {values}; CREATE INDEX ON {name} USING gist (geom);
            SELECT pg_stat_force_next_flush()""")


@contextlib.contextmanager
def postgres():
    programs = os.environ.get("TILERY_POSTGIS")
    if not programs:
        lacking("TILERY_POSTGIS names no folder of PostgreSQL's programs")
    # PostgreSQL refuses to run as root, and no other user can enter pytest's folders.
    user = {"user": "nobody"} if os.geteuid() == 0 else {}
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, **user)
        database = Postgres(Path(programs), Path(folder), user)
        try:
            yield database
        finally:
            database.stop()
