-- Finds the events of one agent: all that are not routine, and every change in its trust.
-- Under the empty name are the events of the whole network that are not routine.
CREATE TABLE history (
    agent TEXT NOT NULL,
    event INTEGER NOT NULL,
    PRIMARY KEY (agent, event)
) STRICT, WITHOUT ROWID;

INSERT INTO history
SELECT '', id FROM events WHERE CASE event ->> 'type'
    WHEN 'nerve/trust-update' THEN event ->> 'trust_score' <= event ->> 'previous'
    WHEN 'nerve/homeostasis-report' THEN event ->> 'changed'
    WHEN 'nerve/recruitment' THEN event ->> 'recruited'
    ELSE event ->> 'type' NOT IN (
        'nerve/would-refuse', 'nerve/context-cleared', 'nerve/cascade-checkpoint',
        'nerve/outcome-feedback', 'nerve/adherence-required'
    )
END;

INSERT OR IGNORE INTO history
SELECT agents.value, events.id FROM events, json_each(events.event, '$.agents') AS agents
WHERE events.event ->> 'type' = 'nerve/trust-update'
    OR events.id IN (SELECT event FROM history WHERE agent = '');
