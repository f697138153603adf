from contextlib import suppress
from itertools import pairwise
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reasoning_agent import ProviderError
from reasoning_agent.testing import Reply
from tests.support.strategies import damaged

from .streams import chunk, piece, read, sse, summary

STOP = chunk("stop")
CAPTURED = {path.stem[0]: path.read_bytes() for path in Path(__file__).with_name("llama_cpp_streams").glob("*.sse")}

CONTENTS = {
    "<think>a</think>b": ("a", "b"),
    "\n<think>x < y</think>\n\n1 <": ("x < y", "1 <"),
    "<thought>é🎉</thought>ok": ("é🎉", "ok"),
    "opened in the prompt\n</think>\n\nb": ("opened in the prompt\n", "b"),
    "<think></think>\n</think>\nb": ("", "b"),
    "<think>cut off</thi": ("cut off</thi", ""),
    "Write `<think>` and `</think>`.": ("", "Write `<think>` and `</think>`."),
    "The </think> tag ends it.": ("", "The </think> tag ends it."),
    "<think>a</think>Use <think>x</think>.": ("a", "Use <think>x</think>."),
    "<think>a</think>draft</think>b": ("adraft", "b"),
    " <thin ice": ("", " <thin ice"),
}


def detail(**fields):
    return {"type": "reasoning.text", "index": 0, **fields}


FORMS = {
    "reasoning": ([chunk(reasoning="r", content=""), chunk(content="c")], ("r", "c", [])),
    "reasoning_content": ([chunk(reasoning_content="r", content=None)], ("r", "", [])),
    "both fields": ([chunk(reasoning="r", reasoning_content="r")], ("r", "", [])),
    "field and tags": ([chunk(reasoning_content="r", content="<think>r"), chunk(content="</think>c")], ("r", "c", [])),
    "details and field": ([chunk(reasoning="r", reasoning_details=[detail(text="r")])], ("r", "", [])),
    "details alone": ([chunk(reasoning_details=[detail(text="r")])], ("r", "", [])),
    "no choices": ([{"choices": []}, chunk(content="c")], ("", "c", [])),
    "name in each piece": (
        [piece(text, "f", index=0, id="x") for text in ('{"a"', ":", "1}")],
        ("", "", [("f", {"a": 1})]),
    ),
    "name in pieces": ([piece(None, "get_", index=0), piece("{}", "time", index=0)], ("", "", [("get_time", {})])),
    "no arguments": ([piece("", "f", index=0, id="x")], ("", "", [("f", {})])),
    "interleaved": (
        [
            piece('{"a":', "f", index=0, id="x"),
            piece('{"a":', "g", index=1, id="y"),
            piece("1}", index=0),
            piece("2}", index=1),
        ],
        ("", "", [("f", {"a": 1}), ("g", {"a": 2})]),
    ),
    "index always 0": ([piece("{}", "f", index=0, id=id) for id in "xy"], ("", "", [("f", {})] * 2)),
    "no index or id": ([piece("{}", name, id="") for name in "fg"], ("", "", [("f", {}), ("g", {})])),
    "same tool, no index or id": (
        [piece(text, "f") for text in ("{}", '{"a":1}', '{"a":1}')],
        ("", "", [("f", {}), *[("f", {"a": 1})] * 2]),
    ),
    "one id for two": ([piece("{}", "f", index=index, id="x") for index in (0, 1)], ("", "", [("f", {})] * 2)),
    "two objects in one": (
        [piece(f'{{"a":{n}}}', "f", index=0, id="x") for n in (1, 2)],
        ("", "", [("f", {"a": 1}), ("f", {"a": 2})]),
    ),
    "object arguments": ([piece({"a": 1}, "f")], ("", "", [("f", {"a": 1})])),
    "broken arguments": ([piece('{"a": "x', "f")], ("", "", [("f", None)])),
    "markup beside the call": ([chunk(content="<tool_call>f</tool_call>"), piece("{}", "f")], ("", "", [("f", {})])),
}


def cut(sequence, data):
    points = sorted(data.draw(st.lists(st.integers(0, len(sequence)), max_size=12)))
    return [sequence[start:end] for start, end in pairwise([0, *points, len(sequence)]) if start < end]


@pytest.mark.parametrize(("chunks", "expected"), FORMS.values(), ids=FORMS)
def test_each_form_of_stream(chunks, expected):
    turn = read(b": keep-alive\n\n", sse(*chunks, STOP))
    assert summary(turn) == expected and turn.cut_off is None
    assert len({call.id for call in turn.calls if call.id}) == len(turn.calls)


@pytest.mark.parametrize("content", CONTENTS)
def test_inline_tags_split_at_every_offset(content):
    for offset in range(len(content) + 1):
        turn = read(sse(chunk(content=content[:offset]), chunk(content=content[offset:]), STOP))
        assert (turn.reasoning, turn.content) == CONTENTS[content]
        assert ("".join(turn.reasoning_chunks), "".join(turn.content_chunks)) == CONTENTS[content]


