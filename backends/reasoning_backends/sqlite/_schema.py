"""The file's tables, as an append-only list of migrations."""

from reasoning_memory.backend._sqlite_documents import NO_DOCUMENTS, SCHEMA
from reasoning_memory.backend.sqlite_file import FileFormat

_VERSION_1 = (
    # `mark` is set while a row waits for its vector; `embed` is 0 for a row that never gets one.
    """CREATE TABLE traces (
        key INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL UNIQUE, embed INTEGER NOT NULL, mark TEXT,
        session_id TEXT NOT NULL, user_identifier TEXT, success INTEGER, error_kind TEXT,
        started_at INTEGER NOT NULL, completed_at INTEGER, triggered_by_message_id TEXT,
        task TEXT NOT NULL, outcome TEXT, metrics TEXT, related_entities TEXT, metadata TEXT)""",
    "CREATE INDEX traces_by_start ON traces (started_at, id)",
    "CREATE INDEX traces_by_end ON traces (completed_at, id)",
    "CREATE INDEX traces_by_session ON traces (session_id, started_at, id)",
    "CREATE INDEX traces_by_user ON traces (user_identifier, started_at, id)",
    "CREATE INDEX traces_by_success ON traces (success, started_at, id)",
    "CREATE INDEX traces_by_mark ON traces (mark) WHERE mark IS NOT NULL",
    """CREATE TABLE steps (
        key INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, embed INTEGER NOT NULL, mark TEXT,
        trace INTEGER NOT NULL REFERENCES traces ON DELETE CASCADE, step_number INTEGER NOT NULL,
        created_at INTEGER NOT NULL, thought TEXT, action TEXT, observation TEXT, metadata TEXT,
        UNIQUE (trace, step_number))""",
    "CREATE INDEX steps_by_mark ON steps (mark) WHERE mark IS NOT NULL",
    """CREATE TABLE calls (
        key INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, step INTEGER NOT NULL REFERENCES steps ON DELETE CASCADE,
        tool_name TEXT NOT NULL, status TEXT NOT NULL, duration_ms INTEGER, created_at INTEGER NOT NULL,
        message_id TEXT, touched_entities TEXT, error TEXT, metadata TEXT, arguments TEXT, result TEXT)""",
    "CREATE INDEX calls_by_step ON calls (step)",
    "CREATE INDEX calls_by_tool ON calls (tool_name, created_at)",
    "CREATE INDEX calls_failed ON calls (tool_name, step) WHERE status IN ('failure', 'error', 'timeout')",
    """CREATE TABLE tools (
        name TEXT PRIMARY KEY, total_calls INTEGER NOT NULL, successful_calls INTEGER NOT NULL,
        failed_calls INTEGER NOT NULL, timed_calls INTEGER NOT NULL, total_duration_ms INTEGER NOT NULL)""",
    *(
        f"""CREATE TRIGGER {name} AFTER {event} ON calls BEGIN
            INSERT INTO tools VALUES ({row}.tool_name, {sign}, {sign} * ({row}.status = 'success'),
                {sign} * ({row}.status IN ('failure', 'error', 'timeout')),
                {sign} * ({row}.duration_ms IS NOT NULL), {sign} * coalesce({row}.duration_ms, 0))
            ON CONFLICT (name) DO UPDATE SET total_calls = total_calls + excluded.total_calls,
                successful_calls = successful_calls + excluded.successful_calls,
                failed_calls = failed_calls + excluded.failed_calls, timed_calls = timed_calls + excluded.timed_calls,
                total_duration_ms = total_duration_ms + excluded.total_duration_ms;
            DELETE FROM tools WHERE name = {row}.tool_name AND total_calls = 0;
        END"""
        for name, event, row, sign in (
            ("count_added_call", "INSERT", "new", 1),
            ("uncount_deleted_call", "DELETE", "old", -1),
            ("count_changed_call", "UPDATE", "new", 1),
            ("uncount_changed_call", "UPDATE", "old", -1),
        )
    ),
    # The next three tables are logs: `seq` only grows, so a reader catches up from the last one that it saw.
    """CREATE TABLE trace_filters (
        seq INTEGER PRIMARY KEY AUTOINCREMENT, trace INTEGER NOT NULL UNIQUE REFERENCES traces ON DELETE CASCADE,
        success INTEGER, user_identifier TEXT)""",
    *(
        f"""CREATE TRIGGER {name} AFTER {event} ON traces BEGIN
            REPLACE INTO trace_filters VALUES (NULL, new.key, new.success, new.user_identifier);
        END"""
        for name, event in (("log_added_trace", "INSERT"), ("log_graded_trace", "UPDATE OF success"))
    ),
    *(
        statement
        for kind in ("trace", "step")
        for statement in (
            f"""CREATE TABLE {kind}_vectors (
                seq INTEGER PRIMARY KEY AUTOINCREMENT,
                owner INTEGER NOT NULL UNIQUE REFERENCES {kind}s ON DELETE CASCADE,
                trace INTEGER NOT NULL, code BLOB NOT NULL, vector BLOB NOT NULL)""",
            f"CREATE INDEX {kind}_codes ON {kind}_vectors (seq, trace, code)",
        )
    ),
    # One row. `generation` rises with each reindex, which tells readers to forget their vectors.
    "CREATE TABLE embedder (name TEXT, dimensions INTEGER, generation INTEGER NOT NULL)",
    "INSERT INTO embedder VALUES (NULL, NULL, 0)",
)

