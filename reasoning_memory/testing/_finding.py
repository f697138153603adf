"""The contract for `find`."""

from typing import Any

import pytest

from .._model.errors import InvalidInputError
from .._model.records import Capability, Hit, ReasoningStep, ReasoningTrace, ToolCall, ToolCallStatus
from .._store.store import Store
from ._support import START, AngleEmbedder, Clients, Fixtures, cannot_use_own_embedder, embeds, made, refuses


def _tasks(hits: list[Hit]) -> list[str]:
    return [hit.trace.task for hit in hits]


def _with_result(session: str, task: str, result: Any, minute: int = 0) -> ReasoningTrace:
    return made(session, task, minute, steps=[ReasoningStep(tool_calls=[ToolCall(tool_name="read", result=result)])])


async def _assert_words_find(store: Store, query: str, tasks: list[str]) -> None:
    """A server with an embedder cannot be asked by words alone. What it finds only by meaning must come last."""
    found = _tasks(await store.find(query))
    assert (found[: len(tasks)] if embeds(store) else found) == tasks, query


async def _finds_word(store: Store, query: str) -> bool:
    """Whether a run is found by the query's last word, and not merely by a server's embedder."""
    return any(not embeds(store) or query.split()[-1] in hit.excerpt for hit in await store.find(query))


