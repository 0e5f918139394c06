-- What `export --format sqlite` writes. Times are RFC 3339 in UTC. Amounts are decimal text, so that
-- no digit is lost: add them up as `sum(CAST(amount AS REAL))`, for each currency. Lists are JSON.

CREATE TABLE runs (
    correlation_id TEXT NOT NULL,
    -- A mask can make two ids alike, so the other tables refer to this.
    run INTEGER PRIMARY KEY,
    status TEXT NOT NULL,
    start_time TEXT,
    end_time TEXT,
    prompt TEXT,
    reply TEXT,
    llm_model TEXT,
    llm_calls INTEGER,
    input_tokens INTEGER,
    output_tokens INTEGER,
    users TEXT NOT NULL,
    sessions TEXT NOT NULL,
    services TEXT NOT NULL,
    verdict TEXT,
    assignee TEXT,
    open INTEGER NOT NULL,
    sealed INTEGER NOT NULL,
    -- When its last span or log was chained, whether that was long after it ended, and by when
    -- an outsider had signed it.
    chained TEXT,
    late INTEGER,
    existed_by TEXT
);

CREATE TABLE actions (
    correlation_id TEXT NOT NULL,
    run INTEGER NOT NULL REFERENCES runs,
    step TEXT NOT NULL,
    type TEXT NOT NULL,
    params TEXT,
    result TEXT NOT NULL,
    response TEXT,
    retry_of TEXT
);

CREATE TABLE effects (
    correlation_id TEXT NOT NULL,
    run INTEGER NOT NULL REFERENCES runs,
    step TEXT NOT NULL,
    id TEXT,
    kind TEXT NOT NULL,
    subject TEXT,
    amount TEXT,
    currency TEXT,
    state TEXT NOT NULL,
    evidence TEXT NOT NULL,
    ledger TEXT,
    time TEXT,
    idempotency_key TEXT,
    service TEXT,
    -- It was made before this run, so a sum must leave it out.
    replayed INTEGER NOT NULL
);

CREATE TABLE findings (
    correlation_id TEXT NOT NULL,
    run INTEGER NOT NULL REFERENCES runs,
    rule TEXT NOT NULL,
    severity TEXT NOT NULL,
    doubt INTEGER NOT NULL,
    summary TEXT NOT NULL,
    owner TEXT,
    cause TEXT,
    tool TEXT,
    at_stake TEXT NOT NULL,
    verdict TEXT,
    open INTEGER NOT NULL
);

CREATE TABLE notes (
    correlation_id TEXT NOT NULL,
    run INTEGER NOT NULL REFERENCES runs,
    time TEXT NOT NULL,
    author TEXT NOT NULL,
    text TEXT NOT NULL,
    verdict TEXT,
    assignee TEXT
);

CREATE INDEX actions_of_run ON actions (run);
CREATE INDEX effects_of_run ON effects (run);
CREATE INDEX findings_of_run ON findings (run);
CREATE INDEX notes_of_run ON notes (run);
