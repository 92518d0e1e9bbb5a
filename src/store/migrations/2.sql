-- A trial is kept under the prober '', and its `announcement` means nothing.
ALTER TABLE runs ADD COLUMN origin TEXT NOT NULL DEFAULT 'operator';
-- Milliseconds since 1970.
ALTER TABLE runs ADD COLUMN started_at INTEGER NOT NULL DEFAULT 0;
ALTER TABLE runs ADD COLUMN calls INTEGER NOT NULL DEFAULT 0;
ALTER TABLE runs ADD COLUMN summary TEXT;

UPDATE runs SET
    started_at = (
        SELECT 1000 * unixepoch(CAST(leaf AS TEXT) ->> 'issued_at') FROM log
        WHERE log.prober = runs.prober AND position = announcement
    ),
    calls = (SELECT count(*) FROM answers WHERE run = runs.id);

UPDATE runs SET summary = (
    SELECT json_object(
        'verdict', closing.verdict,
        'counts', json_object(
            'passed', count(*) FILTER (WHERE outcome = 'passed'),
            'failed', count(*) FILTER (WHERE outcome = 'failed'),
            'errors', count(*) FILTER (WHERE outcome NOT IN ('passed', 'failed'))
        ),
        'distinct_tasks', count(DISTINCT task) FILTER (WHERE outcome IS NOT NULL)
    )
    FROM (
        SELECT answer ->> 'outcome' AS outcome, json_extract(answer, '$.prompt', '$.expected') AS task
        FROM answers WHERE run = runs.id
    )
)
FROM (
    SELECT CAST(leaf AS TEXT) ->> '$.plan.run_id' AS id, CAST(leaf AS TEXT) ->> 'verdict' AS verdict
    FROM log WHERE kind IN ('result', 'abort')
) AS closing
WHERE closing.id = runs.id;

CREATE INDEX runs_by_start ON runs (started_at);

-- What each battery's tasks look like, so that a surface can be queried without its file.
CREATE TABLE outlines (
    battery TEXT PRIMARY KEY,
    outline TEXT NOT NULL
) STRICT;

-- What each agent said of itself when it was last probed (PBR-2).
CREATE TABLE claims (
    agent TEXT PRIMARY KEY,
    claims TEXT NOT NULL
) STRICT;

CREATE TRIGGER log_is_never_changed BEFORE UPDATE OF leaf ON log
BEGIN SELECT raise(ABORT, 'the log is append-only (PBR-1)'); END;

CREATE TRIGGER log_is_never_cut BEFORE DELETE ON log
BEGIN SELECT raise(ABORT, 'the log is append-only (PBR-1)'); END;
