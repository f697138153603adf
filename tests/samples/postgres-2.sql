SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET transaction_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;
CREATE SCHEMA graded;
CREATE EXTENSION IF NOT EXISTS vector WITH SCHEMA public;
COMMENT ON EXTENSION vector IS 'vector data type and ivfflat and hnsw access methods';
CREATE FUNCTION graded.add_call(new_id uuid, step uuid, created_at timestamp with time zone, duration_ms bigint, tool_name text, status text, message_id text, error text, arguments json, result json, touched_entities json, metadata json, new_observation text, step_mark text) RETURNS boolean
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    AS $$
BEGIN
    UPDATE "graded".unindexed SET change = DEFAULT WHERE trace_id = (
        SELECT id FROM "graded".traces WHERE id = (SELECT trace_id FROM "graded".steps WHERE id = step) FOR NO KEY UPDATE);
    IF NOT FOUND THEN
        IF NOT "graded".begin_change((SELECT trace_id FROM "graded".steps WHERE id = step)) THEN
            RETURN false;
        END IF;
    END IF;
    INSERT INTO "graded".calls
    SELECT new_id, step, add_call.created_at, duration_ms,
        coalesce((SELECT max(call_number) FROM "graded".calls WHERE step_id = step), 0) + 1, tool_name, status,
        message_id, error, arguments, result, touched_entities, add_call.metadata
    FROM "graded".steps WHERE id = step
    ON CONFLICT (id) DO NOTHING;
    IF NOT FOUND THEN  -- It was stored before, or its step has gone.
        RETURN EXISTS (SELECT FROM "graded".steps WHERE id = step);
    END IF;
    IF new_observation IS NOT NULL THEN
        UPDATE "graded".steps SET observation = new_observation, mark = CASE WHEN generate_embedding THEN step_mark END
        WHERE id = step;
    END IF;
    RETURN true;
END $$;
CREATE FUNCTION graded.add_step(new_id uuid, trace uuid, created_at timestamp with time zone, mark text, thought text, action text, observation text, metadata json) RETURNS integer
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    AS $$
DECLARE
    number integer;
BEGIN
    UPDATE "graded".unindexed SET change = DEFAULT
    WHERE trace_id = (SELECT id FROM "graded".traces WHERE id = trace FOR NO KEY UPDATE);
    IF NOT FOUND AND NOT "graded".begin_change(trace) THEN
        RETURN NULL;
    END IF;
    INSERT INTO "graded".steps VALUES (
        new_id, trace, created_at, coalesce((SELECT max(step_number) FROM "graded".steps WHERE trace_id = trace), 0) + 1,
        mark IS NOT NULL, NULL, mark, thought, action, observation, metadata)
    ON CONFLICT (id) DO NOTHING RETURNING step_number INTO number;
    IF NOT FOUND THEN
        number := (SELECT step_number FROM "graded".steps WHERE id = new_id);
    END IF;
    RETURN number;
END $$;
CREATE FUNCTION graded.begin_change(trace uuid) RETURNS boolean
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    AS $$
BEGIN
    PERFORM FROM "graded".traces WHERE id = trace FOR NO KEY UPDATE;
    IF NOT FOUND AND cardinality("graded".lock_traces(ARRAY[trace])) = 0 THEN
        RETURN false;
    END IF;
    INSERT INTO "graded".unindexed VALUES (trace) ON CONFLICT (trace_id) DO UPDATE SET change = excluded.change;
    RETURN true;
END $$;
CREATE FUNCTION graded.count_calls() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
DECLARE
    sign integer := TG_ARGV[0];
    free_slot integer := 0;
BEGIN
    WHILE NOT pg_try_advisory_xact_lock(TG_RELID::integer, free_slot) LOOP
        free_slot := free_slot + 1;
    END LOOP;
    INSERT INTO "graded".tool_counts AS counts
    SELECT hashtextextended(tool_name, 0), free_slot, sign * count(*),
        sign * count(*) FILTER (WHERE status = 'success'),
        sign * count(*) FILTER (WHERE status IN ('failure', 'error', 'timeout')),
        sign * count(duration_ms), sign * coalesce(sum(duration_ms), 0)
    FROM changed GROUP BY 1
    ON CONFLICT (tool, slot) DO UPDATE SET total_calls = counts.total_calls + excluded.total_calls,
        successful_calls = counts.successful_calls + excluded.successful_calls,
        failed_calls = counts.failed_calls + excluded.failed_calls,
        timed_calls = counts.timed_calls + excluded.timed_calls,
        total_duration_ms = counts.total_duration_ms + excluded.total_duration_ms;
    RETURN NULL;
END $$;
CREATE FUNCTION graded.count_entries() RETURNS trigger
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    AS $$
DECLARE
    sign integer := TG_ARGV[0];
    unused bigint[];
BEGIN
    IF NOT EXISTS (SELECT FROM changed) THEN
        RETURN NULL;
    END IF;
    UPDATE "graded".run_totals SET runs = runs + sign * (SELECT count(*) FROM changed),
        length = length + sign * (SELECT sum(length) FROM changed);
    WITH summed AS (
        INSERT INTO "graded".word_totals AS totals
        SELECT term / 8, sign * count(*) FROM changed, unnest(terms) AS term GROUP BY 1
        ON CONFLICT (word) DO UPDATE SET runs = totals.runs + excluded.runs RETURNING word, runs)
    SELECT array_agg(word) INTO unused FROM summed WHERE runs = 0;
    DELETE FROM "graded".word_totals WHERE word = ANY (unused);
    RETURN NULL;
