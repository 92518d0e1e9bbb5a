-- Who asked for a run through the prober service.
ALTER TABLE runs ADD COLUMN client TEXT;
CREATE INDEX runs_by_client ON runs (client, started_at) WHERE client IS NOT NULL;

-- Other probers' results that a surface rests on. `leaf` is the canonical form of the statement.
CREATE TABLE imports (
    digest TEXT PRIMARY KEY,
    agent TEXT NOT NULL,
    region TEXT NOT NULL,
    run_at INTEGER NOT NULL,
    leaf BLOB NOT NULL,
    document TEXT NOT NULL
) STRICT;

CREATE INDEX imports_by_subject ON imports (agent, region, run_at);

-- The canonical form of each battery that was marked public when it was last run.
CREATE TABLE public_batteries (
    digest TEXT PRIMARY KEY,
    battery BLOB NOT NULL
) STRICT;

-- The batteries that each client of the service has registered. The operator's are under ''.
CREATE TABLE uploads (
    sequence INTEGER PRIMARY KEY,
    client TEXT NOT NULL,
    digest TEXT NOT NULL,
    upload TEXT NOT NULL,
    UNIQUE (client, digest)
) STRICT;

-- What each client has asked for. `outcome` is null until the probe has ended.
CREATE TABLE orders (
    id TEXT PRIMARY KEY,
    client TEXT NOT NULL,
    agent TEXT NOT NULL,
    outcome TEXT
) STRICT;

CREATE INDEX runs_by_subject ON runs (agent, sequence);
