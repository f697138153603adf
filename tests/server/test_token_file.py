"""The file of tokens, and the commands that change it."""

import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from reasoning_memory._cli import common
from reasoning_memory._cli.app import build_app
from reasoning_memory._server.store_urls import shown, url_to_open
from reasoning_memory._server.tokens import TokenFile, TokenFileError
from tests.server.tenancy import add_token
from tests.support.examples import fill, made

FILE = Path("tokens.json")


@pytest.fixture
def run(monkeypatch, capsys):
    monkeypatch.setattr(common, "_take_over_process", lambda: None)

    def run(line, status=0):
        monkeypatch.setattr(sys, "argv", ["reasoning-memory", *line.split()])
        with pytest.raises(SystemExit) as ending:
            common.run_app(build_app())
        printed = capsys.readouterr()
        assert (ending.value.code or 0) == status, printed.err
        return printed

    return run


def test_a_token_is_printed_once_and_no_password_ever(run, tmp_path):
    ann = run("tokens add ann --file tokens.json --store data/ann.db --role read").out.strip()
    url = "postgresql://app:hunter2@127.0.0.1:9/runs?schema=bob"
    added = run(f"tokens add bob --file tokens.json --store {url} --role write")
    assert "env:NAME" in added.err and "hunter2" not in added.err
    run("tokens add cat --file tokens.json --store env:CAT_URL --role admin")
    assert ann not in FILE.read_text() and FILE.stat().st_mode & 0o777 == 0o600
    assert TokenFile(FILE).read().for_token(ann).role == "read"

    listed = json.loads(run("tokens list --file tokens.json --json").out)
    assert [(each["name"], each["role"], each["store"]) for each in listed] == [
        ("ann", "read", f"sqlite:///{tmp_path}/data/ann.db"),
        ("bob", "write", "postgresql://127.0.0.1:9/runs?schema=bob"),
        ("cat", "admin", "env:CAT_URL"),
    ]
    assert ann not in run(f"tokens revoke {ann} --file tokens.json", status=1).err
    run("tokens revoke ann --file tokens.json")
    table = run("tokens list --file tokens.json").out
    assert [line.split()[0] for line in table.splitlines()] == ["name", "bob", "cat"] and "hunter2" not in table


def test_a_mistake_is_named_and_changes_nothing(run):
    add_token("ann")
    before = FILE.read_bytes()
    for line, expected in {
        "tokens add ann --file tokens.json --store a.db --role read": "already a token named ann",
        "tokens add a/b --file tokens.json --store a.db --role read": "A token's name",
        "tokens add bob --file tokens.json --store :memory: --role read": "cannot be in memory",
        "tokens add bob --file tokens.json --store postgress://u:hunter2@h/d --role read": "Unknown store scheme",
        "tokens add bob --file . --store a.db --role read": "it is a folder",
        "tokens add bob --file tokens.json --store . --role read": "Name a file in it",
        "tokens revoke ann --file other.json": "There is no file",
        "serve --port 0 --tokens other.json": "There is no file",
        "serve --port 0 --tokens tokens.json --store a.db": "leave out --store",
        "serve --port 0 --tokens tokens.json --embedder nothing": "Unknown embedder",
    }.items():
        error = run(line, status=1).err
        assert expected in error and "hunter2" not in error
    assert FILE.read_bytes() == before and sorted(os.listdir()) == ["tokens.json", "tokens.json.lock"]


async def test_a_file_that_holds_something_else_is_not_replaced():
    await fill("runs.db", [made("s", "A task", 1)])
    Path("settings.json").write_text('{"theme": "dark"}')
    for path in map(Path, ("runs.db", "settings.json")):
        before = path.read_bytes()
        with pytest.raises(TokenFileError, match="cannot be read"):
            TokenFile(path).add("ann", "read", "ann.db")
        assert path.read_bytes() == before


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
def test_it_is_read_however_it_was_saved(encoding):
    token = add_token("åsa", store="rés.db")
    clean = TokenFile(FILE).read().all
    contents = json.loads(FILE.read_text())
    [entry] = contents["tokens"]
    entry |= {"token_hash": entry["token_hash"].upper(), "store": f" {entry['store']} "}
    text = json.dumps(contents, indent="\t", ensure_ascii=False, sort_keys=True).replace("\n", " \r\n")
    FILE.write_bytes(f"\r\n{text}\r\n\r\n".encode(encoding))
    assert TokenFile(FILE).read().all == clean
    add_token("bob")
    assert TokenFile(FILE).read().for_token(token) == clean[0]


def test_damage_is_placed_and_never_quoted():
    add_token("ann", store="postgresql://app:hunter2@127.0.0.1:9/runs")
    text = FILE.read_text()
    [entry] = json.loads(text)["tokens"]
    for damaged, expected in {
        text[: text.index("@")]: "not valid JSON at line 7",
        text.replace('"admin"', '"hunter2"'): "token 1, role",
        text.replace('"store"', '"hunter2"'): "token 1, store",
        text.replace('"name"', '"hunter2": 1, "name"'): "token 1 has a field other than",
        text.replace('"format": 1', '"format": 2'): "a later release",
        json.dumps({"format": 1, "tokens": [entry, entry | {"name": "bob"}]}): "the same token_hash",
    }.items():
        FILE.write_text(damaged)
        with pytest.raises(TokenFileError, match=expected) as raised:
            TokenFile(FILE).read()
        assert "hunter2" not in str(raised.value)


def test_writers_at_once_lose_no_token_and_a_reader_sees_whole_files():
    FILE.touch()
    with ThreadPoolExecutor(4) as pool:
        adding = [pool.submit(add_token, f"agent-{number}") for number in range(12)]
        counts = [len(TokenFile(FILE).read().all) for _ in range(200)]
    assert counts == sorted(counts)
    assert all(TokenFile(FILE).read().for_token(each.result()) for each in adding)


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://app:hunter2@db:5432/runs",
        "postgresql://app:hun@ter2@db/runs",
        "postgresql://app:hun/ter2?x@db/runs",
        "postgresql://db/runs?password=hunter2&schema=a",
        "postgresql://db/runs?password=hun@ter2",
        "postgresql://db/runs&password=hunter2",
        "postgresql://app:hunter2/runs",
        "neo4j+s://neo4j:hunter2@[::1]:7687/acme",
    ],
)
def test_no_part_of_a_password_is_shown(url):
    assert "hun" not in shown(url) and "ter2" not in shown(url)


def test_a_path_that_was_typed_into_the_file_or_a_variable_starts_beside_the_file(monkeypatch):
    monkeypatch.setenv("ANN_URL", "ann.db")
    for entry in ("ann.db", "sqlite:///ann.db", "env:ANN_URL"):
        assert url_to_open(entry, Path("/srv/memory")) == "sqlite:////srv/memory/ann.db"
