import base64
import html
import json
import random
import re
import string
from pathlib import Path
from urllib.parse import quote, quote_plus
from uuid import uuid4

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reasoning_memory import (
    EntityRef,
    InvalidInputError,
    ReasoningStep,
    ReasoningTrace,
    StreamingTraceRecorder,
    ToolCall,
    TraceOutcome,
    connect,
    migrate,
)
from reasoning_memory._redaction.redactor import REDACTED, Redactor
from tests.conftest import LONG
from tests.support.examples import AngleEmbedder, fill
from tests.support.neo4j_server import cypher
from tests.support.postgres_server import sql

redacted = Redactor("secrets").value

KEY = "sk-proj-" + "Zq8" * 8

# The ways in which a secret shows as one. Each {} stands for its random part.
SECRETS = [
    "sk-proj-{}",
    "ghp_{}",
    "AIza{}",
    "eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.{}",
    "-----BEGIN RSA PRIVATE KEY-----\n{}\n-----END RSA PRIVATE KEY-----",
    "postgres://app:{}@db/main",
    "Authorization: Basic {}",
    "Bearer 7{}",
    "DB_PASSWORD={}",
    "mysql --password {} main",
    "<apiKey>{}</apiKey>",
    '{"password": "two \\"words {}"}',
    '{"X-Api-Key": ["first", "{}"]}',
    '[["Accept", "*/*"], ["X-Api-Key", "{}"]]',
    "[(b'x-api-key', b'{}')]",
    '["mysql", "--password", "{}", "main"]',
    '{"name": "DB_PASSWORD", "value": "{}"}',
    '{"Name": "/prod/db/password", "Type": "SecureString", "Value": "{}"}',
    '{"value": "{}", "name": "DB_PASSWORD"}',
    '{"key": "api_key", "value": {"stringValue": "{}"}}',
    "- name: DB_PASSWORD\n  value: {}",
    '<add key="ClientSecret" value="{}"/>',
]
ENCODINGS = {
    "JSON": lambda text: json.dumps(f"é\n{text}\n"),
    "JSON for a page": lambda text: json.dumps(f"<b>{text} </b>").replace(">", "\\u003e").replace("/", "\\/"),
    "repr": lambda text: repr(f"one\t{text}"),
    "bytes": lambda text: repr(f"中{text}".encode()),
    "percent": lambda text: quote(f"see {text}", safe=""),
    "form": lambda text: quote_plus(f"see: {text}"),
    "HTML": lambda text: html.escape(f'"{text} "'),
    "HTML by number": lambda text: "".join(letter if letter.isalnum() else f"&#{ord(letter)};" for letter in text),
    "colour": lambda text: f"found\x1b[1;31m{text}\x1b[0m",
    "highlight": lambda text: f"\x1b[01;31m\x1b[K{text[:2]}\x1b[m\x1b[K{text[2:]}",
}


def random_part(rng):
    return "".join(rng.choices(string.ascii_letters + string.digits, k=32))


@pytest.mark.parametrize(
    "template",
    [
        "key sk-proj-{}",
        "nvapi-{}",
        "ghp_{}",
        "curl -H 'Authorization: Bearer {}'",
        "Authorization: Basic {}",
        "bolt://neo4j:{}@host",
        "DB_PASSWORD={}",
        "SLACK_TOKEN={}",
        '{{"password": "a\\"{}"}}',
        "?api_key={}&x=1",
        '{{"client_secret": "two words {}"}}',
        "eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.{}",
        "-----BEGIN RSA PRIVATE KEY-----\n{}\n-----END RSA PRIVATE KEY-----",
    ],
)
def test_common_secrets_are_masked(template):
    secret = "Zq8" * 8
    masked = Redactor("secrets").value([template.format(secret), {"X-Api-Key": [secret]}])
    assert secret not in str(masked) and "[REDACTED]" in masked[0]


