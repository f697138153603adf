"""Taught lessons go wherever a store's data goes, and stay when runs are deleted."""

import asyncio
import json
from pathlib import Path

import pytest

from reasoning_memory import InvalidInputError, connect, connect_sync, formats, migrate
from reasoning_memory._store.backup import back_up
from tests.support.examples import command, made

SECRET = "sk-" + "a1B2c3D4" * 5


@pytest.fixture
def taught():
    """The lessons of source.db, newest first. It has one run of Ann's."""
    with connect_sync("source.db", embedder=None) as store:
        store.put_traces([run := made("s", "Refund order ZX81", user_identifier="ann")])
        old = store.teach("Ask for the receipt.", scope="shop", tool="refund")
        store.teach("Ask why.", source=run.id, replaces=old.id)
        store.teach("Speak Welsh.", user_identifier="ann", pinned=True, accepted=False)
        return store.list_lessons(retired=None)


def lessons_in(url):
    with connect_sync(url, embedder=None) as store:
        return store.list_lessons(retired=None)


@pytest.mark.parametrize("url", ["sqlite", "postgres", "bolt", "ledger"], indirect=True)
async def test_migrate_and_backup_carry_them(url, taught):
    assert (await migrate("source.db", url, embedder=None, dry_run=True)).lessons_copied == 3
    assert (await migrate("source.db", url, embedder=None, sessions=["s"])).lessons_copied == 0
    reports = [await migrate("source.db", url, embedder=None, verify=True) for _ in range(2)]
    assert [(report.lessons_copied, report.mismatched) for report in reports] == [(3, []), (0, [])]
    async with connect(url, embedder=None) as store:
        await back_up(store, Path("backup.db"), replace=False)
    assert lessons_in("backup.db") == taught


async def test_a_target_that_cannot_keep_them_says_so(frozen_url, taught):
    with pytest.raises(InvalidInputError, match="would lose the 3 taught lessons"):
        await migrate("source.db", frozen_url, embedder=None)
    report = await migrate("source.db", frozen_url, embedder=None, allow_loss=True, verify=True)
    assert (report.copied, report.lost_fields, report.mismatched) == (1, ["lessons"], [])
    await formats.export_traces([], "all.jsonl", lessons=taught)
    async with connect(frozen_url, embedder=None) as store:
        assert "3 taught lessons were left out" in (await formats.import_files(store, "all.jsonl")).problems[0]


def test_an_export_holds_them_and_importing_it_again_undoes_no_edit(taught):
    assert "1 traces and 3 lessons" in command("export", "--store", "source.db", "-o", "all.jsonl").stderr
    text = Path("all.jsonl").read_text()
    assert [json.loads(line)["version"] for line in text.splitlines()] == [2, 3, 3, 3] and len(formats.read(text)) == 1
    with connect_sync("target.db", embedder=None) as store:
        report = asyncio.run(formats.import_files(store, "all.jsonl"))
        assert (report.imported, report.lessons, report.problems, report.warnings) == (1, 3, [], [])
        assert store.list_lessons(retired=None) == taught
        retired = store.update_lesson(taught[0].id, retired=True)
        assert asyncio.run(formats.import_files(store, "all.jsonl")).lessons == 0
        assert retired in store.list_lessons(retired=True)


@pytest.mark.long
@pytest.mark.parametrize(("flags", "texts"), [(["--user", "ann"], ["Speak Welsh."]), (["--session", "s"], [])])
def test_an_export_of_some_runs_has_only_the_lessons_that_go_with_them(taught, flags, texts):
    records = map(json.loads, command("export", "--store", "source.db", *flags).stdout.splitlines())
    assert [record["lesson"]["text"] for record in records if "lesson" in record] == texts


