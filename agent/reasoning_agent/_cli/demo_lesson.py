"""The demo's second part: one customer's run fails, and its lesson is shown to another customer's."""

from typing import Any, NamedTuple

from reasoning_memory import NotSupportedError, StorageError, SyncReasoningStore

from .._console import Printer
from .._records import AgentRun
from .._visible import VisibleReasoningAgent
from ..testing import Reply

#: The scope of this part if none is given, so that its lesson reaches no real agent that shares the store.
SCOPE = "demo"
_LESSON = "If a price includes VAT, the VAT is price - price / (1 + rate). It is not price * rate."


class _Question(NamedTuple):
    customer: str
    task: str
    price: int
    rate: float
    answer: int


_ANNS = _Question("ann", "My order 4471 cost $80, including 25% VAT. How much of that price is VAT?", 80, 0.25, 16)
_BOBS = _Question("bob", "I paid a price of $150, including 20% VAT. How much was the VAT?", 150, 0.2, 25)


def script_for(task: str, request: dict[str, Any]) -> tuple[list[Reply], str] | None:
    """The scripted call and answer, if the task is one of this part's. It errs unless its prompt holds the lesson."""
    question = next((question for question in (_ANNS, _BOBS) if question.task == task), None)
    if question is None:
        return None
    price, rate = question.price, question.rate
    if _LESSON in str(request["messages"]):
        reasoning, expression = "A lesson says how to take VAT out.", f"round({price} - {price} / {1 + rate}, 2)"
    else:
        reasoning, expression = "The VAT is the price times the rate.", f"{price} * {rate}"
    return [Reply(reasoning=reasoning, tool_calls=[("get_math_answer", {"expression": expression})])], "The VAT is ${}."


def show_lesson(store: SyncReasoningStore, agent: VisibleReasoningAgent, scope: str, printer: Printer) -> None:
    """`agent` works in `scope`. Showing it again teaches nothing twice."""
    try:
        is_taught = any(lesson.text == _LESSON for lesson in store.list_lessons(scope=scope))
    except NotSupportedError:
        return printer.line("\nThis store keeps no taught lessons, so that part of the demo is left out.", "yellow")
    printer.line("\nTwo customers, whose runs are kept apart. First Ann:", "bold")
    anns_run = _ask(store, agent, _ANNS, printer)
    if is_taught:
        printer.line("An earlier demo has taught the lesson already.", "yellow")
    else:
        printer.line(f"\nThe team teaches a lesson from her run, for every customer: {_LESSON}", "bold")
        when = "How much VAT does a price include?"  # Her own task would do, but it holds her order's number.
        store.teach(_LESSON, when=when, scope=scope, source=anns_run.trace_id)
    printer.line("\nNow Bob. His run is shown the lesson, and nothing of Ann's run:", "bold")
    printer.line(store.recall(_BOBS.task, user_identifier=_BOBS.customer, scope=scope).text or "(nothing)", "cyan")
    _ask(store, agent, _BOBS, printer)


def _ask(store: SyncReasoningStore, agent: VisibleReasoningAgent, question: _Question, printer: Printer) -> AgentRun:
    """Runs the task as that customer, and grades it."""
    run = agent.run(question.task, user_identifier=question.customer)
    is_right = f"${question.answer}" in (run.final_answer or "")
    if run.trace_id is None:
        raise StorageError("The run could not be stored, so the demo cannot go on.")
    store.grade(run.trace_id, is_right)
    verdict = "Right" if is_right else f"Wrong, though no tool failed: the VAT is ${question.answer}"
    printer.line(f"{verdict}. The run is graded so.", "green" if is_right else "red")
    return run