@given(st.sampled_from(list(CONTENTS)), st.data())
def test_cutting_the_text_and_the_bytes_anywhere_gives_the_same_turn(content, data):
    chunks = [chunk(content=text) for text in cut(content, data)]
    chunks += [piece(text, "f", index=0, id="x") for text in cut('{"a": "}{ é"}', data)]
    assert summary(read(*cut(sse(*chunks, STOP), data))) == (*CONTENTS[content], [("f", {"a": "}{ é"})])


@given(st.sampled_from([*CAPTURED.values(), *(sse(*chunks, STOP) for chunks, _ in FORMS.values())]), st.data())
def test_cutting_any_stream_gives_the_same_turn(stream, data):
    assert summary(read(*cut(stream, data))) == summary(read(stream))


def test_streams_captured_from_llama_cpp():
    calling, answering, truncated = (read(CAPTURED[number]) for number in "123")
    assert summary(calling) == ("I need the calculator for 17 * 23.", "", [("calculator", {"expression": "17 * 23"})])
    assert "391" in answering.content and answering.cut_off is None
    assert truncated.cut_off and truncated.usage == {
        "prompt_tokens": 351,
        "completion_tokens": 33,
        "cached_tokens": 335,
    }


def test_usage_is_the_last_and_shows_a_mislabelled_cut():
    usages = [{"choices": [], "usage": usage} for usage in ({"completion_tokens": 4}, {"completion_tokens": 9}, None)]
    stream = sse(piece("{}", "f"), chunk("tool_calls"), *usages)
    assert read(stream).usage == {"completion_tokens": 9}
    assert [bool(read(stream, token_limit=limit).cut_off) for limit in (9, 10)] == [True, False]


@pytest.mark.parametrize(
    ("reason", "why"),
    [
        ("aborted", "gave up"),
        ("repetition", "repeating"),
        ("model_context_window_exceeded", "context window"),
        ("MAX_TOKENS", "token limit"),
        ("content_filter: RECITATION", "content filter"),
    ],
)
def test_a_finish_reason_that_means_trouble_is_a_cut(scripted, reason, why):
    run = scripted([Reply("half an", finish_reason=reason)])[0].run("task")
    assert (run.success, run.error_kind, run.final_answer) == (False, "cut_off", "") and why in run.error


@pytest.mark.parametrize("reason", ["stop", "STOP", "eos_token", "end_turn", "stop_sequence", "tool_use", "complete"])
def test_an_ordinary_finish_reason_is_no_cut(reason):
    assert read(sse(chunk(reason, content="whole"))).cut_off is None


def test_a_call_is_not_run_if_the_model_goes_on_to_refuse():
    assert "refused" in read(sse(piece("{}", "f"), chunk("refusal"))).cut_off


def test_a_stream_that_stops_or_reports_an_error():
    assert read(sse(chunk(content="c")), b'data: {"choi').cut_off == "the stream stopped early"
    with pytest.raises(ProviderError, match="overloaded"):
        read(sse(chunk(content="c"), {"error": {"message": "overloaded"}}))


def test_reasoning_details_are_joined_and_opaque_blocks_kept():
    encrypted = {"type": "reasoning.encrypted", "index": 1, "data": "zzz"}
    details = [detail(text="a"), detail(text="b"), detail(signature="late"), encrypted]
    turn = read(sse(*(chunk(reasoning_details=[item]) for item in details), STOP))
    assert turn.message()["reasoning_details"] == [detail(text="ab", signature="late"), encrypted]


@given(st.sampled_from([chunks for chunks, _ in FORMS.values()]).flatmap(damaged), st.binary(max_size=20))
def test_a_damaged_stream_raises_only_our_error(chunks, noise):
    with suppress(ProviderError):
        turn = read(sse(*chunks) if isinstance(chunks, list) else sse(chunks), noise)
        assert isinstance(turn.reasoning + turn.content, str)


@pytest.mark.parametrize(
    "event", [b'event: error\ndata: {"m": "boom"}', b'error: {"m": "boom"}', b'data: {"object": "error", "m": "boom"}']
)
def test_other_spellings_of_an_error(event):
    with pytest.raises(ProviderError, match="boom"):
        read(sse(chunk(content="half")), event, b"\n\ndata: [DONE]\n\n")


def test_an_abort_a_loose_signature_and_lax_json():
    signature = {"google": {"thought_signature": "s"}}
    turn = read(sse(piece('{"a": NaN}', "f"), chunk(extra_content=signature), chunk("abort")))
    (call,) = turn.message()["tool_calls"]
    assert turn.cut_off and (call["extra_content"], call["function"]["arguments"]) == (signature, '{"a":"NaN"}')