def test_ordinary_text_is_not_masked():
    plain = [
        "the bearer of responsibilities",
        "reset my password please",
        "task-management-for-everyone",
        {"prompt_tokens": 5},
    ]
    assert Redactor("secrets").value(plain) == plain


@pytest.mark.parametrize("redact", [lambda text: None, lambda text: {}[text]])
def test_a_broken_redactor_refuses_the_write_without_quoting_it(redact):
    with pytest.raises(InvalidInputError, match="redact function") as refusal:
        Redactor(redact).value("hunter2")
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize("inner", ENCODINGS)
def test_every_secret_is_masked_under_every_two_encodings(inner):
    part = random_part(random.Random(inner))
    for secret in SECRETS:
        once = ENCODINGS[inner](secret.replace("{}", part))
        for text in [once, *(encode(once) for encode in ENCODINGS.values())]:
            masked = redacted(text)
            assert part[:8] not in masked and part[-8:] not in masked, text
            assert redacted(masked) == masked


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        (f"a\\n{KEY}\\nb", "a\\n[REDACTED]\\nb"),
        (f"a%20{KEY}%20b", "a%20[REDACTED]%20b"),
        (f"a\x1b[31m{KEY}\x1b[0m b", "a\x1b[31m[REDACTED]\x1b[0m b"),
        (f"鍵は{KEY}です", "鍵は[REDACTED]です"),
        (f"C:\\nvapi-{'Zq8' * 8}", "C:\\[REDACTED]"),
        (f"{'a-long-name-' * 12}{KEY}", f"{'a-long-name-' * 12}[REDACTED]"),
        (KEY.encode("utf-16-le").decode(), "[REDACTED]\x00"),
        (f"data: {base64.b64encode(KEY.encode()).decode()} kind: x", "data: [REDACTED] kind: x"),
        ("TOKEN=abcdef\x00HOME=/root", "TOKEN=[REDACTED]\x00HOME=/root"),
        ('{"password": "cut sho', '{"password": "[REDACTED]'),
        (json.dumps('{"token": "abc", "user": "bob"}'), json.dumps('{"token": "[REDACTED]", "user": "bob"}')),
        (
            html.escape(html.escape(json.dumps(json.dumps({"token": 'a"bc'})))),
            html.escape(html.escape(json.dumps(json.dumps({"token": REDACTED})))),
        ),
        ("admin_token=123456 first_token=abc123", "admin_token=[REDACTED] first_token=[REDACTED]"),
    ],
)
def test_only_the_secret_is_replaced(text, masked):
    assert redacted(text) == masked


@pytest.mark.parametrize(
    ("value", "masked"),
    [
        ([["Accept", "*/*"], ["X-Api-Key", "abc"]], [["Accept", "*/*"], ["X-Api-Key", REDACTED]]),
        (["mysql", "--password", "abc", "main"], ["mysql", "--password", REDACTED, "main"]),
        ({"name": "DB_PASSWORD", "value": "abc"}, {"name": "DB_PASSWORD", "value": REDACTED}),
        ({"ParameterValue": 1234, "ParameterKey": "Token"}, {"ParameterValue": REDACTED, "ParameterKey": "Token"}),
        ({"token": 123456, "first_token": "abc"}, {"token": REDACTED, "first_token": REDACTED}),
        ({KEY: 1, KEY + "x": 2, KEY + "y": 3}, {REDACTED: 1, f"{REDACTED} (2)": 2, f"{REDACTED} (3)": 3}),
    ],
)
def test_a_value_is_masked_by_the_name_beside_it(value, masked):
    assert redacted(value) == masked