_VERSION_2 = (
    "ALTER TABLE traces ADD COLUMN lesson TEXT",
    "ALTER TABLE traces ADD COLUMN graded_at INTEGER",
    # All the rest is the index, which is derived from the traces. A write only notes here that its trace has changed.
    "CREATE TABLE unindexed (trace INTEGER PRIMARY KEY, change INTEGER NOT NULL)",
    "INSERT INTO unindexed SELECT key, 0 FROM traces",
    *(
        f"""CREATE TRIGGER {name} AFTER {event} BEGIN
            REPLACE INTO unindexed VALUES ({trace}, random());
        END"""
        for name, event, trace in (
            ("note_added_trace", "INSERT ON traces", "new.key"),
            ("note_changed_trace", "UPDATE OF success, outcome, lesson, metadata ON traces", "new.key"),
            ("note_added_step", "INSERT ON steps", "new.trace"),
            ("note_changed_step", "UPDATE OF thought, action, observation, metadata, embed ON steps", "new.trace"),
            ("note_added_call", "INSERT ON calls", "(SELECT trace FROM steps WHERE key = new.step)"),
            ("note_changed_call", "UPDATE ON calls", "(SELECT trace FROM steps WHERE key = new.step)"),
        )
    ),
    "CREATE TRIGGER note_deleted_trace AFTER DELETE ON traces BEGIN DELETE FROM unindexed WHERE trace = old.key; END",
    # The tokens are hashes of words, and the row id is the trace's key.
    "CREATE VIRTUAL TABLE run_text USING fts5 (tokens, content = '', tokenize = 'ascii')",
    "CREATE VIRTUAL TABLE run_terms USING fts5vocab (run_text, row)",
    "CREATE TABLE run_words (trace INTEGER PRIMARY KEY REFERENCES traces ON DELETE CASCADE, words BLOB NOT NULL)",
    """CREATE TABLE run_counts (
        trace INTEGER PRIMARY KEY REFERENCES traces ON DELETE CASCADE,
        tool_calls INTEGER NOT NULL, prompt_tokens INTEGER NOT NULL, completion_tokens INTEGER NOT NULL)""",
    """CREATE TABLE run_facets (
        name INTEGER, value INTEGER, started_at INTEGER, trace INTEGER REFERENCES traces ON DELETE CASCADE,
        PRIMARY KEY (name, value, started_at, trace)) WITHOUT ROWID""",
    "CREATE INDEX facets_by_trace ON run_facets (trace, name, value)",
    # `user` is "" for none.
    """CREATE TABLE run_failures (
        trace INTEGER NOT NULL REFERENCES traces ON DELETE CASCADE, started_at INTEGER NOT NULL, user TEXT NOT NULL,
        tool_name TEXT NOT NULL, pattern TEXT NOT NULL, echoes_words INTEGER NOT NULL,
        errors INTEGER NOT NULL, recovered INTEGER NOT NULL)""",
    "CREATE INDEX failures_by_trace ON run_failures (trace)",
    "CREATE INDEX failures_by_kind ON run_failures (tool_name, pattern, recovered > 0, started_at)",
    "CREATE INDEX failures_by_user ON run_failures (user, tool_name, pattern, recovered > 0, started_at)",
    # Their sums. `whose` is "all", or "user " and the user.
    """CREATE TABLE failure_totals (
        whose TEXT, tool_name TEXT, pattern TEXT, echoes_words INTEGER NOT NULL,
        errors INTEGER NOT NULL, recovered INTEGER NOT NULL, PRIMARY KEY (whose, tool_name, pattern)) WITHOUT ROWID""",
    *(
        f"""CREATE TRIGGER {name}_failure_of_{group} AFTER {event} ON run_failures BEGIN
            INSERT INTO failure_totals VALUES ({whose}, {row}.tool_name, {row}.pattern,
                {sign} * {row}.echoes_words, {sign} * {row}.errors, {sign} * {row}.recovered)
            ON CONFLICT (whose, tool_name, pattern) DO UPDATE SET echoes_words = echoes_words + excluded.echoes_words,
                errors = errors + excluded.errors, recovered = recovered + excluded.recovered;
            DELETE FROM failure_totals
            WHERE whose = {whose} AND tool_name = {row}.tool_name AND pattern = {row}.pattern AND errors = 0;
        END"""
        for name, event, row, sign in (("count", "INSERT", "new", 1), ("uncount", "DELETE", "old", -1))
        for group, whose in (("all", "'all'"), ("user", f"'user ' || {row}.user"))
    ),
    """CREATE TABLE passages (
        key INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, mark TEXT,
        trace INTEGER NOT NULL REFERENCES traces ON DELETE CASCADE, step_number INTEGER, text TEXT NOT NULL)""",
    "CREATE INDEX passages_by_trace ON passages (trace, step_number)",
    "CREATE INDEX passages_by_mark ON passages (mark) WHERE mark IS NOT NULL",
    """CREATE TABLE passage_vectors (
        seq INTEGER PRIMARY KEY AUTOINCREMENT, owner INTEGER NOT NULL UNIQUE REFERENCES passages ON DELETE CASCADE,
        trace INTEGER NOT NULL, code BLOB NOT NULL, vector BLOB NOT NULL)""",
    "CREATE INDEX passage_codes ON passage_vectors (seq, trace, code)",
    # A passage is a copy of a text, so it goes as soon as that text may have been replaced.
    """CREATE TRIGGER drop_trace_passages AFTER UPDATE OF outcome, lesson ON traces
        WHEN old.outcome IS NOT new.outcome OR old.lesson IS NOT new.lesson BEGIN
        DELETE FROM passages WHERE trace = new.key AND step_number IS NULL;
    END""",
    """CREATE TRIGGER drop_step_passages AFTER UPDATE OF metadata ON steps WHEN old.metadata IS NOT new.metadata BEGIN
        DELETE FROM passages WHERE trace = new.trace AND step_number = new.step_number;
    END""",
)

