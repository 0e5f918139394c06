-- Format 3 moves contents from blocks, which are in order of arrival, into packs of whole runs. A
-- block then only says which pack has each of its records.

-- One zstd frame around a runproof.v1.Pack. `stretch` is the position after the records that were
-- packed together, and never names another stretch later.
CREATE TABLE packs (
    stretch INTEGER NOT NULL,
    ordinal INTEGER NOT NULL,
    data BLOB NOT NULL,
    PRIMARY KEY (stretch, ordinal)
) STRICT;

-- `erasing` now also holds its row inside a transaction that packs.
DROP TRIGGER blocks_stay;
CREATE TRIGGER blocks_go_only_by_packing BEFORE DELETE ON blocks
WHEN NOT EXISTS (SELECT 1 FROM erasing)
BEGIN SELECT RAISE(ABORT, 'the chain is append-only; use runproof erase'); END;

CREATE TRIGGER packs_change_only_by_erasure BEFORE UPDATE ON packs
WHEN NOT EXISTS (SELECT 1 FROM erasing)
BEGIN SELECT RAISE(ABORT, 'the chain is append-only; use runproof erase'); END;

CREATE TRIGGER packs_go_only_by_packing BEFORE DELETE ON packs
WHEN NOT EXISTS (SELECT 1 FROM erasing)
BEGIN SELECT RAISE(ABORT, 'the chain is append-only; use runproof erase'); END;
