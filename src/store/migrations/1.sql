-- The network's state, one row for each agent, channel, alert and surface.
CREATE TABLE state (
    key TEXT PRIMARY KEY,
    record TEXT NOT NULL
) STRICT;

CREATE TABLE events (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    event TEXT NOT NULL
) STRICT;

-- `epoch` is the agent's count of re-baselinings; a row from an earlier one is never loaded.
CREATE TABLE baselines (
    observer TEXT NOT NULL,
    agent TEXT NOT NULL,
    epoch INTEGER NOT NULL,
    state BLOB NOT NULL,
    PRIMARY KEY (observer, agent)
) STRICT;

-- One Merkle log for each prober. `leaf` is the canonical form of a statement.
CREATE TABLE log (
    sequence INTEGER PRIMARY KEY,
    prober TEXT NOT NULL,
    position INTEGER NOT NULL,
    kind TEXT NOT NULL,
    agent TEXT,
    region TEXT,
    leaf BLOB NOT NULL,
    digest TEXT NOT NULL,
    signatures TEXT NOT NULL,
    UNIQUE (prober, position)
) STRICT;

CREATE INDEX log_by_subject ON log (prober, kind, agent, region, position);
CREATE INDEX log_by_digest ON log (digest);

CREATE TABLE subtrees (
    prober TEXT NOT NULL,
    level INTEGER NOT NULL,
    position INTEGER NOT NULL,
    hash BLOB NOT NULL,
    PRIMARY KEY (prober, level, position)
) STRICT, WITHOUT ROWID;

-- Plans and transcripts are private to the prober.
CREATE TABLE runs (
    sequence INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    prober TEXT NOT NULL,
    agent TEXT NOT NULL,
    plan TEXT NOT NULL,
    announcement INTEGER NOT NULL,
    open INTEGER NOT NULL
) STRICT;

CREATE INDEX runs_by_agent ON runs (prober, agent, sequence);
CREATE INDEX open_runs ON runs (prober) WHERE open;

CREATE TABLE answers (
    sequence INTEGER PRIMARY KEY,
    run TEXT NOT NULL,
    answer TEXT NOT NULL
) STRICT;

CREATE INDEX answers_by_run ON answers (run, sequence);