_VERSION_3 = (
    # Errors are sorted into kinds in a new way, and runs have new facets and tags. So every run waits to be indexed
    # again, which the next search does, a batch in each transaction. Passages that stay keep their vectors.
    "INSERT OR IGNORE INTO unindexed SELECT key, 0 FROM traces",
    "DROP TABLE run_failures",
    "DROP TABLE failure_totals",
    # `user` and `scope` are "" for none. `fix` is a number that the runs with the same fix share.
    """CREATE TABLE run_failures (
        trace INTEGER NOT NULL REFERENCES traces ON DELETE CASCADE, started_at INTEGER NOT NULL, user TEXT NOT NULL,
        scope TEXT NOT NULL, tool_name TEXT NOT NULL, pattern TEXT NOT NULL, echoes_words INTEGER NOT NULL,
        errors INTEGER NOT NULL, recovered INTEGER NOT NULL, fix INTEGER)""",
    "CREATE INDEX failures_by_trace ON run_failures (trace)",
    *(
        f"CREATE INDEX failures_by_{name} ON run_failures ({whose} tool_name, pattern, recovered > 0, started_at)"
        for name, whose in (("kind", ""), ("user", "user,"), ("scope", "scope,"), ("user_and_scope", "user, scope,"))
    ),
    # Their sums. `users` and `scopes` are each "all", or "only " and a name.
    """CREATE TABLE failure_totals (
        users TEXT, scopes TEXT, tool_name TEXT, pattern TEXT, echoes_words INTEGER NOT NULL, errors INTEGER NOT NULL,
        recovered INTEGER NOT NULL, PRIMARY KEY (users, scopes, pattern, tool_name)) WITHOUT ROWID""",
    "CREATE INDEX totals_with_echoes ON failure_totals (users, scopes, tool_name) WHERE echoes_words > 0",
    *(
        f"""CREATE TRIGGER {name}_failure_of_{of_users}_in_{of_scopes} AFTER {event} ON run_failures BEGIN
            INSERT INTO failure_totals VALUES ({users}, {scopes}, {row}.tool_name, {row}.pattern,
                {sign} * {row}.echoes_words, {sign} * {row}.errors, {sign} * {row}.recovered)
            ON CONFLICT (users, scopes, pattern, tool_name) DO UPDATE SET errors = errors + excluded.errors,
                echoes_words = echoes_words + excluded.echoes_words, recovered = recovered + excluded.recovered;
            DELETE FROM failure_totals WHERE users = {users} AND scopes = {scopes} AND pattern = {row}.pattern
                AND tool_name = {row}.tool_name AND errors = 0;
        END"""
        for name, event, row, sign in (("count", "INSERT", "new", 1), ("uncount", "DELETE", "old", -1))
        for of_users, users in (("all", "'all'"), ("user", f"'only ' || {row}.user"))
        for of_scopes, scopes in (("all", "'all'"), ("scope", f"'only ' || {row}.scope"))
    ),
    *SCHEMA,
)

_VERSION_1_READ_AS_2 = (
    "CREATE TEMP VIEW traces AS SELECT *, NULL AS lesson, NULL AS graded_at FROM main.traces",
    "CREATE TEMP TABLE passages (key, id, mark, trace, step_number, text)",
)

FORMAT = FileFormat(
    "reasoning-memory database",
    int.from_bytes(b"RMem"),
    [_VERSION_1, _VERSION_2, _VERSION_3],
    {1: (*_VERSION_1_READ_AS_2, NO_DOCUMENTS), 2: (NO_DOCUMENTS,)},
)
