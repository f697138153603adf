"""The API, one line for each operation. The routes, the OpenAPI document and the client are all made from this."""

from .. import local
from ..store import Store
from . import internal, keeping, rows, sent_views
from .description import Operation

#: The methods of `Store`.
METHODS = (
    Operation(Store.recall, "read"),
    Operation(Store.recall_tool_lessons, "read"),
    Operation(Store.get_pitfalls, "read"),
    Operation(Store.effect, "read"),
    Operation(Store.find, "read"),
    Operation(Store.summarize, "read", page_size=10_000),
    Operation(Store.group_failures, "read"),
    Operation(Store.get_trace, "read"),
    Operation(Store.get_trace_with_steps, "read"),
    Operation(Store.get_trace_by_prefix, "read"),
    Operation(Store.get_session_traces, "read", page_size=300),
    Operation(Store.list_traces, "read"),
    Operation(Store.iter_traces, "read", page_size=300),
    Operation(Store.get_similar_traces, "read"),
    Operation(Store.search_steps, "read"),
    Operation(Store.get_context, "read"),
    Operation(Store.suggest_tools, "read"),
    Operation(Store.get_tool_stats, "read"),
    Operation(Store.list_lessons, "read"),
    Operation(Store.start_trace, "write", find_added=Store.get_trace),
    Operation(Store.add_step, "write", find_added=rows.find_step),
    Operation(Store.record_tool_call, "write", find_added=rows.find_call),
    Operation(Store.update_step, "write"),
    Operation(Store.complete_tool_call, "write"),
    Operation(Store.complete_trace, "write"),
    Operation(Store.link_trace_to_message, "write"),
    Operation(Store.put_traces, "write", without_deleting=keeping.put_new_traces),
    Operation(Store.grade, "write", without_deleting=keeping.keeping_origin(Store.grade)),
    Operation(Store.grade_session, "write"),
    Operation(Store.set_lesson, "write"),
    Operation(Store.remove_grade, "write"),
    Operation(Store.undo_grade, "write"),
    Operation(Store.update_metadata, "write", without_deleting=keeping.keeping_origin(Store.update_metadata)),
    Operation(Store.explain_failure, "write", without_deleting=keeping.keeping_origin(Store.explain_failure)),
    Operation(Store.teach, "write", find_added=rows.find_lesson),
    Operation(Store.update_lesson, "write"),
    Operation(Store.put_lessons, "write"),
    Operation(Store.flush, "write", is_slow=True),
    Operation(Store.migrate_tool_stats, "write", is_slow=True),
    Operation(Store.delete_trace, "admin"),
    Operation(Store.delete_traces, "admin"),
    Operation(Store.delete_lesson, "admin"),
    Operation(Store.reindex, "admin", is_slow=True),
)

#: The public names of `Store` that have no route, because the client answers them itself.
LOCAL = ("capabilities", "reasoning", "close", "on_tool_call_recorded", "get_tool_usage_stats")

#: What our own client needs besides. Other programs are not promised these.
INTERNAL = (
    Operation(internal.describe_store, "read"),
    Operation(internal.get_traces, "read"),
    Operation(internal.get_stored_ids, "read", page_size=10_000),
    Operation(internal.get_vectors, "read"),
    Operation(sent_views.merge_runs, "write", without_deleting=sent_views.merge_runs_without_deleting),
    Operation(local.index_runs, "write", is_slow=True),
    Operation(internal.embed_tasks, "write", is_slow=True),
    Operation(local.forget_spans, "admin", is_slow=True),
    Operation(local.compact, "admin", is_slow=True),
)

OPERATIONS = {operation.name: operation for operation in (*METHODS, *INTERNAL)}
