-- index/*/runs.db. All of it is computed from the chain, and it has no migrations: a release that
-- changes it builds a new one. Lists of positions are ascending, and stored as varint differences.
-- A blob that is called compact is JSON in a zstd frame; see src/index/compact.rs.

CREATE TABLE state (
    only INTEGER PRIMARY KEY CHECK (only = 1),
    -- Names the folder of the text index that goes with this file.
    epoch TEXT NOT NULL,
    -- Records before this position were taken in. The link is that of the last one.
    position INTEGER NOT NULL,
    link BLOB NOT NULL,
    -- Counts changes to runs, so that the text index can say which it has seen.
    generation INTEGER NOT NULL,
    -- Erased content may linger in some file until this is cleared.
    unscrubbed INTEGER NOT NULL,
    -- When the last record that was taken in was chained.
    time INTEGER,
    -- The last erasure before this index began. What that and earlier ones erased was never taken in.
    erased_before INTEGER
) STRICT;

-- Records that were chained long after the one before them, or long before it, with both times.
CREATE TABLE jumps (position INTEGER PRIMARY KEY, earlier INTEGER NOT NULL, later INTEGER NOT NULL) STRICT;

-- A trace, or the records that have a correlation id and no trace. See src/index/trace_groups.rs.
CREATE TABLE trace_groups (
    name BLOB NOT NULL UNIQUE,
    members BLOB NOT NULL,
    -- The first member that is not yet divided among runs, when it was chained, and how many there are.
    unsettled_from INTEGER,
    unsettled_since INTEGER,
    unsettled INTEGER NOT NULL,
    settled INTEGER NOT NULL,
    last INTEGER NOT NULL,
    -- When its last member was chained.
    touched INTEGER NOT NULL,
    has_root INTEGER NOT NULL,
    -- A settled member has a correlation id, so links move nothing.
    has_id INTEGER NOT NULL,
    -- The unsettled members could go to any run. If not, they go to its parts or to those in `awaited`.
    may_go_anywhere INTEGER NOT NULL
) STRICT;
CREATE INDEX trace_groups_unsettled ON trace_groups (last) WHERE unsettled_from IS NOT NULL;

-- The runs that the unsettled members of a trace group name. Other runs are sealed meanwhile.
CREATE TABLE awaited (id TEXT NOT NULL, trace_group INTEGER NOT NULL, PRIMARY KEY (id, trace_group)) STRICT, WITHOUT ROWID;
CREATE INDEX awaited_by_trace_group ON awaited (trace_group);

-- One trace group's members of one run. Heads are those whose parent is in another run.
CREATE TABLE run_parts (
    run INTEGER NOT NULL,
    trace_group INTEGER NOT NULL,
    members BLOB NOT NULL,
    heads BLOB NOT NULL,
    PRIMARY KEY (run, trace_group)
) STRICT, WITHOUT ROWID;
CREATE INDEX run_parts_of_trace_group ON run_parts (trace_group);

-- Spans that send a message, each with its run. A trace that links to one may join that run.
CREATE TABLE producers (
    trace BLOB NOT NULL,
    span BLOB NOT NULL,
    run TEXT NOT NULL,
    hops INTEGER NOT NULL,
    since INTEGER,
    PRIMARY KEY (trace, span)
) STRICT, WITHOUT ROWID;

-- The spans that trace groups with no correlation id link to, whether or not those have arrived.
CREATE TABLE links (
    trace BLOB NOT NULL,
    span BLOB NOT NULL,
    trace_group INTEGER NOT NULL,
    PRIMARY KEY (trace, span, trace_group)
) STRICT, WITHOUT ROWID;
CREATE INDEX links_of_trace_group ON links (trace_group);

CREATE TABLE runs (
    number INTEGER PRIMARY KEY,
    id TEXT UNIQUE,
    -- The generation at the last change to its members.
    changed INTEGER NOT NULL DEFAULT 0,
    touched INTEGER NOT NULL DEFAULT 0,
    -- When the last record was chained that a reviewer would call news.
    arrived INTEGER NOT NULL DEFAULT 0,
    start INTEGER NOT NULL DEFAULT 0,
    end INTEGER NOT NULL DEFAULT 0,
    -- Null, like the summary, once all its members have moved to other runs.
    status TEXT,
    complete INTEGER NOT NULL DEFAULT 0,
    -- Its members differ from those that its latest seal names.
    unsealed INTEGER NOT NULL DEFAULT 0,
    seal INTEGER,
    erasure INTEGER,
    -- For an erasure of format 1, which does not say when the run happened: when the first and the
    -- last of the records that went with it were chained. 0 until those are known.
    erased_from INTEGER,
    erased_to INTEGER,
    successor INTEGER,
    sealed_members BLOB NOT NULL DEFAULT x'',
    facets TEXT NOT NULL DEFAULT '',
    -- Compact.
    summary BLOB,
    -- The last import or withdrawal that changed its summary. A seal before that is out of date.
    restated INTEGER,
    is_health_check INTEGER NOT NULL DEFAULT 0,
    -- The number of its members when it was last read. A large run is not read again before `rests_until`.
    records INTEGER NOT NULL DEFAULT 0,
    rests_until INTEGER,
    -- The generation at its last reading or seal, by which a server's figures follow it.
    revised INTEGER NOT NULL DEFAULT 0,
    -- What it adds to the metrics; compact.
    sample BLOB
) STRICT;
CREATE INDEX runs_by_start ON runs (start, end, status, arrived, is_health_check) WHERE status IS NOT NULL;
CREATE INDEX runs_by_revision ON runs (revised);
CREATE INDEX runs_by_erasure ON runs (erasure) WHERE erasure IS NOT NULL;
CREATE INDEX runs_by_change ON runs (changed);
CREATE INDEX runs_by_seal ON runs (seal) WHERE seal IS NOT NULL;
CREATE INDEX runs_restated ON runs (number) WHERE restated > seal;
CREATE INDEX runs_unsealed ON runs (touched) WHERE unsealed;
CREATE INDEX runs_unsealed_by_size ON runs (records) WHERE unsealed;

-- Large runs whose row in `runs` is out of date. They are read without the lock, and not too often.
CREATE TABLE deferred (
    run INTEGER PRIMARY KEY,
    -- Its records changed, and not only its neighbours.
    is_changed INTEGER NOT NULL,
    restated INTEGER,
    -- The generation at which it was last put off, and the one at which a reader last took it up.
    marked INTEGER NOT NULL,
    taken INTEGER NOT NULL
) STRICT;

-- What the list of causes reads of every run but erased ones and health checks. It is apart from `runs`, whose rows
-- are too large to go through quickly. `trouble` is JSON, and null without an error or a doubt.
CREATE TABLE setups (
    run INTEGER PRIMARY KEY,
    start INTEGER NOT NULL,
    end INTEGER NOT NULL,
    setup TEXT NOT NULL,
    trouble TEXT
) STRICT;

-- The effects of a run that other runs' findings may rest on; compact.
CREATE TABLE facts (run INTEGER PRIMARY KEY, effects BLOB NOT NULL) STRICT;

-- What each run hands on to the later runs of its session, in three compact parts: failed calls,
-- deeds and authority. Every run of a session has the first. A session is named by a hash.
CREATE TABLE turns (
    session INTEGER NOT NULL,
    part INTEGER NOT NULL,
    start INTEGER NOT NULL,
    tiebreak INTEGER NOT NULL,
    run INTEGER NOT NULL,
    carried BLOB NOT NULL,
    PRIMARY KEY (session, part, start, tiebreak)
) STRICT, WITHOUT ROWID;
CREATE INDEX turns_of_run ON turns (run);

-- Hashes of the keys, entries and effects by which ledger rows and other runs find a run.
CREATE TABLE claims (
    key INTEGER NOT NULL,
    time INTEGER NOT NULL,
    -- A hash of the run's id, which orders equal times whichever run came first.
    tiebreak INTEGER NOT NULL,
    run INTEGER NOT NULL,
    -- How far in time to look for other runs. Null if the claim is for rows alone.
    reach INTEGER,
    -- Rows find it whatever their time.
    is_timeless INTEGER NOT NULL,
    -- Of the effect, to decide between the runs that a row could go to.
    family TEXT NOT NULL,
    id_shape TEXT NOT NULL,
    is_committed INTEGER NOT NULL,
    PRIMARY KEY (key, time, tiebreak)
) STRICT, WITHOUT ROWID;
CREATE INDEX claims_of_run ON claims (run);

-- The states of one entry share `entry`, and go to the same run. A row that does not count has none.
CREATE TABLE ledger_rows (
    position INTEGER PRIMARY KEY,
    entry INTEGER NOT NULL,
    correlation_id TEXT,
    run INTEGER,
    -- It is about something that its run touched, and is of none of its effects.
    is_stray INTEGER NOT NULL,
    -- Some run has, or had, its correlation id or one of its keys. The others need no second look.
    is_sought INTEGER NOT NULL,
    -- Its import, if that is of format 1 and so lists no rows.
    import INTEGER,
    -- Its time and then its keys in `ledger_keys`, 8 bytes each. An erased row no longer says them.
    keys BLOB NOT NULL
) STRICT;
CREATE INDEX ledger_rows_of_entry ON ledger_rows (entry);
CREATE INDEX ledger_rows_of_id ON ledger_rows (correlation_id) WHERE correlation_id IS NOT NULL;
CREATE INDEX ledger_rows_of_run ON ledger_rows (run) WHERE run IS NOT NULL;
CREATE INDEX ledger_rows_of_import ON ledger_rows (import) WHERE import IS NOT NULL;
CREATE INDEX ledger_rows_sought ON ledger_rows (position) WHERE is_sought;

-- The hashes of the claims that each row looks for, with the row's time, or 0.
CREATE TABLE ledger_keys (
    key INTEGER NOT NULL,
    time INTEGER NOT NULL,
    position INTEGER NOT NULL,
    PRIMARY KEY (key, time, position)
) STRICT, WITHOUT ROWID;

-- Each import, by the position of its closing. `source` is that of its bookmark.
CREATE TABLE ledger_imports (position INTEGER PRIMARY KEY, source BLOB, withdrawal INTEGER) STRICT;
CREATE INDEX ledger_imports_of_source ON ledger_imports (source) WHERE source IS NOT NULL;

-- The rows that count, because an import that was not withdrawn lists them. No two ranges touch.
CREATE TABLE counted (first INTEGER PRIMARY KEY, last INTEGER NOT NULL) STRICT;
CREATE VIEW counted_rows AS SELECT * FROM ledger_rows
WHERE position <= (SELECT last FROM counted WHERE first <= position ORDER BY first DESC LIMIT 1);

-- The families of kinds that each ledger has, and how late it books them.
CREATE TABLE holdings (
    number INTEGER PRIMARY KEY,
    ledger TEXT NOT NULL,
    vendor TEXT NOT NULL,
    family TEXT NOT NULL,
    lag INTEGER NOT NULL,
    UNIQUE (ledger, vendor, family, lag)
) STRICT;

-- The periods for which a holding is complete, each with the latest import that says so, and when
-- that was chained. No two overlap.
CREATE TABLE coverage (
    holding INTEGER NOT NULL,
    end INTEGER NOT NULL,
    start INTEGER NOT NULL,
    position INTEGER NOT NULL,
    declared INTEGER NOT NULL,
    PRIMARY KEY (holding, end)
) STRICT, WITHOUT ROWID;

-- Each run whose seal has ever named a ledger row, and so may summarise it.
CREATE TABLE sealed_rows (
    position INTEGER NOT NULL,
    run INTEGER NOT NULL,
    PRIMARY KEY (position, run)
) STRICT, WITHOUT ROWID;

-- Logs with neither a trace nor a correlation id.
CREATE TABLE loose_logs (position INTEGER PRIMARY KEY) STRICT;

-- The buckets of positions that have loose logs or ledger rows. The text index has each one's words
-- as one document, so that an erasure need not read them all.
CREATE TABLE stray_buckets (
    bucket INTEGER PRIMARY KEY,
    -- The generation at its last change, and when its first such record was chained.
    changed INTEGER NOT NULL,
    earliest INTEGER NOT NULL
) STRICT;
CREATE INDEX stray_buckets_by_change ON stray_buckets (changed);

-- The buckets in which an unerased record refers to a source. A source that has none is unused.
CREATE TABLE source_uses (source INTEGER NOT NULL, bucket INTEGER NOT NULL, PRIMARY KEY (source, bucket)) STRICT, WITHOUT ROWID;
