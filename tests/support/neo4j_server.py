"""Starts a throwaway Neo4j Community server on loopback, from its makers' jars."""

import os
import re
import shutil
import socket
import subprocess
import time
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path
from urllib.parse import unquote, urlsplit

import neo4j

LTS, CURRENT = "5.26.30", "2026.08.1"
PASSWORD = "throwaway-secret"
FOR_SPEED = ("--add-modules=jdk.incubator.vector",)
# A server that lives for minutes never repays the optimising compiler, which takes half of its processor time.
FOR_SHORT_LIFE = ("-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xms512m")
_CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
_OWN_JDK = _CACHE / "reasoning-memory-jdk"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def find_java(release):
    """A `java` that suits this release, or None. Debian 12 has none for the current one, so that may be installed."""
    if not (java := _installed_java(release)) and not release.startswith("5.") and shutil.which("micromamba"):
        create = ["micromamba", "create", "--quiet", "--yes", "--prefix", _OWN_JDK]
        subprocess.run([*create, "--override-channels", "--channel", "conda-forge", "openjdk=21"], check=True)
        return _installed_java(release)
    return java


def _installed_java(release):
    homes = [os.environ.get("JAVA_HOME"), *sorted(Path("/usr/lib/jvm").glob("*")), _OWN_JDK / "lib/jvm"]
    for java in [*(shutil.which("java", path=f"{home}/bin") for home in homes if home), shutil.which("java")]:
        banner = subprocess.run([java, "-version"], capture_output=True, text=True).stderr if java else ""
        major = int(found[1]) if (found := re.search(r'version "(\d+)', banner)) else 0
        if 17 <= major <= 21 if release.startswith("5.") else major >= 21:
            return java
    return None


def why_unavailable(release):
    if not shutil.which("mvn"):
        return "Maven is not installed"
    if not find_java(release):
        return f"Neo4j {release} needs Java {'17 or 21' if release.startswith('5.') else '21 or later'}"
    return None


def _jars(release):
    folder = _CACHE / "neo4j-jars" / release
    if not (folder / "complete").exists():
        pom = Path(__file__).with_name("neo4j-pom.xml")
        goal = ["dependency:copy-dependencies", f"-Drelease={release}", f"-DoutputDirectory={folder}"]
        subprocess.run(["mvn", "--quiet", "--batch-mode", "--file", pom, *goal], check=True)
        (folder / "complete").touch()
    return folder


class Neo4jServer:
    def __init__(self, home, release=LTS, memory="1g", java_options=FOR_SPEED):
        self.home, self.release, self.port = Path(home), release, free_port()
        self.url = f"bolt://neo4j:{PASSWORD}@127.0.0.1:{self.port}"
        self._process = None
        self._java = [find_java(release), "-cp", f"{_jars(release)}/*", f"-Xmx{memory}", *java_options]
        self._java += [f"--add-opens=java.base/{name}=ALL-UNNAMED" for name in ("java.nio", "java.io", "sun.nio.ch")]
        settings = {
            "server.default_listen_address": "127.0.0.1",
            "server.default_advertised_address": "127.0.0.1",
            "server.bolt.enabled": "true",
            "server.bolt.listen_address": f":{self.port}",
            "server.bolt.advertised_address": f":{self.port}",
            "server.http.enabled": "false",
            "server.memory.pagecache.size": memory,
            # Left on, these report to Neo4j or broadcast on the local network.
            "dbms.usage_report.enabled": "false",
            "client.allow_telemetry": "false",
        }
        if not release.startswith("5."):
            settings |= {"server.fleet_discovery.enabled": "false", "dbms.fleet_manager.enabled": "false"}
        (self.home / "conf").mkdir(parents=True)
        (self.home / "conf/neo4j.conf").write_text("".join(f"{name}={value}\n" for name, value in settings.items()))
        subprocess.run(
            [*self._java, "org.neo4j.cli.AdminTool", "dbms", "set-initial-password", PASSWORD],
            env=os.environ | {"NEO4J_HOME": str(self.home), "NEO4J_CONF": str(self.home / "conf")},
            capture_output=True,
            check=True,
        )

    def start(self):
        main = "CommunityEntryPoint" if self.release.startswith("5.") else "Neo4jCommunity"
        command = [*self._java, f"org.neo4j.server.{main}", f"--home-dir={self.home}", f"--config-dir={self.home}/conf"]
        with (self.home / "output").open("ab") as output:
            self._process = subprocess.Popen(command, stdout=output, stderr=output)
        deadline = time.monotonic() + 240
        while self._process.poll() is None and time.monotonic() < deadline:
            try:
                cypher(self.url, "MATCH (n) RETURN count(n)")
                return self
            except (neo4j.exceptions.DriverError, neo4j.exceptions.Neo4jError):
                time.sleep(0.25)
        self.kill()
        raise RuntimeError(f"Neo4j did not start:\n{(self.home / 'output').read_text()[-3000:]}")

    def stop(self):
        """Lets it write everything to its files first."""
        self._process.terminate()
        self._process.wait()

    def kill(self):
        self._process.kill()
        self._process.wait()

    def __enter__(self):
        return self.start()

    def __exit__(self, *exc_info):
        self.kill()


def connection(url):
    """The address, credentials and database in a store URL."""
    parts = urlsplit(url)
    password = unquote(parts.password or "") or os.environ.get("NEO4J_PASSWORD")
    auth = (unquote(parts.username or "") or os.environ.get("NEO4J_USERNAME", "neo4j"), password)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}", auth, parts.path.strip("/") or None


@contextmanager
def _session(url):
    address, auth, database = connection(url)
    options = {"auth": auth, "telemetry_disabled": True, "notifications_min_severity": "OFF"}
    with neo4j.GraphDatabase.driver(address, **options) as driver, driver.session(database=database) as session:
        yield session


def cypher(url, statement, **parameters):
    with _session(url) as session:
        return session.run(statement, parameters).values()


def wipe(url, schema=False, vector_size=None):
    """Empties the graph, and drops its vector indexes unless they have that size. With `schema`, everything goes.

    After any change to its schema, Neo4j plans every query again, which takes longer than most tests.
    """
    kept = "" if schema else "WHERE NOT n:ReasoningMemoryStore"
    with _session(url) as session:
        session.run(f"MATCH (n) {kept} CALL (n) {{ DETACH DELETE n }} IN TRANSACTIONS").consume()
        session.run("MATCH (n:ReasoningMemoryStore) REMOVE n.embedder, n.dimensions").consume()
        for (name,) in session.run("SHOW CONSTRAINTS YIELD name").values() if schema else []:
            session.run(f"DROP CONSTRAINT `{name}`").consume()
        for name, kind, options in session.run("SHOW INDEXES YIELD name, type, options").values():
            in_the_way = kind == "VECTOR" and options["indexConfig"]["vector.dimensions"] != vector_size
            if in_the_way or (schema and kind != "LOOKUP"):
                session.run(f"DROP INDEX `{name}`").consume()


@asynccontextmanager
async def open_transaction(url, statement):
    """Holds the statement's locks, and commits it on leaving."""
    address, auth, database = connection(url)
    async with (
        neo4j.AsyncGraphDatabase.driver(address, auth=auth, telemetry_disabled=True) as driver,
        driver.session(database=database) as session,
        await session.begin_transaction() as transaction,
    ):
        await (await transaction.run(statement)).consume()
        yield
