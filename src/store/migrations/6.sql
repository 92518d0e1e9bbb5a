-- `baselines.state` is an encrypted envelope from this version on. Encryption needs the network's
-- secret, so the node converts the rows when it starts. The row below is deleted once neither the
-- database file nor the WAL contains a plaintext baseline.
CREATE TABLE pending_baseline_migration (
    only INTEGER PRIMARY KEY CHECK (only = 1)
) STRICT;

INSERT INTO pending_baseline_migration VALUES (1);