async def test_a_bad_line_is_reported_and_the_other_lessons_are_imported(taught):
    good = {"format": "reasoning-memory", "version": 3, "lesson": taught[0].model_dump(mode="json")}
    bad = [
        {"version": 4},
        {"lesson": "text"},
        {"lesson": {"text": "No id."}},
        {"lesson": good["lesson"] | {"text": ""}},
    ]
    Path("all.jsonl").write_text("\n".join(json.dumps(good | change) for change in [*bad, {}]))
    async with connect(":memory:", embedder=None) as store:
        report = await formats.import_files(store, "all.jsonl")
    assert (report.lessons, len(report.problems)) == (1, 4) and "Upgrade" in report.problems[0]


def test_retention_leaves_them_and_deleting_a_user_leaves_nothing_of_that_user(taught):
    asyncio.run(migrate("source.db", "copy.db", embedder=None))
    command("delete", "--before", "2999-01-01", "--yes", "--store", "copy.db")
    assert lessons_in("copy.db") == taught
    assert "1 traces and 1 lessons" in command("delete", "--user", "ann", "--yes", "--store", "source.db").stdout
    assert lessons_in("source.db") == [taught[1].model_copy(update={"when": None, "quoted_user": None}), taught[2]]
    assert not any(word in Path("source.db").read_bytes() for word in (b"Welsh", b"ZX81"))


async def test_every_way_in_is_redacted():
    async with connect("plain.db", embedder=None) as plain, connect("safe.db", embedder=None, redact="secrets") as safe:
        await plain.teach(f"Use {SECRET}", when=f"Key {SECRET}")
        await migrate(plain, safe)
        lesson = await safe.teach(f"Send {SECRET}", when=f"Key {SECRET}")
        await safe.update_lesson(lesson.id, text=f"Try {SECRET}")
        assert len(await safe.list_lessons()) == 2
    assert SECRET.encode() not in Path("safe.db").read_bytes()


@pytest.mark.parametrize("way", ["migrate", "export"])
async def test_a_copied_proposal_still_retires_what_it_replaces(way):
    async with connect(":memory:", embedder=None) as source, connect(":memory:", embedder=None) as target:
        old = await source.teach("Refund in cash.")
        new = await source.teach("Refund by card.", replaces=old.id, accepted=False)
        if way == "migrate":
            await migrate(source, target)
        else:
            await formats.export_traces([], "all.jsonl", lessons=await source.list_lessons())
            await formats.import_files(target, "all.jsonl")
        assert await target.list_lessons() == [new, old] and new.replaces == old.id
        assert [await target.update_lesson(new.id, accepted=True)] == await target.list_lessons()
        await target.update_lesson(old.id, retired=False)
        await target.update_lesson(new.id, accepted=True)
        assert len(await target.list_lessons()) == 2


def test_a_deleted_users_words_leave_every_when_although_retention_took_the_run():
    with connect_sync("source.db", embedder=None) as store:
        store.put_traces([run := made("s", "Hello. Refund order ZX81 today.", user_identifier="ann")])
        store.teach("By default.", source=run.id)
        store.teach("In part.", source=run.id, when="Refund order ZX81")
        proposed = store.teach("By a model.", source=run.id, when="ZX81 came late", accepted=False)
        store.update_lesson(proposed.id, accepted=True)
        store.teach("Our own.", source=run.id, when="Money back")
        store.update_lesson(store.teach("Rewritten.", source=run.id).id, when="Money back")
        store.delete_trace(run.id)
    assert str(proposed.id)[:8] in command("delete", "--user", "ann", "--yes", "--store", "source.db").stderr
    assert [lesson.when for lesson in lessons_in("source.db")] == ["Money back", "Money back", None, None, None]
    assert b"ZX81" not in Path("source.db").read_bytes()


def test_a_task_that_is_kept_from_the_embedder_does_not_become_a_when():
    with connect_sync(":memory:", embedder=None) as store:
        run = store.start_trace("s", "My diagnosis is private", generate_embedding=False)
        assert store.teach("Ask why.", source=run.id).when is None