END $$;
CREATE FUNCTION graded.count_failures() RETURNS trigger
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    AS $$
DECLARE
    sign integer := TG_ARGV[0];
BEGIN
    IF NOT EXISTS (SELECT FROM changed) THEN
        RETURN NULL;
    END IF;
    PERFORM FROM "graded".run_totals FOR NO KEY UPDATE;
    INSERT INTO "graded".failure_totals AS totals
    SELECT summed_for, kind, sign * count(*) FILTER (WHERE echoes_words), sign * sum(errors), sign * sum(recovered),
        min(tool_name), min(pattern)
    FROM changed, unnest(ARRAY[0, whose, scope, whose # scope]) AS summed_for GROUP BY 1, 2
    ON CONFLICT (whose, kind) DO UPDATE SET echoes_words = totals.echoes_words + excluded.echoes_words,
        errors = totals.errors + excluded.errors, recovered = totals.recovered + excluded.recovered;
    DELETE FROM "graded".failure_totals WHERE errors = 0
        AND (whose, kind) IN (SELECT unnest(ARRAY[0, whose, scope, whose # scope]), kind FROM changed);
    RETURN NULL;
END $$;
CREATE FUNCTION graded.lock_traces(ids uuid[]) RETURNS uuid[]
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    AS $$
DECLARE
    locked uuid[];
BEGIN
    LOOP
        BEGIN
            locked := ARRAY(SELECT id FROM "graded".traces WHERE id = ANY (ids) ORDER BY id FOR NO KEY UPDATE);
            IF cardinality(locked) = (SELECT count(*) FROM "graded".traces WHERE id = ANY (ids)) THEN
                RETURN locked;
            END IF;
            RAISE no_data_found;
        EXCEPTION WHEN no_data_found THEN
            NULL;
        END;
    END LOOP;
END $$;
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE graded.calls (
    id uuid NOT NULL,
    step_id uuid NOT NULL,
    created_at timestamp with time zone NOT NULL,
    duration_ms bigint,
    call_number integer NOT NULL,
    tool_name text NOT NULL,
    status text NOT NULL,
    message_id text,
    error text,
    arguments json,
    result json,
    touched_entities json,
    metadata json
);
CREATE TABLE graded.documents (
    kind text NOT NULL,
    id uuid NOT NULL,
    revision bigint NOT NULL,
    text text
);
CREATE TABLE graded.failure_totals (
    whose bigint NOT NULL,
    kind bigint NOT NULL,
    echoes_words bigint NOT NULL,
    errors bigint NOT NULL,
    recovered bigint NOT NULL,
    tool_name text NOT NULL,
    pattern text NOT NULL
);
CREATE UNLOGGED TABLE graded.leases (
    id uuid NOT NULL,
    holder uuid NOT NULL,
    expires_at timestamp with time zone NOT NULL
);
CREATE TABLE graded.passage_vectors (
    id uuid CONSTRAINT trace_vectors_id_not_null NOT NULL,
    text_hash uuid CONSTRAINT trace_vectors_text_hash_not_null NOT NULL,
    embedding real[] CONSTRAINT trace_vectors_embedding_not_null NOT NULL
);
ALTER TABLE ONLY graded.passage_vectors ALTER COLUMN embedding SET STORAGE EXTERNAL;
CREATE TABLE graded.passages (
    id uuid NOT NULL,
    trace_id uuid NOT NULL,
    created_at timestamp with time zone NOT NULL,
    step_number integer,
    vector_id uuid,
    mark text COLLATE pg_catalog."C",
    text text NOT NULL
);
CREATE TABLE graded.run_entries (
    trace_id uuid NOT NULL,
    tool_calls bigint NOT NULL,
    prompt_tokens bigint NOT NULL,
    completion_tokens bigint NOT NULL,
    length integer NOT NULL,
    terms bigint[] NOT NULL,
    words bytea NOT NULL
);
CREATE TABLE graded.run_facets (
    trace_id uuid NOT NULL,
    facet bigint NOT NULL,
    name bigint NOT NULL
);
CREATE TABLE graded.run_failures (
    trace_id uuid NOT NULL,
    kind bigint NOT NULL,
    whose bigint NOT NULL,
    started_at timestamp with time zone NOT NULL,
    errors integer NOT NULL,
    recovered integer NOT NULL,
    echoes_words boolean NOT NULL,
    tool_name text NOT NULL,
    pattern text NOT NULL,
    scope bigint NOT NULL,
    fix bigint
);
CREATE TABLE graded.run_totals (
    runs bigint NOT NULL,
    length bigint NOT NULL
);
ALTER TABLE ONLY graded.run_totals REPLICA IDENTITY FULL;
CREATE TABLE graded.step_vectors (
    id uuid CONSTRAINT trace_vectors_id_not_null NOT NULL,
    text_hash uuid CONSTRAINT trace_vectors_text_hash_not_null NOT NULL,
    embedding real[] CONSTRAINT trace_vectors_embedding_not_null NOT NULL
);
ALTER TABLE ONLY graded.step_vectors ALTER COLUMN embedding SET STORAGE EXTERNAL;
CREATE TABLE graded.steps (
    id uuid NOT NULL,
    trace_id uuid NOT NULL,
    created_at timestamp with time zone NOT NULL,
    step_number integer NOT NULL,
    generate_embedding boolean NOT NULL,
    vector_id uuid,
    mark text COLLATE pg_catalog."C",
    thought text,
    action text,
    observation text,
    metadata json
);
CREATE TABLE graded.store_format (
    version integer NOT NULL,
    id uuid NOT NULL,
    embedder text,
    dimensions integer
);
ALTER TABLE ONLY graded.store_format REPLICA IDENTITY FULL;
CREATE TABLE graded.tool_counts (
    tool bigint NOT NULL,
    slot integer NOT NULL,
    total_calls bigint NOT NULL,
    successful_calls bigint NOT NULL,
    failed_calls bigint NOT NULL,
    timed_calls bigint NOT NULL,
    total_duration_ms numeric NOT NULL
)
WITH (fillfactor='50');
CREATE TABLE graded.trace_vectors (
    id uuid NOT NULL,
    text_hash uuid NOT NULL,
    embedding real[] NOT NULL
);
ALTER TABLE ONLY graded.trace_vectors ALTER COLUMN embedding SET STORAGE EXTERNAL;
CREATE TABLE graded.traces (
    id uuid NOT NULL,
    started_at timestamp with time zone NOT NULL,
    completed_at timestamp with time zone,
    graded_at timestamp with time zone,
    success boolean,
    generate_embedding boolean NOT NULL,
    vector_id uuid,
    mark text COLLATE pg_catalog."C",
    session_id text NOT NULL,
    user_identifier text,
    error_kind text,
    triggered_by_message_id text,
    task text NOT NULL,
    outcome text,
    lesson text,
    metrics json,
    related_entities json,
    metadata json
);
CREATE TABLE graded.unindexed (
    trace_id uuid NOT NULL,
    change uuid DEFAULT gen_random_uuid() NOT NULL
);
CREATE TABLE graded.word_totals (
    word bigint NOT NULL,
    runs bigint NOT NULL
)
WITH (fillfactor='70');
COPY graded.calls (id, step_id, created_at, duration_ms, call_number, tool_name, status, message_id, error, arguments, result, touched_entities, metadata) FROM stdin;
3be825a4-6665-51fa-91cb-acd79ff9e7c9	26202255-5035-59b4-83c0-96cf37d17e14	2026-01-01 00:01:00.123456+00	12	1	search	success	92e43c71-2c8f-54f9-94ec-ded4232de767	\N	{"q":{"nested":[null,1.5]}}	[]	[{"id":null,"name":"Oslo","type":"CITY"}]	{"call_id":"success"}
03077452-71cb-5670-8bbd-0c60f0bc32ac	26202255-5035-59b4-83c0-96cf37d17e14	2026-01-01 00:01:00.123456+00	\N	2	book	error	92e43c71-2c8f-54f9-94ec-ded4232de767	it broke	{"q":{"nested":[null,1.5]}}	"a␀中文"	[{"id":null,"name":"Oslo","type":"CITY"}]	{"call_id":"error"}
a6e07b19-4873-5371-8c03-5577f4628a6e	f3f5fa32-44f4-5ee9-9681-5aca036a53f2	2026-01-01 00:00:00.123456+00	12	1	search	success	e4586fab-71d8-5fb4-a89e-52c4fde40aa1	\N	{"q":{"nested":[null,1.5]}}	[]	[{"id":null,"name":"Oslo","type":"CITY"}]	{"call_id":"success"}
c840ee74-3df8-52f4-b1b4-be93fbe82678	f3f5fa32-44f4-5ee9-9681-5aca036a53f2	2026-01-01 00:00:00.123456+00	\N	2	book	error	e4586fab-71d8-5fb4-a89e-52c4fde40aa1	it broke	{"q":{"nested":[null,1.5]}}	"a␀中文"	[{"id":null,"name":"Oslo","type":"CITY"}]	{"call_id":"error"}
198db6b5-2c9e-5cad-9010-ab64271f879a	aa01e325-b717-5abc-9480-17209ce38715	2026-01-02 00:00:00+00	\N	1	sh	error	\N	Exit code 1\nsrc/a.py:3: in <module>\nModuleNotFoundError: No module named 'boto3'\nmake: *** [all] Error 1	{"command":"make"}	\N	\N	\N
cd3f3f65-6124-5162-8c8c-b961963243f5	174a8634-5b2c-5495-92b4-95455e6a6fbc	2026-01-02 00:00:00+00	\N	1	sh	success	\N	\N	{"command":"pip install boto3"}	\N	\N	\N
baf976b6-372f-55d1-a681-61717ec6f210	a495c8ab-59c1-5162-80fb-e8d61424f27b	2026-01-02 00:00:00+00	\N	1	sh	success	\N	\N	{"command":"make"}	\N	\N	\N
8d441a97-5e3a-5cbc-a6e0-adb8805e7e72	b870546b-302b-598a-b07f-265b2baa25e7	2026-01-03 00:00:00+00	\N	1	sh	error	\N	Exit code 1\nsrc/a.py:3: in <module>\nModuleNotFoundError: No module named 'boto3'\nmake: *** [all] Error 1	{"command":"make"}	\N	\N	\N
5e7ae77a-627d-5efb-8e62-507271c2d776	c9aa5b0d-5a6d-5fda-984c-ff22bd50b938	2026-01-03 00:00:00+00	\N	1	sh	success	\N	\N	{"command":"pip install boto3"}	\N	\N	\N
ef483d9d-56ca-540e-916b-1905c0dec180	40e29776-dd22-56d4-b359-77d58c6121ba	2026-01-03 00:00:00+00	\N	1	sh	success	\N	\N	{"command":"make"}	\N	\N	\N
\.
COPY graded.documents (kind, id, revision, text) FROM stdin;
\.
COPY graded.failure_totals (whose, kind, echoes_words, errors, recovered, tool_name, pattern) FROM stdin;
3566606891702556142	3797691853180842823	0	2	2	sh	ModuleNotFoundError: No module named 'boto3'
2742997646386013800	2604116476045811993	0	2	0	book	it broke
7787423734689827207	3797691853180842823	0	2	2	sh	ModuleNotFoundError: No module named 'boto3'
4175549177352510103	2604116476045811993	0	2	0	book	it broke
2297840802758884607	2604116476045811993	0	2	0	book	it broke
0	3797691853180842823	0	2	2	sh	ModuleNotFoundError: No module named 'boto3'
0	2604116476045811993	0	2	0	book	it broke
6732141140021484649	3797691853180842823	0	2	2	sh	ModuleNotFoundError: No module named 'boto3'
\.
COPY graded.leases (id, holder, expires_at) FROM stdin;
\.
COPY graded.passage_vectors (id, text_hash, embedding) FROM stdin;
79e77916-7831-a1c6-c800-812d3127be4d	d1473a5b-d211-20fb-1dc4-2a17abb41fcf	{0,0,-0.39315286,-0.08940488,0.6596024,0.5099675,-0.20476235,0.31680876}
e87b9767-a265-e71a-ab66-27ab09c89bb5	b59499c6-5cb4-0e43-aaf8-c1a8fe003103	{0,0,-0.19060767,-0.32167277,-0.052390996,0.85458905,0.3173991,0.16243728}
\.
COPY graded.passages (id, trace_id, created_at, step_number, vector_id, mark, text) FROM stdin;
61b99c8a-a5ec-5dcc-8c9e-0a7be9ee6120	7ccb7bf6-262b-51de-bbaf-872d37079a13	2026-01-01 00:00:00.123456+00	\N	79e77916-7831-a1c6-c800-812d3127be4d	\N	done
73003c4c-60a8-5dec-a975-ce8582fc930f	7ccb7bf6-262b-51de-bbaf-872d37079a13	2026-01-01 00:00:00.123456+00	\N	e87b9767-a265-e71a-ab66-27ab09c89bb5	\N	Ask first.
\.
COPY graded.run_entries (trace_id, tool_calls, prompt_tokens, completion_tokens, length, terms, words) FROM stdin;
361fa528-ef9f-5674-81d2-c37be49351ee	2	0	0	42	{927625465,2171536729,3472732578,3856696329,6473632745,6524985529,7339845073,7427451681,8021993161,11072362794,11137123649,12084799929,14170434841,15601962249,17698356668,17809628530,18876475761,20592136009,21817964961,22050544265,22922794826,23612336673,24097238817,24285470009,26122620865,26269785929,27366594953,28698137689,30335479921,30791209145,31234847257,32108979889,32883700026,33966319457}	\\x1f4ee906abe02d1034b6df198110bc1c7d793b30176c9d30baa4af3664bd5637d9bcc43b25db7e52a860fa5237ed095aa3f59369a1613e74b7efdc83ae2bb1842e05a48ce9616c9934778ea251134aa4e9c2c9aa44f5ecafe4d589b3a7dbf0b4f8f1a0c2e9a3b9c331a3e5cb8b5ad1d50e5604e2179269e543beb7e8d6043bef27ae00f5ec9c11fd0000000000000000000100000000010000000000000000000000000000000000000001010201000000000100010100000302010001000201000100000101000001010200
7ccb7bf6-262b-51de-bbaf-872d37079a13	2	0	0	45	{927625465,2171536729,3472732578,3856696329,6473632745,6524985529,7339845073,7427451681,8021993161,11072362794,11137123649,12084799929,13979047681,14170434841,15601962249,17698356666,17809628530,18876475761,19655520953,20592136009,21817964961,22050544265,22922794826,23612336673,24097238817,24285470009,24381361009,26269785929,27366594953,28698137689,30335479921,30791209145,31234847257,32108979889,32864401675,32883700026,33966319457}	\\x1f4ee906abe02d1034b6df198110bc1c7d793b30176c9d30baa4af3664bd5637d9bcc43b25db7e52a860fa5237ed095ae0ea2668a3f59369a1613e74b7efdc83ae2bb1842e05a48c57ee7192e9616c9934778ea251134aa4e9c2c9aa44f5ecafe4d589b3a7dbf0b46ec1a7b5e9a3b9c331a3e5cb8b5ad1d50e5604e2179269e543beb7e8d6043bef21dfdbf427ae00f5ec9c11fd0000000000000000000100000000000000000000000000000000000000000000000001000001010201000000000100010101000002020101000100020100010000010100000101010200
867a662a-017c-5228-848d-9fa5369887c6	3	0	0	57	{890670338,1629565250,1791188393,2599266993,3196673249,3249274401,3596858226,4361359761,4482193945,6414527433,7029796137,7926927193,7931662057,8430177545,9047725217,9562821769,9777386682,10675586177,11494539945,11522513009,12451850241,12598502281,12788392233,12874707569,12920628329,13913637113,14583133257,14740124889,15284462649,15983019201,16981138689,17698356668,18526576601,19165304482,19832534849,19869212785,20999688097,23021045193,24070071089,24404648073,25451534042,26122620865,26382071929,28018558057,31234847257,31439690161,32246337025,33318101457}	\\xa0d1a2062826240cb56b580d56b55d139c2bd117c47f35186e76cc1a32a27e20431b652179bdca2fa5456034eb690f3bdd71183ba149cf3e942a694391a23f4797e2d84890108a4f5518a4550e73d9550005c65c71bcdd5d25ec475f4e8eec5f8d2444601f28aa67891ea76c9b8ed26d87cce07198301577a0f3847eb7efdc83fba3088ad4eaca8ee88ec3930e840994f4b9759cb92885ab660456b3112cd4b5dbf2a0bdf8f1a0c20fcf8fc48d28c1d043beb7e836733eeac00141f03a3c3df8000000000000000000000000000000000000000000000000000000000000000100000000000000000100000000000000030200000000030000010001010000010201000001010001010100010101000200030001010000010000000001000000
f7434564-ade6-588c-9ced-dd01a3022864	3	0	0	57	{890670338,1629565250,1791188393,2599266993,3196673249,3249274401,3596858226,4361359761,4482193945,6414527433,7029796137,7926927193,7931662057,8430177545,9047725217,9562821769,9777386682,10675586177,11494539945,11522513009,12451850241,12598502281,12788392233,12874707569,12920628329,13913637113,14583133257,14740124889,15284462649,15983019201,16981138689,17698356668,18526576601,19165304482,19832534849,19869212785,20999688097,23021045193,24070071089,24404648073,25451534042,26122620865,26382071929,28018558057,31234847257,31439690161,32246337025,33318101457}	\\xa0d1a2062826240cb56b580d56b55d139c2bd117c47f35186e76cc1a32a27e20431b652179bdca2fa5456034eb690f3bdd71183ba149cf3e942a694391a23f4797e2d84890108a4f5518a4550e73d9550005c65c71bcdd5d25ec475f4e8eec5f8d2444601f28aa67891ea76c9b8ed26d87cce07198301577a0f3847eb7efdc83fba3088ad4eaca8ee88ec3930e840994f4b9759cb92885ab660456b3112cd4b5dbf2a0bdf8f1a0c20fcf8fc48d28c1d043beb7e836733eeac00141f03a3c3df8000000000000000000000000000000000000000000000000000000000000000100000000000000000100000000000000030200000000030000010001010000010201000001010001010100010101000200030001010000010000000001000000
\.
COPY graded.run_facets (trace_id, facet, name) FROM stdin;
361fa528-ef9f-5674-81d2-c37be49351ee	6944012390898826133	4861141366186083448
361fa528-ef9f-5674-81d2-c37be49351ee	4534123022273927317	9157530023984571681
361fa528-ef9f-5674-81d2-c37be49351ee	826142936541654924	8544002793359038888
361fa528-ef9f-5674-81d2-c37be49351ee	3751519316641926831	7447216566748842389
361fa528-ef9f-5674-81d2-c37be49351ee	8709130876489087206	3261492752251409359
361fa528-ef9f-5674-81d2-c37be49351ee	7287075031795561812	4861141366186083448
361fa528-ef9f-5674-81d2-c37be49351ee	3138530784116698186	3261492752251409359
361fa528-ef9f-5674-81d2-c37be49351ee	6462426271126888952	8829041399572618773
7ccb7bf6-262b-51de-bbaf-872d37079a13	6944012390898826133	4861141366186083448
7ccb7bf6-262b-51de-bbaf-872d37079a13	6807112346087542225	2648963724388021966
7ccb7bf6-262b-51de-bbaf-872d37079a13	7626306114553335969	9157530023984571681
7ccb7bf6-262b-51de-bbaf-872d37079a13	826142936541654924	8544002793359038888
7ccb7bf6-262b-51de-bbaf-872d37079a13	3751519316641926831	7447216566748842389
7ccb7bf6-262b-51de-bbaf-872d37079a13	8709130876489087206	3261492752251409359
7ccb7bf6-262b-51de-bbaf-872d37079a13	7287075031795561812	4861141366186083448
7ccb7bf6-262b-51de-bbaf-872d37079a13	2439156269167417000	3261492752251409359
7ccb7bf6-262b-51de-bbaf-872d37079a13	6462426271126888952	8829041399572618773
867a662a-017c-5228-848d-9fa5369887c6	2148810857699190008	4861141366186083448
867a662a-017c-5228-848d-9fa5369887c6	2105942231404271278	8544002793359038888
867a662a-017c-5228-848d-9fa5369887c6	3213826804091713214	5130273407619299768
867a662a-017c-5228-848d-9fa5369887c6	2603973498932919957	8829041399572618773
867a662a-017c-5228-848d-9fa5369887c6	9210478317957900195	9157530023984571681
f7434564-ade6-588c-9ced-dd01a3022864	2148810857699190008	4861141366186083448
f7434564-ade6-588c-9ced-dd01a3022864	2105942231404271278	8544002793359038888
f7434564-ade6-588c-9ced-dd01a3022864	3213826804091713214	5130273407619299768
f7434564-ade6-588c-9ced-dd01a3022864	2603973498932919957	8829041399572618773
f7434564-ade6-588c-9ced-dd01a3022864	9210478317957900195	9157530023984571681
\.
COPY graded.run_failures (trace_id, kind, whose, started_at, errors, recovered, echoes_words, tool_name, pattern, scope, fix) FROM stdin;
361fa528-ef9f-5674-81d2-c37be49351ee	2604116476045811993	2742997646386013800	2026-01-01 00:01:00.123456+00	1	0	f	book	it broke	2297840802758884607	\N
7ccb7bf6-262b-51de-bbaf-872d37079a13	2604116476045811993	2742997646386013800	2026-01-01 00:00:00.123456+00	1	0	f	book	it broke	2297840802758884607	\N
867a662a-017c-5228-848d-9fa5369887c6	3797691853180842823	3566606891702556142	2026-01-02 00:00:00+00	1	1	f	sh	ModuleNotFoundError: No module named 'boto3'	7787423734689827207	8667045404535766709
f7434564-ade6-588c-9ced-dd01a3022864	3797691853180842823	3566606891702556142	2026-01-03 00:00:00+00	1	1	f	sh	ModuleNotFoundError: No module named 'boto3'	7787423734689827207	8667045404535766709
\.
COPY graded.run_totals (runs, length) FROM stdin;
4	201
\.
COPY graded.step_vectors (id, text_hash, embedding) FROM stdin;
07407841-45d5-9b7d-d057-fa0d432c216a	1ba3638c-fc56-3f3e-6f24-519badcc5baf	{1,0,0,0,0,0,0,0}
c813a920-99d4-9f8c-6448-ff606adf42f1	7eeed4b2-2c00-2e9f-3c31-60246df89e38	{0.9998477,0.017452406,0,0,0,0,0,0}
\.
COPY graded.steps (id, trace_id, created_at, step_number, generate_embedding, vector_id, mark, thought, action, observation, metadata) FROM stdin;
26202255-5035-59b4-83c0-96cf37d17e14	361fa528-ef9f-5674-81d2-c37be49351ee	2026-01-01 00:01:00.123456+00	1	t	c813a920-99d4-9f8c-6448-ff606adf42f1	\N	@1 think	act	see	{"content":"said"}
cff9c77d-b497-5c4b-a9e5-4ed12487be4a	361fa528-ef9f-5674-81d2-c37be49351ee	2026-01-01 00:01:00.123456+00	2	t	\N	\N	\N	\N	\N	\N
f3f5fa32-44f4-5ee9-9681-5aca036a53f2	7ccb7bf6-262b-51de-bbaf-872d37079a13	2026-01-01 00:00:00.123456+00	1	t	07407841-45d5-9b7d-d057-fa0d432c216a	\N	@0 think	act	see	{"content":"said"}
80c29dad-0c72-5905-ac47-35b9b200a6bd	7ccb7bf6-262b-51de-bbaf-872d37079a13	2026-01-01 00:00:00.123456+00	2	t	\N	\N	\N	\N	\N	\N
aa01e325-b717-5abc-9480-17209ce38715	867a662a-017c-5228-848d-9fa5369887c6	2026-01-02 00:00:00+00	1	t	\N	\N	\N	\N	\N	\N
174a8634-5b2c-5495-92b4-95455e6a6fbc	867a662a-017c-5228-848d-9fa5369887c6	2026-01-02 00:00:00+00	2	t	\N	\N	\N	\N	\N	\N
a495c8ab-59c1-5162-80fb-e8d61424f27b	867a662a-017c-5228-848d-9fa5369887c6	2026-01-02 00:00:00+00	3	t	\N	\N	\N	\N	\N	\N
b870546b-302b-598a-b07f-265b2baa25e7	f7434564-ade6-588c-9ced-dd01a3022864	2026-01-03 00:00:00+00	1	t	\N	\N	\N	\N	\N	\N
c9aa5b0d-5a6d-5fda-984c-ff22bd50b938	f7434564-ade6-588c-9ced-dd01a3022864	2026-01-03 00:00:00+00	2	t	\N	\N	\N	\N	\N	\N
40e29776-dd22-56d4-b359-77d58c6121ba	f7434564-ade6-588c-9ced-dd01a3022864	2026-01-03 00:00:00+00	3	t	\N	\N	\N	\N	\N	\N
\.
COPY graded.store_format (version, id, embedder, dimensions) FROM stdin;
2	0a8ac7e6-56c6-4288-8572-4f6eb0d21195	angles	8
\.
COPY graded.tool_counts (tool, slot, total_calls, successful_calls, failed_calls, timed_calls, total_duration_ms) FROM stdin;
-7995889175755213012	0	2	0	2	0	0
1509533482489967175	0	6	4	2	0	0
-5001889539123331215	0	2	2	0	2	24
\.
COPY graded.trace_vectors (id, text_hash, embedding) FROM stdin;
07407841-45d5-9b7d-d057-fa0d432c216a	027bb87a-be2d-c8f4-3528-687de1f35524	{1,0,0,0,0,0,0,0}
c813a920-99d4-9f8c-6448-ff606adf42f1	2552eace-572c-fd71-92ce-8e4a0108ea2f	{0.9998477,0.017452406,0,0,0,0,0,0}
\.
COPY graded.traces (id, started_at, completed_at, graded_at, success, generate_embedding, vector_id, mark, session_id, user_identifier, error_kind, triggered_by_message_id, task, outcome, lesson, metrics, related_entities, metadata) FROM stdin;
361fa528-ef9f-5674-81d2-c37be49351ee	2026-01-01 00:01:00.123456+00	2026-01-01 00:01:01.123456+00	\N	f	f	\N	\N	session 1	user	kind	message-1	@1 task	done	\N	{"cost":0.5}	[{"id":"e1","name":null,"type":null}]	{"model":"m"}
7ccb7bf6-262b-51de-bbaf-872d37079a13	2026-01-01 00:00:00.123456+00	2026-01-01 00:00:01.123456+00	2026-01-01 00:00:01.123456+00	t	t	07407841-45d5-9b7d-d057-fa0d432c216a	\N	session 0	user	kind	message-1	@0 task	done	Ask first.	{"cost":0.5}	[{"id":"e1","name":null,"type":null}]	{"model":"m"}
867a662a-017c-5228-848d-9fa5369887c6	2026-01-02 00:00:00+00	\N	\N	\N	t	c813a920-99d4-9f8c-6448-ff606adf42f1	\N	s	ann	\N	\N	@1 build	\N	\N	\N	\N	{"scope":"shop"}
f7434564-ade6-588c-9ced-dd01a3022864	2026-01-03 00:00:00+00	\N	\N	\N	t	c813a920-99d4-9f8c-6448-ff606adf42f1	\N	s	ann	\N	\N	@1 build	\N	\N	\N	\N	{"scope":"shop"}
\.
COPY graded.unindexed (trace_id, change) FROM stdin;
\.
COPY graded.word_totals (word, runs) FROM stdin;
115953183	2
3848901143	2
3420824369	2
1130965652	2
3297758991	2
406159300	2
3035683751	2
1997877400	2
560274243	2
324908374	2
1609338446	2
111333792	2
1574812785	2
2315822075	2
801815929	2
2574017001	2
2877630649	2
3791934990	2
2212294583	4
2483651598	2
991457757	2
3050581009	2
434091572	2
2865349353	2
223898549	2
1384045349	2
3047670126	1
1739204639	2
449607278	2
3008758886	2
3502319757	2
3587267211	2
1510599991	2
2395663060	2
2624961012	2
1822891657	2
482087041	2
815623191	2
1436817493	2
2951542084	2
1053772193	2
203695656	2
809204093	2
4108050209	1
399584156	2
1747380960	1
2122642336	2
1002749145	2
1392140456	2
4164762682	2
3181441755	2
2456940119	1
3283723241	2
1615078541	2
1556481280	2
928431460	2
878724517	2
3929961270	2
1910557831	2
2727245620	2
1195352721	2
2359559470	2
3012154852	2
1950245281	2
4030792128	2
2226203566	2
1842515611	2
3265327608	3
1771304355	2
1598549029	2
4245789932	2
4110462503	2
1222173335	2
990865899	2
271442091	2
1440314126	2
3904355907	4
4013622486	2
917480634	2
2479066856	2
1334448272	2
2756318033	2
545169970	2
\.
ALTER TABLE ONLY graded.calls
    ADD CONSTRAINT calls_pkey PRIMARY KEY (id);
ALTER TABLE ONLY graded.calls
    ADD CONSTRAINT calls_step_id_call_number_key UNIQUE (step_id, call_number);
ALTER TABLE ONLY graded.documents
    ADD CONSTRAINT documents_pkey PRIMARY KEY (kind, id);
ALTER TABLE ONLY graded.failure_totals
    ADD CONSTRAINT failure_totals_pkey PRIMARY KEY (whose, kind);
ALTER TABLE ONLY graded.leases
    ADD CONSTRAINT leases_pkey PRIMARY KEY (id);
ALTER TABLE ONLY graded.passage_vectors
    ADD CONSTRAINT passage_vectors_pkey PRIMARY KEY (id);
ALTER TABLE ONLY graded.passages
    ADD CONSTRAINT passages_pkey PRIMARY KEY (id);
ALTER TABLE ONLY graded.run_entries
    ADD CONSTRAINT run_entries_pkey PRIMARY KEY (trace_id);
ALTER TABLE ONLY graded.run_facets
    ADD CONSTRAINT run_facets_pkey PRIMARY KEY (trace_id, facet);
ALTER TABLE ONLY graded.run_failures
    ADD CONSTRAINT run_failures_pkey PRIMARY KEY (trace_id, kind);
ALTER TABLE ONLY graded.step_vectors
    ADD CONSTRAINT step_vectors_pkey PRIMARY KEY (id);
ALTER TABLE ONLY graded.steps
    ADD CONSTRAINT steps_pkey PRIMARY KEY (id);
ALTER TABLE ONLY graded.steps
    ADD CONSTRAINT steps_trace_id_step_number_key UNIQUE (trace_id, step_number);
ALTER TABLE ONLY graded.tool_counts
    ADD CONSTRAINT tool_counts_pkey PRIMARY KEY (tool, slot);
ALTER TABLE ONLY graded.trace_vectors
    ADD CONSTRAINT trace_vectors_pkey PRIMARY KEY (id);
ALTER TABLE ONLY graded.traces
    ADD CONSTRAINT traces_pkey PRIMARY KEY (id);
ALTER TABLE ONLY graded.unindexed
    ADD CONSTRAINT unindexed_pkey PRIMARY KEY (trace_id);
ALTER TABLE ONLY graded.word_totals
    ADD CONSTRAINT word_totals_pkey PRIMARY KEY (word);
CREATE INDEX calls_by_tool ON graded.calls USING btree (hashtextextended(tool_name, (0)::bigint), created_at);
CREATE INDEX documents_by_revision ON graded.documents USING btree (kind, revision);
CREATE INDEX entries_by_term ON graded.run_entries USING gin (terms) WITH (fastupdate=off);
CREATE INDEX facets_by_value ON graded.run_facets USING btree (facet);
CREATE INDEX failures_by_kind ON graded.run_failures USING btree (kind, ((recovered > 0)), started_at, trace_id);
CREATE INDEX failures_by_scope ON graded.run_failures USING btree (scope, kind, ((recovered > 0)), started_at, trace_id);
CREATE INDEX failures_by_user ON graded.run_failures USING btree (whose, kind, ((recovered > 0)), started_at, trace_id);
CREATE INDEX failures_by_user_and_scope ON graded.run_failures USING btree (((whose # scope)), kind, ((recovered > 0)), started_at, trace_id);
CREATE INDEX passage_neighbours ON graded.passage_vectors USING hnsw (((embedding)::public.halfvec(8)) public.halfvec_ip_ops) WITH (ef_construction='200');
CREATE INDEX passage_vectors_text_hash_idx ON graded.passage_vectors USING btree (text_hash);
CREATE INDEX passages_by_mark ON graded.passages USING btree (mark) WHERE (mark IS NOT NULL);
CREATE INDEX passages_by_trace ON graded.passages USING btree (trace_id);
CREATE INDEX passages_by_vector ON graded.passages USING btree (vector_id, created_at, id) WHERE (vector_id IS NOT NULL);
CREATE INDEX step_neighbours ON graded.step_vectors USING hnsw (((embedding)::public.halfvec(8)) public.halfvec_ip_ops) WITH (ef_construction='200');
CREATE INDEX step_vectors_text_hash_idx ON graded.step_vectors USING btree (text_hash);
CREATE INDEX steps_by_mark ON graded.steps USING btree (mark) WHERE (mark IS NOT NULL);
CREATE INDEX steps_by_vector ON graded.steps USING btree (vector_id, created_at, id) WHERE (vector_id IS NOT NULL);
CREATE INDEX totals_with_echoes ON graded.failure_totals USING btree (whose) WHERE (echoes_words > 0);
CREATE INDEX trace_neighbours ON graded.trace_vectors USING hnsw (((embedding)::public.halfvec(8)) public.halfvec_ip_ops) WITH (ef_construction='200');
CREATE INDEX trace_vectors_text_hash_idx ON graded.trace_vectors USING btree (text_hash);
CREATE INDEX traces_by_end ON graded.traces USING btree (completed_at DESC NULLS LAST, id DESC);
CREATE INDEX traces_by_mark ON graded.traces USING btree (mark) WHERE (mark IS NOT NULL);
CREATE INDEX traces_by_session ON graded.traces USING btree ("left"(session_id, 500), started_at, id);
CREATE INDEX traces_by_start ON graded.traces USING btree (started_at, id);
CREATE INDEX traces_by_success ON graded.traces USING btree (success, started_at, id);
CREATE INDEX traces_by_user ON graded.traces USING btree ("left"(COALESCE(user_identifier, ''::text), 500), started_at, id);
CREATE INDEX traces_by_vector ON graded.traces USING btree (vector_id, started_at, id) WHERE (vector_id IS NOT NULL);
CREATE TRIGGER count_added AFTER INSERT ON graded.calls REFERENCING NEW TABLE AS changed FOR EACH STATEMENT EXECUTE FUNCTION graded.count_calls('1');
CREATE TRIGGER count_added AFTER INSERT ON graded.run_entries REFERENCING NEW TABLE AS changed FOR EACH STATEMENT EXECUTE FUNCTION graded.count_entries('1');
CREATE TRIGGER count_added AFTER INSERT ON graded.run_failures REFERENCING NEW TABLE AS changed FOR EACH STATEMENT EXECUTE FUNCTION graded.count_failures('1');
CREATE TRIGGER count_changed AFTER UPDATE ON graded.calls REFERENCING NEW TABLE AS changed FOR EACH STATEMENT EXECUTE FUNCTION graded.count_calls('1');
CREATE TRIGGER uncount_changed AFTER UPDATE ON graded.calls REFERENCING OLD TABLE AS changed FOR EACH STATEMENT EXECUTE FUNCTION graded.count_calls('-1');
CREATE TRIGGER uncount_deleted AFTER DELETE ON graded.calls REFERENCING OLD TABLE AS changed FOR EACH STATEMENT EXECUTE FUNCTION graded.count_calls('-1');
CREATE TRIGGER uncount_deleted AFTER DELETE ON graded.run_entries REFERENCING OLD TABLE AS changed FOR EACH STATEMENT EXECUTE FUNCTION graded.count_entries('-1');
CREATE TRIGGER uncount_deleted AFTER DELETE ON graded.run_failures REFERENCING OLD TABLE AS changed FOR EACH STATEMENT EXECUTE FUNCTION graded.count_failures('-1');
ALTER TABLE ONLY graded.calls
    ADD CONSTRAINT calls_step_id_fkey FOREIGN KEY (step_id) REFERENCES graded.steps(id) ON DELETE CASCADE;
ALTER TABLE ONLY graded.passages
    ADD CONSTRAINT passages_trace_id_fkey FOREIGN KEY (trace_id) REFERENCES graded.traces(id) ON DELETE CASCADE;
ALTER TABLE ONLY graded.run_entries
    ADD CONSTRAINT run_entries_trace_id_fkey FOREIGN KEY (trace_id) REFERENCES graded.traces(id) ON DELETE CASCADE;
ALTER TABLE ONLY graded.run_facets
    ADD CONSTRAINT run_facets_trace_id_fkey FOREIGN KEY (trace_id) REFERENCES graded.run_entries(trace_id) ON DELETE CASCADE;
ALTER TABLE ONLY graded.run_failures
    ADD CONSTRAINT run_failures_trace_id_fkey FOREIGN KEY (trace_id) REFERENCES graded.run_entries(trace_id) ON DELETE CASCADE;
ALTER TABLE ONLY graded.steps
    ADD CONSTRAINT steps_trace_id_fkey FOREIGN KEY (trace_id) REFERENCES graded.traces(id) ON DELETE CASCADE;
ALTER TABLE ONLY graded.unindexed
    ADD CONSTRAINT unindexed_trace_id_fkey FOREIGN KEY (trace_id) REFERENCES graded.traces(id) ON DELETE CASCADE;