@pytest.mark.parametrize(
    "value",
    [
        {"time_to_first_token": 0.42, "timeToFirstToken": "1200ms", "max_tokens": 4096, "max_token": 4096},
        {"usage": {"prompt_tokens": 1234, "cost_per_token": {"input": 1e-06}}, "time_per_output_token": [0.01, 0.02]},
        [{"name": "time_to_first_token", "value": 1200}, ["time_to_first_token", 0.4215]],
        [{"name": "HOME", "value": "/root"}, {"name": "DB_PASSWORD"}, {"name": "USER", "value": "root"}],
        {"password": None, "has_token": True, "label": "Password:", "fields": ["password", "user", "email"]},
        {"url": "http://localhost:80", "email": "bob@example.com"},
        "time_to_first_token=0.4215 time_to_first_token: 1200ms",
        "Here is the secret: always measure twice. The authorization token expired. Use the --token flag.",
        'name = input("Password: ") + other("text")',
        "Call hf_hub_download_with_retry, or see sk-learn-compatible-estimators.",
        "- name: DB_PASSWORD\n  valueFrom: vault\n- name: USER\n  value: postgres",
        "100% of C:\\new\\table &amp; more",
    ],
)
def test_measurements_and_other_plain_things_are_kept(value):
    for spelled in (value, json.dumps(value), json.dumps(value, separators=(",", ":")), repr(value)):
        assert redacted(spelled) == spelled


@pytest.mark.parametrize(
    ("encode", "prefix"),
    [(base64.b64encode, "/AIza"), (base64.urlsafe_b64encode, "-sk-"), (base64.urlsafe_b64encode, "_hf_")],
)
def test_a_signature_that_holds_a_keys_prefix_by_chance_is_kept(encode, prefix):
    blob = encode(random.Random(0).randbytes(600)).decode()
    signed = json.dumps({"signature": blob[:400] + prefix + blob[400:]})
    assert redacted(f"{signed} {KEY}") == f"{signed} {REDACTED}"


PIECES = [KEY, REDACTED, "password", "token", "name", "value", "Bearer ", "://", "--", "abcd", "12", "%22", "%3D"]
PIECES += ["&quot;", "\x1b[0m", "\\n", *"\"'\\:=,@ \n\x00[](){}<>"]
texts = st.lists(st.sampled_from(PIECES), max_size=25).map("".join)


@given(st.recursive(texts, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3)))
def test_redacting_twice_changes_nothing_more(value):
    once = redacted(value)
    assert redacted(once) == once


async def test_names_that_rows_are_found_by_stay_whole_with_one_warning(caplog):
    async with connect(":memory:", embedder=None, redact="secrets") as store:
        for user in (KEY, KEY + "x"):
            await store.start_trace("s", "task", user_identifier=user)
        assert [trace.user_identifier for trace in await store.list_traces(user_identifier=KEY)] == [KEY]
    assert caplog.text.count("user_identifier looks like a secret") == 1 and KEY not in caplog.text


async def test_a_function_redacts_error_kinds_and_message_ids_but_no_uuid():
    message = uuid4()
    async with connect(":memory:", embedder=None, redact=lambda text: "") as store:
        trace = await store.start_trace("s", "task", triggered_by_message_id=message)
        ended = await store.complete_trace(trace.id, outcome=TraceOutcome(success=False, error_kind="private"))
        call = await store.record_tool_call((await store.add_step(trace.id)).id, "tool", {}, message_id="private")
    assert (ended.triggered_by_message_id, ended.error_kind, call.message_id) == (message, REDACTED, REDACTED)


