"""With the real models: the newest turn leads, and a model's cosine counts only for text that it can read."""

import importlib.util
import os

import pytest

from reasoning_memory import EmbedderError, connect
from tests.support.examples import made

TRAVEL = ["I need a flight to Oslo next week", "Find me a hotel near the station", "Book a rental car at the airport"]
VPN = "Reset my VPN password"
# For each language: stored tasks, a task related to the first, and unrelated ones.
LANGUAGES = {
    "German": (
        ["Storniere meine Bestellung 4711", "Buche einen Flug nach Berlin für Montag"],
        "Ich möchte meine Bestellung 9902 stornieren",
        ["Gieße die Blumen auf dem Balkon", "Wie viele Einwohner hat Kanada?", "Lösche alle alten Dateien"],
    ),
    "Spanish": (
        ["Cancela mi pedido 4711", "Envía la factura al cliente"],
        "Quiero cancelar el pedido 9902",
        ["Riega las flores del balcón", "¿Quién ganó la copa del mundo?"],
    ),
    "Russian": (
        ["Отмени мой заказ 4711", "Забронируй билет на самолёт в Москву"],
        "Хочу отменить заказ 9902",
        ["Полей цветы на балконе", "Кто выиграл чемпионат мира по футболу?"],
    ),
    "Chinese": (["取消我的订单4711", "把发票发给客户"], "我要取消订单9902", ["给阳台上的花浇水", "谁赢得了世界杯"]),
    "Korean": (
        ["VPN 비밀번호를 재설정해 주세요", "내일 부산 날씨가 어때요?"],
        "비밀번호 재설정이 필요해요",
        ["발코니의 꽃에 물을 주세요", "월드컵에서 누가 우승했나요?"],
    ),
    "Thai": (["ยกเลิกคำสั่งซื้อ 4711", "จองตั๋วเครื่องบินไปเชียงใหม่"], "ขอยกเลิกคำสั่งซื้อ 9902", ["ใครชนะฟุตบอลโลก"]),
    "Arabic": (
        ["احجز تذكرة طيران إلى دبي", "ألغ طلبي رقم 4711"],
        "أريد حجز تذكرة طيران إلى عمان",
        ["من فاز بكأس العالم؟"],
    ),
}


async def tasks_recalled(store, task):
    return [(await store.get_trace(id)).task for id in (await store.recall(task)).trace_ids]


async def fill(store, tasks):
    await store.put_traces([made("s", task, tools=[f"tool{number}"]) for number, task in enumerate(tasks)])


@pytest.mark.parametrize("embedder", ["local", None])
async def test_the_newest_turn_that_has_a_subject_leads(embedder):
    async with connect(":memory:", embedder=embedder) as store:
        await fill(store, [*TRAVEL, "yes, go ahead", "my id is 456"])
        assert await tasks_recalled(store, [*TRAVEL, VPN]) == []
        await fill(store, [vpn := "Please reset the password of my VPN"])
        assert await tasks_recalled(store, [*TRAVEL, VPN]) == [vpn]
        for follow_up in ("yes, go ahead", "my id is 123", "Ja, bitte", "好的，请继续", ""):  # noqa: RUF001
            assert await tasks_recalled(store, [*TRAVEL, VPN, follow_up]) == [vpn], follow_up
        for follow_up in (
            "yes, go ahead",
            "my id is 123",
            "Make it Tuesday morning instead",
            "Tak, proszę kontynuować",
        ):
            assert (await tasks_recalled(store, [TRAVEL[0], follow_up]))[0] == TRAVEL[0], follow_up
        assert (await tasks_recalled(store, f"{TRAVEL[0]}\nThanks"))[0] == TRAVEL[0]


@pytest.mark.parametrize("language", LANGUAGES)
async def test_the_english_model_has_no_say_in_another_language(language):
    stored, related, unrelated = LANGUAGES[language]
    async with connect(":memory:") as store:
        await fill(store, stored)
        assert await tasks_recalled(store, related) == stored[:1]
        for task in unrelated:
            assert await tasks_recalled(store, task) == [], task


async def test_english_with_names_and_jargon_is_still_matched_by_meaning():
    async with connect(":memory:") as store:
        await fill(store, stored := ["Reboot the web server", "Play a Björk song"])
        assert await tasks_recalled(store, "restart the nginx webserver") == stored[:1]
        assert await tasks_recalled(store, "I want to hear music by Björk") == stored[1:]


@pytest.mark.skipif(bool(importlib.util.find_spec("sentence_transformers")), reason="the extra is installed")
async def test_the_missing_extra_is_named():
    with pytest.raises(EmbedderError, match=r"reasoning-memory\[sentence-transformers\]"):
        async with connect(":memory:", embedder="sentence-transformers:any"):
            pass


needs_torch = pytest.mark.skipif(
    not os.environ.get("REASONING_MEMORY_TEST_TORCH"), reason="it needs torch, so `make test-long` runs it"
)


@needs_torch
async def test_a_multilingual_model_is_trusted_in_any_language():
    embedder = "sentence-transformers:sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
    async with connect(":memory:", embedder=embedder) as store:
        await fill(store, stored := ["Cancel my order", "Book a flight to Berlin"])
        for task in ("Ich möchte die Bestellung stornieren", "Хочу отменить заказ", "我要取消订单"):
            assert await tasks_recalled(store, task) == stored[:1], task
        for task in ("Gieße die Blumen auf dem Balkon", "Полей цветы на балконе", "给阳台上的花浇水"):
            assert await tasks_recalled(store, task) == [], task


@needs_torch
async def test_an_english_model_of_that_library_is_not():
    stored, related, unrelated = LANGUAGES["Russian"]
    async with connect(":memory:", embedder="sentence-transformers:sentence-transformers/all-MiniLM-L6-v2") as store:
        await fill(store, stored)
        assert [await tasks_recalled(store, task) for task in (related, *unrelated)] == [stored[:1], [], []]
