-- Format 2. A released file never changes: add the next. `$store` stands for the store's schema.

-- Under a publication FOR ALL TABLES, the server refuses to change a row that it cannot identify to subscribers.
-- Every other table has a primary key for that. These two have one row each.
ALTER TABLE $store.store_format REPLICA IDENTITY FULL;
ALTER TABLE $store.run_totals REPLICA IDENTITY FULL;

-- Errors are sorted into kinds in a new way, and runs have new facets. So every run waits to be indexed again, which
-- the next search does, a batch in each transaction. Passages that stay keep their vectors.
INSERT INTO $store.unindexed (trace_id) SELECT id FROM $store.traces ON CONFLICT (trace_id) DO NOTHING;
TRUNCATE $store.run_failures, $store.failure_totals;

-- `scope` is the hash of the run's scope, and `fix` a number that the runs with the same fix share.
ALTER TABLE $store.run_failures ADD COLUMN scope bigint NOT NULL, ADD COLUMN fix bigint;
CREATE INDEX failures_by_scope ON $store.run_failures (scope, kind, (recovered > 0), started_at, trace_id);
CREATE INDEX failures_by_user_and_scope
    ON $store.run_failures ((whose # scope), kind, (recovered > 0), started_at, trace_id);
CREATE INDEX totals_with_echoes ON $store.failure_totals (whose) WHERE echoes_words > 0;

-- The sums are kept for everyone, for each user, for each scope, and for each user in each scope.
CREATE OR REPLACE FUNCTION $store.count_failures() RETURNS trigger LANGUAGE plpgsql
    SET enable_seqscan = off SET jit = off AS $$
DECLARE
    sign integer := TG_ARGV[0];
BEGIN
    IF NOT EXISTS (SELECT FROM changed) THEN
        RETURN NULL;
    END IF;
    PERFORM FROM $store.run_totals FOR NO KEY UPDATE;
    INSERT INTO $store.failure_totals AS totals
    SELECT summed_for, kind, sign * count(*) FILTER (WHERE echoes_words), sign * sum(errors), sign * sum(recovered),
        min(tool_name), min(pattern)
    FROM changed, unnest(ARRAY[0, whose, scope, whose # scope]) AS summed_for GROUP BY 1, 2
    ON CONFLICT (whose, kind) DO UPDATE SET echoes_words = totals.echoes_words + excluded.echoes_words,
        errors = totals.errors + excluded.errors, recovered = totals.recovered + excluded.recovered;
    DELETE FROM $store.failure_totals WHERE errors = 0
        AND (whose, kind) IN (SELECT unnest(ARRAY[0, whose, scope, whose # scope]), kind FROM changed);
    RETURN NULL;
END $$;

-- A trace that was replaced during the wait is a new row, which only a second look finds. The locks are given up
-- first: taking a lower id while holding a higher one would deadlock with a client that takes them in order.
CREATE OR REPLACE FUNCTION $store.lock_traces(ids uuid[]) RETURNS uuid[] LANGUAGE plpgsql SET enable_seqscan = off AS $$
DECLARE
    locked uuid[];
BEGIN
    LOOP
        BEGIN
            locked := ARRAY(SELECT id FROM $store.traces WHERE id = ANY (ids) ORDER BY id FOR NO KEY UPDATE);
            IF cardinality(locked) = (SELECT count(*) FROM $store.traces WHERE id = ANY (ids)) THEN
                RETURN locked;
            END IF;
            RAISE no_data_found;
        EXCEPTION WHEN no_data_found THEN
            NULL;
        END;
    END LOOP;
END $$;

-- What the core keeps beside the traces, such as lessons. `text` is NULL for a document that was deleted.
CREATE TABLE $store.documents (kind text, id uuid, revision bigint NOT NULL, text text, PRIMARY KEY (kind, id));
CREATE INDEX documents_by_revision ON $store.documents (kind, revision);

-- Every recall reads the new table, so each role gets the rights on it that it has on the traces.
DO $$
DECLARE
    given record;
BEGIN
    FOR given IN
        SELECT privilege_type, CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END AS grantee
        FROM pg_class, aclexplode(relacl) WHERE reltype = pg_typeof(NULL::$store.traces)
    LOOP
        EXECUTE format('GRANT %s ON %s TO %s', given.privilege_type, pg_typeof(NULL::$store.documents), given.grantee);
    END LOOP;
END $$;

-- To start a statement costs more than to run it, so recording gets by with two. A run that is being recorded
-- nearly always waits to be indexed already. If it does not, or was replaced just now, `begin_change` sees to it.
CREATE OR REPLACE FUNCTION $store.add_step(
    new_id uuid, trace uuid, created_at timestamptz, mark text, thought text, action text, observation text,
    metadata json) RETURNS integer LANGUAGE plpgsql SET enable_seqscan = off AS $$
DECLARE
    number integer;
BEGIN
    UPDATE $store.unindexed SET change = DEFAULT
    WHERE trace_id = (SELECT id FROM $store.traces WHERE id = trace FOR NO KEY UPDATE);
    IF NOT FOUND AND NOT $store.begin_change(trace) THEN
        RETURN NULL;
    END IF;
    INSERT INTO $store.steps VALUES (
        new_id, trace, created_at, coalesce((SELECT max(step_number) FROM $store.steps WHERE trace_id = trace), 0) + 1,
        mark IS NOT NULL, NULL, mark, thought, action, observation, metadata)
    ON CONFLICT (id) DO NOTHING RETURNING step_number INTO number;
    IF NOT FOUND THEN
        number := (SELECT step_number FROM $store.steps WHERE id = new_id);
    END IF;
    RETURN number;
END $$;

CREATE OR REPLACE FUNCTION $store.add_call(
    new_id uuid, step uuid, created_at timestamptz, duration_ms bigint, tool_name text, status text, message_id text,
    error text, arguments json, result json, touched_entities json, metadata json, new_observation text,
    step_mark text) RETURNS boolean LANGUAGE plpgsql SET enable_seqscan = off AS $$
BEGIN
    UPDATE $store.unindexed SET change = DEFAULT WHERE trace_id = (
        SELECT id FROM $store.traces WHERE id = (SELECT trace_id FROM $store.steps WHERE id = step) FOR NO KEY UPDATE);
    IF NOT FOUND THEN
        IF NOT $store.begin_change((SELECT trace_id FROM $store.steps WHERE id = step)) THEN
            RETURN false;
        END IF;
    END IF;
    INSERT INTO $store.calls
    SELECT new_id, step, add_call.created_at, duration_ms,
        coalesce((SELECT max(call_number) FROM $store.calls WHERE step_id = step), 0) + 1, tool_name, status,
        message_id, error, arguments, result, touched_entities, add_call.metadata
    FROM $store.steps WHERE id = step
    ON CONFLICT (id) DO NOTHING;
    IF NOT FOUND THEN  -- It was stored before, or its step has gone.
        RETURN EXISTS (SELECT FROM $store.steps WHERE id = step);
    END IF;
    IF new_observation IS NOT NULL THEN
        UPDATE $store.steps SET observation = new_observation, mark = CASE WHEN generate_embedding THEN step_mark END
        WHERE id = step;
    END IF;
    RETURN true;
END $$;