class Leaks:
    """Makes a new secret, under random encodings, for each field that asks."""

    def __init__(self, seed):
        self._rng = random.Random(seed)
        self.made = {}

    def text(self):
        part = random_part(self._rng)
        text = self._rng.choice(SECRETS).replace("{}", part)
        for encode in self._rng.choices(list(ENCODINGS.values()), k=self._rng.randint(0, 2)):
            text = encode(text)
        self.made[part] = text
        return text if len(text) <= 1000 else self.text()  # The limit on an error kind or an id.

    def value(self):
        part = random_part(self._rng)
        shapes = [[("X-Api-Key", part)], {"name": "DB_PASSWORD", "value": part}, {"secret": [part]}]
        self.made[part] = self._rng.choice(shapes)
        return {self.text(): [self.text().encode(), ValueError(self.text())], "nested": self.made[part]}

    def entities(self):
        return [EntityRef(id=self.text()), EntityRef(name=self.text(), type=self.text())]

    def step(self):
        return {"thought": self.text(), "action": self.text(), "observation": self.text(), "metadata": self.value()}

    def call(self):
        ending = {"result": self.value(), "error": self.text(), "touched_entities": self.entities()}
        return {"arguments": self.value(), "message_id": self.text(), "metadata": self.value(), **ending}

    def start(self):
        return {"task": self.text(), "metadata": self.value(), "triggered_by_message_id": self.text()}

    def ending(self):
        return {"error_kind": self.text(), "metrics": self.value(), "related_entities": self.entities()}

    def trace(self):
        step = ReasoningStep(**self.step(), tool_calls=[ToolCall(tool_name="tool", **self.call())])
        return ReasoningTrace(session_id="s", steps=[step], outcome=self.text(), **self.start(), **self.ending())

    def found_in(self, data):
        words = b" ".join(set(re.findall(rb"[A-Za-z0-9]{10,}", data))).decode()
        return [made for part, made in self.made.items() if part[:10] in words or part[-10:] in words]


async def write_by_every_method(store, leaks, source):
    trace = await store.start_trace("s", **leaks.start())
    step = await store.add_step(trace.id, **leaks.step())
    await store.record_tool_call(step.id, "tool", **leaks.call(), auto_observation=True)
    pending = await store.record_tool_call(step.id, "tool", **leaks.call(), status="pending")
    await store.complete_tool_call(pending.id, result=leaks.value(), error=leaks.text())
    await store.update_step(step.id, **leaks.step())
    await store.link_trace_to_message(trace.id, leaks.text())
    await store.complete_trace(trace.id, outcome=TraceOutcome(success=False, summary=leaks.text(), **leaks.ending()))
    await store.put_traces([leaks.trace()])
    with pytest.raises(RuntimeError):
        async with StreamingTraceRecorder(store, "s", leaks.text()) as recorder:
            await recorder.start_step(thought=leaks.text())
            await recorder.record_tool_call("tool", leaks.value(), result=leaks.value())
            raise RuntimeError(leaks.text())
    await fill(source, [leaks.trace()])
    assert (await migrate(source, store, verify=True)).mismatched == []
    if "search" in store.capabilities:
        await store.get_similar_traces(leaks.text())
        await store.search_steps(leaks.text())


@pytest.mark.parametrize("backend", ["sqlite", "postgres", "bolt", "ledger"])
async def test_no_secret_reaches_a_byte_of_any_store_or_service(request, backend, tmp_path, tmp_path_factory):
    url, embedder = request.getfixturevalue(f"{backend}_url"), AngleEmbedder()
    leaks = Leaks(random.random() if LONG else backend)

    def all_bytes():
        seen = [embedder.texts]
        if backend == "bolt":
            seen += [cypher(url, f"MATCH {pattern} RETURN properties(x)") for pattern in ("(x)", "()-[x]->()")]
        if backend == "postgres":
            tables = sql(url, "SELECT tablename FROM pg_tables WHERE schemaname = current_schema()")
            seen += [sql(url, f"SELECT * FROM {table}") for (table,) in tables]
        if backend == "ledger":
            seen += request.getfixturevalue("nams").requests
        return repr(seen).encode() + b"".join(map(Path.read_bytes, tmp_path.glob("*.db*")))

    async with connect(url, embedder=embedder, redact="secrets") as store:
        for _ in range(15 if LONG else 2):
            await write_by_every_method(store, leaks, tmp_path_factory.mktemp("source") / "source.db")
        # One secret goes where nothing is redacted, to show that a leak would be seen.
        control = Leaks("control")
        await store.add_step((await store.start_trace(control.text(), "task")).id)
        while_open = all_bytes()
    for data in (while_open, all_bytes()):
        assert control.found_in(data) and leaks.found_in(data) == []
