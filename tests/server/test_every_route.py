"""Walks every route in the OpenAPI document: with no token, with each role, and with another tenant's ids."""

from typing import NamedTuple

from reasoning_memory import ReasoningStep, ReasoningTrace, ToolCall, connect
from reasoning_memory._store.connect import open_store
from tests.server.tenancy import ROLES, add_token, bearer, served_tenants
from tests.support.examples import AngleEmbedder

#: It stands in all that the owner's store holds, and in no request.
PRIVATE = "zanzibar"


class Held(NamedTuple):
    traces: dict
    lessons: dict


async def held_by(store):
    return Held(
        {trace.id: trace async for trace in store.iter_traces()},
        {lesson.id: lesson for lesson in await store.list_lessons(retired=None)},
    )


async def refill(store):
    """Leaves one run and one lesson in the store, and gives a value that names them for each field of a request."""
    held = await held_by(store)
    await store.delete_traces(held.traces)
    for id in held.lessons:
        await store.delete_lesson(id)
    calls = [
        ToolCall(tool_name="book", status="error", error=f"No train to {PRIVATE}"),
        ToolCall(tool_name=PRIVATE, status="pending"),
    ]
    step = ReasoningStep(thought=f"Book {PRIVATE}", tool_calls=calls)
    run = ReasoningTrace(session_id="s", task=f"Book {PRIVATE}", success=True, steps=[step])
    await store.put_traces([run])
    lesson = await store.teach(f"Book {PRIVATE} early.", pinned=True)
    id = str(run.id)
    in_its_place = {"id": id, "session_id": "s", "task": "Another task", "success": True}
    return {
        **dict.fromkeys(("trace_id", "prefix", "source"), id),
        "trace_ids": [id],
        "ids": [id],
        "run_ids": [id],
        **dict.fromkeys(("lesson_id", "replaces", "twins_of"), str(lesson.id)),
        **dict.fromkeys(("task", "query", "text", "lesson"), "Book"),
        **dict.fromkeys(("before", "after"), in_its_place),
        "step_id": str(step.id),
        "call_id": str(calls[1].id),
        "session_id": "s",
        "message_id": "6f1c0e0e-7a57-4b53-8a58-0d2d4c1f7f10",
        "tool_name": "book",
        "arguments": {},
        "metadata": {"key": "value"},
        "success": False,
        "messages": [{"role": "user", "content": "Book"}],
        "traces": [in_its_place],
        "views": [{"trace": in_its_place, "source": "EXPORT"}],
        "lessons": [{"id": str(lesson.id), "text": "Another lesson."}],
    }


def body_for(operation, document, values):
    """The fields that it requires, and those that name a record. A new one must be given a value in `refill`."""
    reference = operation["requestBody"]["content"]["application/json"]["schema"]["$ref"]
    schema = document["components"]["schemas"][reference.rpartition("/")[2]]
    optional = {"replaces", "source", "twins_of"} & schema.get("properties", {}).keys()
    return {field: values[field] for field in (*schema.get("required", []), *optional)}


async def test_each_role_does_what_it_may_and_another_tenant_nothing():
    own = {role: add_token(role, role, "own.db") for role in ROLES}
    others = {role: add_token(f"other-{role}", role, "other.db") for role in ROLES}
    async with (
        connect("own.db", embedder=AngleEmbedder()) as store,
        served_tenants(lambda url: open_store(url, AngleEmbedder())) as http,
    ):
        assert (await http.get("/api/v1/openapi.json")).status_code == 401
        document = (await http.get("/api/v1/openapi.json", headers=bearer(own["read"]))).json()
        routes = {path: methods["post"] for path, methods in document["paths"].items()}
        assert all(methods.keys() == {"post"} for methods in document["paths"].values())
        needs = {path.removeprefix("/api/v1/"): operation["x-role"] for path, operation in routes.items()}
        assert {needs[name] for name in ("find", "recall")} == {"read"}
        assert {needs[name] for name in ("record_run", "start_trace", "grade", "teach")} == {"write"}
        assert {role for name, role in needs.items() if "delete" in name} == {"admin"}

        showed_private_text, values, before = set(), await refill(store), await held_by(store)
        for path, operation in routes.items():
            body = body_for(operation, document, values)
            allowed = ROLES[ROLES.index(operation["x-role"]) :]

            for headers in ({}, bearer("no-such-token")):
                answer = await http.post(path, json=body, headers=headers)
                assert (answer.status_code, answer.json()["error"]["type"]) == (401, "AuthenticationError"), path
            for role, token in others.items():
                answer = await http.post(path, json=body, headers=bearer(token))
                assert answer.status_code in ((200, 404) if role in allowed else (403,)), (path, role, answer.text)
                assert PRIVATE not in answer.text, (path, role)
            assert await held_by(store) == before, path

            for role, token in own.items():
                body = body_for(operation, document, values)
                answer, after = await http.post(path, json=body, headers=bearer(token)), await held_by(store)
                # To replace a record is to delete it.
                may_refuse = role == "write" and body.keys() & {"traces", "lessons"}
                expected = (403,) if role not in allowed else (200, 403) if may_refuse else (200,)
                assert answer.status_code in expected, (path, role, answer.text)
                if role == "read" or answer.status_code == 403:
                    assert after == before, (path, role)
                if role != "admin":
                    assert all(id in after.traces and PRIVATE in after.traces[id].task for id in before.traces), path
                    assert before.lessons.keys() <= after.lessons.keys(), path
                if PRIVATE in answer.text:
                    showed_private_text.add(path)
                if after != before:
                    values, before = await refill(store), await held_by(store)
    # So the other tenant did ask for something that there was to see.
    assert {"/api/v1/get_trace", "/api/v1/find", "/api/v1/recall"} <= showed_private_text
