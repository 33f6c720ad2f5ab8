"""A throwaway PostgreSQL cluster: an unprivileged user, a private socket directory and no TCP."""

import contextlib
import os
import pwd
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import psycopg

from ckpttrace.errors import Problem
from ckpttrace.lab import programs

Setting = str | int | float | bool

PORT = 5432  # only names the socket file, and each cluster has a directory of its own
_PATIENCE_S = 600  # recovery or a shutdown checkpoint, on a slow disk under emulation
_STOP_SIGNALS = {"fast": signal.SIGINT, "immediate": signal.SIGQUIT}
_BASE_SETTINGS: dict[str, Setting] = {
    "log_checkpoints": True,
    "log_line_prefix": "%m [%p] ",
    "log_timezone": "UTC",
}


def stock_bindir() -> Path:
    """The newest PostgreSQL that the distribution's packages installed, or else the one on PATH."""
    packaged = {
        int(major): program.parent
        for pattern in ("lib/postgresql/*/bin/postgres", "pgsql-*/bin/postgres")
        for program in Path("/usr").glob(pattern)
        if (major := program.parent.parent.name.removeprefix("pgsql-")).isdigit()
    }
    if packaged:
        return packaged[max(packaged)]
    if found := shutil.which("postgres"):
        return Path(found).resolve().parent
    raise Problem("no PostgreSQL server is installed", "run scripts/setup.sh, or install postgresql")


def server_user(bindir: Path) -> pwd.struct_passwd:
    """Who runs the server: ourselves, or for root the first unprivileged user who may run `bindir`."""
    program = bindir / "postgres"
    if not program.is_file():
        raise Problem(f"{bindir} holds no PostgreSQL server", "name the directory with postgres and initdb")
    if os.geteuid() != 0:
        return pwd.getpwuid(os.geteuid())
    for name in ("postgres", os.environ.get("SUDO_USER", ""), "nobody"):
        with contextlib.suppress(KeyError):
            user = pwd.getpwnam(name)
            if user.pw_uid and not programs.run(["test", "-x", program], user=user, check=False).returncode:
                return user
    raise Problem(
        f"no unprivileged user may run {program}, and PostgreSQL refuses to run as root",
        "install it under a directory that others may enter, such as /opt",
    )


def _quote(value: Setting) -> str:
    text = ("on" if value else "off") if isinstance(value, bool) else str(value)
    return "'" + text.replace("\\", "\\\\").replace("'", "''").replace("\n", "\\n") + "'"


