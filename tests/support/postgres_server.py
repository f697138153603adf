"""Starts a throwaway PostgreSQL with pgvector, from conda-forge, and PgBouncer in front of it. Both use loopback."""

import fcntl
import os
import pwd
import shutil
import signal
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psycopg

from tests.support.neo4j_server import free_port

PASSWORD = "throwaway-secret"
# Neither server runs as root. Root's home is closed to others, so the programs are kept in a shared folder.
_AS_USER = {}
if os.getuid() == 0:
    _nobody = pwd.getpwnam("nobody")
    _AS_USER = {"user": _nobody.pw_uid, "group": _nobody.pw_gid, "extra_groups": []}
_INSTALLED = Path(tempfile.gettempdir(), f"reasoning-memory-postgres-{os.getuid()}")


def why_unavailable():
    if not (_INSTALLED / "complete").exists() and not shutil.which("micromamba"):
        return "micromamba, which installs PostgreSQL, is not installed"
    return None


def find_pgbouncer():
    return shutil.which("pgbouncer", path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")


def program(name):
    """One of PostgreSQL's programs. The first call installs them."""
    _INSTALLED.mkdir(exist_ok=True)
    if _INSTALLED.stat().st_uid != os.getuid():
        raise RuntimeError(f"{_INSTALLED} belongs to another user.")
    with (_INSTALLED / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (_INSTALLED / "complete").exists():
            shutil.rmtree(_INSTALLED / "programs", ignore_errors=True)
            create = ["micromamba", "create", "--quiet", "--yes", "--prefix", _INSTALLED / "programs"]
            packages = ["--override-channels", "--channel", "conda-forge", "postgresql=18", "pgvector>=0.8"]
            subprocess.run([*create, *packages], check=True, umask=0o022)
            _INSTALLED.chmod(0o755)
            (_INSTALLED / "complete").touch()
    return _INSTALLED / "programs/bin" / name


def sql(url, statements):
    """Runs statements on the database in a store's URL, with its schema as the search path. Gives the last rows."""
    address, _, schema = url.partition("?schema=")
    with psycopg.connect(address, autocommit=True, prepare_threshold=None) as connection:
        cursor = connection.execute(f'SET search_path = "{schema}", public; {statements}' if schema else statements)
        while cursor.nextset():
            pass
        return cursor.fetchall() if cursor.description else []


def _folder_in_memory():
    """Each test's schema is a hundred files, which a disk can take longer to remove than the test took."""
    return "/dev/shm" if os.access("/dev/shm", os.W_OK) and shutil.disk_usage("/dev/shm").free > 4e9 else None


class _Server:
    """A process with a folder and a port of its own."""

    stop_signal = signal.SIGQUIT

    def __init__(self, parent_folder=None):
        self.home, self.port = Path(tempfile.mkdtemp(prefix="postgres-", dir=parent_folder)), free_port()
        self.url = f"postgresql://postgres:{PASSWORD}@127.0.0.1:{self.port}/postgres"
        if _AS_USER:
            os.chown(self.home, _AS_USER["user"], _AS_USER["group"])

    def start(self):
        with (self.home / "output").open("ab") as output:
            self._process = subprocess.Popen(self._command, cwd=self.home, stdout=output, stderr=output, **_AS_USER)
        deadline = time.monotonic() + 120
        while self._process.poll() is None and time.monotonic() < deadline:
            with suppress(psycopg.OperationalError):
                sql(self.url, "SELECT 1")
                return self
            time.sleep(0.05)
        self.stop()
        raise RuntimeError(f"The server did not start:\n{self.output()[-3000:]}")

    def output(self):
        return (self.home / "output").read_text(errors="replace")

    def stop(self, how=None):
        self._process.send_signal(how or self.stop_signal)
        self._process.wait()

    def __enter__(self):
        return self.start()

    def __exit__(self, *exc_info):
        self.stop()
        shutil.rmtree(self.home)


class PostgresServer(_Server):
    def __init__(self, replica_of=None, **settings):
        super().__init__(_folder_in_memory() if settings.get("fsync") == "off" else None)
        if replica_of:
            make = [program("pg_basebackup"), "--dbname", replica_of, "--write-recovery-conf", "--checkpoint=fast"]
        else:
            (self.home / "password").write_text(PASSWORD)
            make = [program("initdb"), "--username=postgres", "--auth=scram-sha-256", "--pwfile=password"]
            make += ["--encoding=UTF8", "--no-locale"]
        subprocess.run(
            [*make, "--no-sync", "-D", "data"], cwd=self.home, check=True, stdout=subprocess.DEVNULL, **_AS_USER
        )
        settings |= {"port": self.port, "listen_addresses": "127.0.0.1", "unix_socket_directories": ""}
        self._command = [program("postgres"), "-D", "data", *(f"--{name}={value}" for name, value in settings.items())]

    def kill(self):
        """`kill -9` for the server and every process that it has started, as in a crash of them all."""
        pid = self._process.pid
        self._process.send_signal(signal.SIGSTOP)  # So that it starts no more.
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        for child in children:
            os.kill(int(child), signal.SIGKILL)
        # A new server refuses to start while any of them holds the shared memory. The stopped parent reaps none.
        while any(Path(f"/proc/{child}/statm").read_text().split()[0] != "0" for child in children):
            time.sleep(0.01)
        self.stop(signal.SIGKILL)


class PgBouncer(_Server):
    """In transaction mode. It hands out its few connections in turn, and resets each after every transaction."""

    # It has no handler for SIGQUIT, and a shell's background job starts with that signal ignored.
    stop_signal = signal.SIGKILL

    def __init__(self, server, pool_size):
        super().__init__()
        (self.home / "users").write_text(f'"postgres" "{PASSWORD}"\n')
        settings = {
            "listen_addr": "127.0.0.1",
            "listen_port": self.port,
            "unix_socket_dir": "",
            "auth_type": "scram-sha-256",
            "auth_file": "users",
            "pool_mode": "transaction",
            "default_pool_size": pool_size,
            "server_round_robin": 1,
            "server_reset_query_always": 1,
        }
        lines = ["[databases]", f"* = host=127.0.0.1 port={server.port}", "[pgbouncer]"]
        lines += [f"{name} = {value}" for name, value in settings.items()]
        (self.home / "pgbouncer.ini").write_text("\n".join(lines) + "\n")
        self._command = [find_pgbouncer(), "pgbouncer.ini"]
