"""Finds the row that an earlier copy of a write added."""

from uuid import UUID

from ..._model.lessons import Lesson
from ..._model.records import Capability, ReasoningStep, ToolCall
from ..store import Store


async def find_step(store: Store, id: UUID) -> ReasoningStep | None:
    """The step, with its calls. A backend reads a single step only to update it, so this update changes nothing."""
    backend = store._engine.require(Capability.UPDATE, "update_step")
    return await backend.update_step(id, lambda step: step, store._engine.vectors.mark())


async def find_call(store: Store, id: UUID) -> ToolCall | None:
    """The call, read as `find_step` reads a step."""
    return await store._engine.require(Capability.UPDATE, "complete_tool_call").update_call(id, lambda call: call)


async def find_lesson(store: Store, id: UUID) -> Lesson | None:
    """The lesson, retired or not."""
    return next((lesson for lesson in await store.list_lessons(retired=None) if lesson.id == id), None)