class ScratchCluster:
    """`with ScratchCluster(path)` runs initdb if `path` is empty, starts the server and later stops it.

    The data directory is left for its owner to remove. The socket and the log are in `home`, off
    the disk under test. `home` is removed on closing, unless the caller gave it. The server shuts down
    by itself if the thread that started it dies.
    """

    def __init__(
        self,
        data_dir: Path,
        *,
        bindir: Path | None = None,
        settings: Mapping[str, Setting] | None = None,
        initdb_options: Sequence[str] = (),
        wal_dir: Path | None = None,
        home: Path | None = None,
    ) -> None:
        self.data_dir = data_dir
        self.wal_dir = wal_dir
        self.bindir = (bindir or stock_bindir()).absolute()
        self.settings = {**_BASE_SETTINGS, **(settings or {})}
        self.initdb_options = list(initdb_options)
        self.user = server_user(self.bindir)
        self._owns_home = home is None
        self.home = home or Path(tempfile.mkdtemp(prefix="ckpttrace-pg-", dir="/tmp"))
        # Authentication is `trust`, so only the server's user and root may reach the socket.
        self.socket_dir = self.make_directory(self.home)
        self.log_file = self.home / "server.log"
        self.port = PORT
        self._postmaster: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> Self:
        try:
            if not (self.data_dir / "PG_VERSION").exists():
                self.initdb()
            self.start()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Stop at once, with no shutdown checkpoint."""
        self.stop("immediate")
        if self._owns_home:
            shutil.rmtree(self.home, ignore_errors=True)

    def make_directory(self, path: Path) -> Path:
        """Create a directory that only the server's user may enter, as a tablespace needs."""
        path.mkdir(mode=0o700, exist_ok=True)
        os.chown(path, self.user.pw_uid, self.user.pw_gid)
        return path

    def initdb(self) -> None:
        options = ["--auth=trust", "--no-sync", "--encoding=UTF8", "--locale=C"]
        if self.wal_dir:
            options.append(f"--waldir={self.make_directory(self.wal_dir)}")
        self.run("initdb", f"--pgdata={self.make_directory(self.data_dir)}", *options, *self.initdb_options)

    def start(self) -> None:
        """Start the server and wait until it takes connections."""
        self._write_settings()
        fixed = {"listen_addresses": "", "unix_socket_directories": self.socket_dir, "port": self.port}
        argv = [self.bindir / "postgres", "-D", self.data_dir, *(f"--{k}={v}" for k, v in fixed.items())]
        with self.log_file.open("ab") as log:
            self._postmaster = subprocess.Popen(
                programs.as_user(self.user, [str(word) for word in argv], on_orphan="QUIT"),
                env=self.env,
                cwd="/",
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self.wait_until(self._answers, "start")

    def stop(self, mode: str = "fast") -> None:
        """Shut down: `fast` ends with a checkpoint, `immediate` leaves recovery to the next start."""
        if self._postmaster is not None:
            self._postmaster.send_signal(_STOP_SIGNALS[mode])
            self._postmaster.wait()
            self._postmaster = None

    def restart(self, mode: str = "fast") -> None:
        self.stop(mode)
        self.start()

    def crash(self) -> None:
        """Kill the checkpointer, and wait while the same postmaster restarts and recovers the cluster."""
        victim = self.checkpointer_pid()
        os.kill(victim, signal.SIGKILL)
        self.wait_until(lambda: not Path(f"/proc/{victim}").exists() and self._answers(), "recover")

    def configure(self, **settings: Setting) -> None:
        """Change settings, and wait until the server has read them again."""
        self.settings.update(settings)
        self._write_settings()
        before = self.value("SELECT pg_conf_load_time()")
        self.sql("SELECT pg_reload_conf()")
        self.wait_until(lambda: self.value("SELECT pg_conf_load_time()") != before, "reload")

    def standby(self, data_dir: Path, settings: Mapping[str, Setting] | None = None) -> "ScratchCluster":
        """A streaming standby of this server, to be started by `with`."""
        self.run("pg_basebackup", f"--pgdata={self.make_directory(data_dir)}", "-R", "-c", "fast", "-N")
        return ScratchCluster(data_dir, bindir=self.bindir, settings={**self.settings, **(settings or {})})

    @property
    def pid(self) -> int:
        """The postmaster's process id."""
        if self._postmaster is None:
            raise Problem("the cluster is not running")
        return self._postmaster.pid

    def checkpointer_pid(self) -> int:
        return int(self.value("SELECT pid FROM pg_stat_activity WHERE backend_type = 'checkpointer'"))

    @property
    def env(self) -> dict[str, str]:
        """A whole environment in which psql and pgbench reach this cluster and no other."""
        kept = {name: os.environ[name] for name in ("LD_LIBRARY_PATH", "TZ") if name in os.environ}
        return kept | {
            "PATH": f"{self.bindir}:{programs.SYSTEM_PATH}",
            "HOME": str(self.home),
            "LANG": "C.UTF-8",
            "PGHOST": str(self.socket_dir),
            "PGPORT": str(self.port),
            "PGUSER": self.user.pw_name,
            "PGDATABASE": "postgres",
            "PGDATA": str(self.data_dir),
        }

    def dsn(self, database: str = "postgres") -> str:
        return psycopg.conninfo.make_conninfo(
            host=str(self.socket_dir), port=self.port, user=self.user.pw_name, dbname=database
        )

    def connect(self, database: str = "postgres") -> psycopg.Connection[tuple[Any, ...]]:
        """A new connection in autocommit mode."""
        return psycopg.connect(self.dsn(database), autocommit=True)

    def sql(self, *statements: str, database: str = "postgres") -> list[tuple[Any, ...]]:
        """Run the statements in one session, each its own transaction, and return the last one's rows."""
        rows: list[tuple[Any, ...]] = []
        with self.connect(database) as connection:
            for statement in statements:
                cursor = connection.execute(statement.encode())
                rows = cursor.fetchall() if cursor.description else []
        return rows

    def value(self, query: str) -> Any:
        return self.sql(query)[0][0]

    def command(self, program: str, *arguments: str | Path) -> list[str]:
        """The command line for one of PostgreSQL's programs as the server's user; it needs `env`."""
        return programs.as_user(self.user, [self.bindir / program, *arguments])

    def run(self, program: str, *arguments: str | Path) -> subprocess.CompletedProcess[str]:
        """Run one of PostgreSQL's programs as the server's user, in `home`."""
        return programs.run([self.bindir / program, *arguments], user=self.user, env=self.env, cwd=self.home)

    def pgbench(self, *arguments: str | int | Path) -> str:
        """Run pgbench, and return its progress lines and then its summary."""
        done = self.run("pgbench", *map(str, arguments))
        return done.stderr + done.stdout

    def log(self) -> str:
        return self.log_file.read_text(errors="replace")

    def wait_until(self, condition: Callable[[], object], what: str, timeout_s: float = _PATIENCE_S) -> None:
        """Poll `condition`, and fail with the end of the log if the server exits or time runs out."""
        deadline = time.monotonic() + timeout_s
        while not condition():
            exited = self._postmaster is None or self._postmaster.poll() is not None
            if exited or time.monotonic() > deadline:
                raise Problem(f"PostgreSQL did not {what}:\n{programs.last_lines(self.log())}")
            time.sleep(0.05)

    def _answers(self) -> bool:
        with contextlib.suppress(psycopg.OperationalError):
            self.connect().close()
            return True
        return False

    def _write_settings(self) -> None:
        """Keep our settings in a file of their own, so that a copied cluster inherits none of them."""
        ours = self.data_dir / "lab.conf"
        if not ours.exists():
            with (self.data_dir / "postgresql.conf").open("a") as main:
                main.write("include 'lab.conf'\n")
        ours.write_text("".join(f"{name} = {_quote(value)}\n" for name, value in self.settings.items()))
        os.chown(ours, self.user.pw_uid, self.user.pw_gid)
