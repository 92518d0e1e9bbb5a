-- Retention counts routine events (0) apart from the others (1), and never deletes what operators
-- have done (2).
ALTER TABLE events ADD COLUMN class INTEGER NOT NULL DEFAULT 0;
UPDATE events SET class = 1 + (event ->> 'type' = 'nerve/operator-action')
WHERE id IN (SELECT event FROM history WHERE agent = '');

CREATE INDEX events_by_class ON events (class, id);
CREATE INDEX history_by_event ON history (event);
CREATE INDEX baselines_by_agent ON baselines (agent);

CREATE TRIGGER history_follows_events AFTER DELETE ON events
BEGIN DELETE FROM history WHERE event = old.id; END;

CREATE TRIGGER baselines_follow_agents AFTER DELETE ON state WHEN old.key GLOB 'agent/*'
BEGIN DELETE FROM baselines WHERE agent = substr(old.key, 7); END;

-- In a cluster this store is a copy of the journal. `serial` is an event's number there.
ALTER TABLE events ADD COLUMN serial INTEGER;
CREATE UNIQUE INDEX events_by_serial ON events (serial) WHERE serial IS NOT NULL;

-- One row: how far the copy has come.
CREATE TABLE journal (
    only INTEGER PRIMARY KEY CHECK (only = 1),
    progress TEXT NOT NULL
) STRICT;