class FindingContract(Fixtures):
    async def test_find_covers_the_whole_run(self, clients: Clients, session: str) -> None:
        client = await clients.open(None)
        if await refuses(client, Capability.LIST, "find", "text"):
            return
        call = ToolCall(
            tool_name="lookup",
            arguments={"city": "apricot"},
            result=[{"found": "blueberry"}],
            status=ToolCallStatus.ERROR,
            error="cherry",
        )
        steps = [
            ReasoningStep(thought="damson", action="elderberry", observation="fig", tool_calls=[call]),
            ReasoningStep(metadata={"user_message": "grape", "content": "honeydew"}),
        ]
        metadata = {"system_prompt": "quince", "closing_messages": [{"role": "user", "content": "jackfruit"}]}
        trace = made(session, "kiwi", steps=steps, outcome="lemon", lesson="mango", metadata=metadata)
        await client.put_traces([trace, made(session, "another run")])
        places: dict[int | None, str] = {
            1: "lookup apricot blueberry cherry damson elderberry fig",
            2: "grape honeydew",
        }
        for step_number, words in {**places, None: "jackfruit kiwi lemon mango"}.items():
            for word in words.split():
                hit, *others = await client.find(f"{word.title()} please")
                assert embeds(client) or not others, word
                assert (hit.trace.id, hit.step_number, hit.trace.steps) == (trace.id, step_number, []), word
                assert word in hit.excerpt and 0 < hit.score < 1
        assert not await _finds_word(client, "quince")

    async def test_an_identifier_finds_just_the_runs_that_hold_it(self, client: Store, session: str) -> None:
        if await refuses(client, Capability.LIST, "find", "text"):
            return
        holders: dict[str, list[Any]] = {
            "K1NW8N": [
                "Booking k1nw8n.",
                '{"log": "first line\\nK1NW8N"}',
                "订单K1NW8N已取消",
                "\x1b[31mK1NW8N\x1b[0m",
                "not XK1NW8N or K1NW8N9, but K1NW8N",
            ],
            "sup-48207": [{"ticket": "SUP-48207"}, repr({"out": "done\nsup-48207"}), "GET /?q=see%20sup-48207"],
            "C:\\new": ["in C:\\new\\table"],
            "get_user_details": ["call get_user_details(7)"],
            "app/main.py": ["see /srv/app/main.py:12"],
            "ZFAXYB": ["code ZFAXYB", "cancel zfaxyb"],
            "ann@example.org": ["mail Ann@Example.org."],
        }
        decoys = ["K1NW8N9", "XK1NW8N", "sup 48207", "sup-482070", "48207-sup", "get the user details", "main.py app/"]
        decoys += ["get_user and user_details", "ann@example.organic", "ZFAXYBZ"]
        texts = [(name, text) for name, held in holders.items() for text in held] + [("decoy", text) for text in decoys]
        await client.put_traces([_with_result(session, f"run {n}", text, n) for n, (_, text) in enumerate(texts)])
        for identifier in holders:
            expected = [f"run {n}" for n, (name, _) in enumerate(texts) if name == identifier][::-1]
            for query in (identifier, identifier.lower(), identifier.upper(), f' "{identifier}"? ', f"#{identifier}'s"):
                hits = await client.find(query)
                assert _tasks(hits) == expected, query
                assert all(
                    hit.score == hit.step_number == 1 and identifier.lower() in hit.excerpt.lower() for hit in hits
                )
        assert await client.find("K1NW8M") == []
        assert _tasks(await client.find("K1NW8N", limit=2)) == ["run 4", "run 3"]

    async def test_accents_and_spaces_do_not_matter(self, clients: Clients, session: str) -> None:
        client = await clients.open(None)
        if await refuses(client, Capability.LIST, "find", "text"):
            return
        texts = [
            "Un café à Zürich",
            "Tromsø Straße",
            "我想预订去北京的航班",
            "東京でホテルを予約する",
            "Билет в Москву",
            "航海的班级",
        ]
        await client.put_traces([made(session, text) for text in texts])
        queries = ["CAFE zurich", "strasse tromso", "航班", "ホテル", "москву"]
        for query, text in zip(queries, texts, strict=False):
            await _assert_words_find(client, query, [text])
            assert (await client.find(query))[0].excerpt == text, query
        await _assert_words_find(client, "cafe\u0301", texts[:1])
        assert _tasks(await client.find("北京航班"))[0] == texts[2]
        escaped = 'log {"to": "\\u5927\\u962a"}'
        await client.put_traces([made(session, text) for text in ("मेरा दिल", "दो लो दाल", "ｶﾞｽ代", escaped)])
        for query, expected in (("दिल", "मेरा दिल"), ("ガス", "ｶﾞｽ代"), ("大阪", escaped)):
            await _assert_words_find(client, query, [expected])

    async def test_no_query_has_syntax(self, client: Store, clients: Clients, session: str) -> None:
        if await refuses(client, Capability.LIST, "find", "text"):
            return
        await client.put_traces([made(session, "cats or dogs"), made(session, "catsup", 1), made(session, "dogs", 2)])
        odd = ["", " ", '"', "*", "-", "AND", "NOT NEAR(", "a:b^2~", "\\", "{tokens}:", "\x00", "\ud800", "%", "🎉"]
        for query in [*odd, " ".join(f"word{number}" for number in range(5000)), "_".join("ab" * 3000)]:
            assert isinstance(await client.find(query), list)
        by_words = await clients.open(None)
        await _assert_words_find(by_words, "cats*", ["cats or dogs"])
        for query in ("cats AND dogs", "cats -dogs", '"cats dogs', "cats NOT dogs"):
            await _assert_words_find(by_words, query, ["cats or dogs", "dogs"])
        bad: list[dict[str, Any]] = [{"limit": -1}, {"status": "done"}, {"colour": "red"}, {"metadata": "a=b"}]
        for options in bad:
            with pytest.raises(InvalidInputError, match=next(iter(options))):
                await client.find("cats", **options)

    async def test_find_joins_words_with_meaning(self, client: Store, angles: AngleEmbedder, session: str) -> None:
        if await refuses(client, Capability.LIST, "find", "text") or await cannot_use_own_embedder(client):
            return
        later_turn = [ReasoningStep(), ReasoningStep(metadata={"user_message": "@14"})]
        await client.put_traces(
            [
                made(session, "@11 refund ticket"),
                made(session, "@12"),
                made(session, "step", steps=[ReasoningStep(thought="@13")]),
                made(session, "turn", steps=later_turn),
                made(session, "lesson", lesson="@15"),
                made(session, "outcome", outcome="@16"),
                made(session, "@170 ticket"),
                made(session, "@100"),
                made(session, "private", steps=[], lesson="@10 private", generate_embedding=False),
                made(session, "open", steps=[ReasoningStep(generate_embedding=False)], outcome="@10 private"),
            ]
        )
        await client.summarize()
        await client.get_similar_traces("@9")
        assert "@16" not in angles.texts  # Only `find` needs that vector, so no other search pays for it.
        hits = await client.find("@9 refund ticket")
        assert _tasks(hits) == ["@11 refund ticket", "@12", "step", "turn", "lesson", "outcome", "@170 ticket"]
        assert [(hit.step_number, hit.excerpt) for hit in hits[2:4]] == [(1, "@13"), (2, "@14")]
        assert hits[0].score > 0.5 > hits[1].score > 0.3 > hits[-1].score > 0
        assert "private" not in " ".join(angles.texts)
        await client.reindex()
        assert await client.find("@9 refund ticket") == hits

    async def test_filters_come_before_finds_limit(self, client: Store, session: str) -> None:
        if await refuses(client, Capability.LIST, "find", "text"):
            return
        crowd = [made("crowd", "@0 refund ticket AB12", 1, ["a"], user_identifier="a") for _ in range(120)]
        failing = ReasoningStep(tool_calls=[ToolCall(tool_name="b", status=ToolCallStatus.TIMEOUT)])
        rare: dict[str, Any] = {"steps": [failing], "success": None, "metadata": {"v": 2}, "user_identifier": "b"}
        await client.put_traces([*crowd, made(session, task := "@40 the last of many words is ticket AB12", **rare)])
        filters: list[dict[str, Any]] = [{"session_id": session}, {"user_identifier": "b"}, {"until": START}]
        filters += [{"status": "running"}, {"tool": "b"}, {"failed_tool": "b"}, {"metadata": {"v": 2}}]
        by_meaning = [] if await cannot_use_own_embedder(client) else ["@0 reimburse"]
        for query in ("refund ticket", "ab12", *by_meaning):
            for options in filters:
                assert _tasks(await client.find(query, limit=1, **options)) == [task], (query, options)
            assert await client.find(query, status="failed") == []
            assert len(await client.find(query, limit=70)) == 70

    async def test_a_word_is_found_once_its_write_returns(self, clients: Clients, session: str) -> None:
        writer, reader = await clients.open(None, lambda text: text.replace("hunter2", "***")), await clients.open(None)
        if await refuses(reader, Capability.LIST, "find", "text"):
            return

        async def found() -> list[str]:
            words = ["task1", "thought2", "changed3", "argument4", "result5", "outcome6", "lesson7", "hunter2"]
            return [word[-1] for word in words if await reader.find(word)]

        trace = await writer.start_trace(session, "task1 hunter2")
        assert await found() == ["1"]
        step = await writer.add_step(trace.id, thought="thought2")
        assert await found() == ["1", "2"]
        if Capability.UPDATE in writer.capabilities:
            await writer.update_step(step.id, thought="changed3")
            assert await found() == ["1", "3"]
            call = await writer.record_tool_call(step.id, "tool", {"a": "argument4"}, status="pending")
            assert await found() == ["1", "3", "4"]
            await writer.complete_tool_call(call.id, result="result5")
            assert await found() == ["1", "3", "4", "5"]
        await writer.complete_trace(trace.id, outcome="outcome6")
        assert (await found())[-1] == "6"
        await writer.grade(trace.id, False, lesson="lesson7 hunter2")
        assert (await found())[-1] == "7"
        await writer.grade(trace.id, False, lesson="")
        assert not await _finds_word(reader, "the lesson7")
        if Capability.DELETE in writer.capabilities:
            await writer.put_traces([made(session, "thought2", id=trace.id)])
            assert await found() == ["2"] and not await _finds_word(reader, "the task1")
            await writer.delete_trace(trace.id)
            assert await found() == [] and await reader.find("the thought2") == []
