//! Runs as a SQLite database, for any SQL tool. `schema/export.sql` has its tables.

use std::path::Path;

use anyhow::Result;
use rusqlite::Connection;
use rusqlite::types::Value as Sql;
use serde_json::{Value, json};

use super::Sink;
use crate::audit::{AuditLog, Loaded};
use crate::mask::Masker;
use crate::model::Run;

const SCHEMA: &str = include_str!("../../schema/export.sql");

/// A database that is being written.
pub(super) struct Database {
    db: Connection,
    runs: u64,
}

impl Database {
    pub fn new(path: &Path) -> Result<Self> {
        let db = Connection::open(path)?;
        // The file gets its name only once it is whole, so it needs no journal.
        db.execute_batch(&format!("PRAGMA journal_mode = OFF; BEGIN; {SCHEMA}"))?;
        Ok(Self { db, runs: 0 })
    }

    /// `row` has a member for each column but the two that name the run.
    fn insert(&self, table: &str, run: &Run, mut row: Value) -> Result<()> {
        (row["correlation_id"], row["run"]) = (json!(run.correlation_id), json!(self.runs));
        let (columns, values): (Vec<&str>, Vec<Sql>) =
            row.as_object().into_iter().flatten().map(|(name, it)| (&**name, to_sql(it))).unzip();
        let places = vec!["?"; values.len()].join(", ");
        let sql = format!("INSERT INTO {table} ({}) VALUES ({places})", columns.join(", "));
        self.db.prepare_cached(&sql)?.execute(rusqlite::params_from_iter(values))?;
        Ok(())
    }
}

fn to_sql(value: &Value) -> Sql {
    match value {
        Value::Null => Sql::Null,
        Value::Bool(truth) => Sql::Integer((*truth).into()),
        Value::String(text) => Sql::Text(text.clone()),
        other => other.as_i64().map_or_else(|| Sql::Text(other.to_string()), Sql::Integer),
    }
}

impl Sink for Database {
    fn add(&mut self, _: &AuditLog, Loaded { run, .. }: &Loaded, _: Option<&Masker>) -> Result<()> {
        self.runs += 1;
        let own = json!({
            "status": run.status, "start_time": run.timestamps.start, "end_time": run.timestamps.end,
            "prompt": run.prompt, "reply": run.reply, "llm_model": run.llm_model,
            "llm_calls": run.llm_calls, "input_tokens": run.input_tokens,
            "output_tokens": run.output_tokens, "users": run.facets.users,
            "sessions": run.facets.sessions, "services": run.facets.services,
            "verdict": run.verdict, "assignee": run.assignee, "open": run.open, "sealed": run.sealed,
            "chained": run.chained.map(|it| it.last), "late": run.chained.map(|it| it.late),
            "existed_by": run.chained.and_then(|it| it.existed_by),
        });
        self.insert("runs", run, own)?;
        for it in &run.actions {
            let row = json!({
                "step": it.step, "type": it.name, "result": it.result, "response": it.response,
                "params": (!it.params.is_null()).then(|| it.params.to_string()),
                "retry_of": it.retry_of,
            });
            self.insert("actions", run, row)?;
        }
        for it in &run.ledger {
            let row = json!({
                "step": it.step, "id": it.id, "kind": it.kind, "subject": it.subject,
                "amount": it.amount, "currency": it.currency, "state": it.state,
                "evidence": it.evidence, "ledger": it.ledger, "time": it.time,
                "idempotency_key": it.idempotency_key, "service": it.service, "replayed": it.replayed,
            });
            self.insert("effects", run, row)?;
        }
        for it in &run.findings {
            let cause = it.cause.as_ref();
            let row = json!({
                "rule": it.rule, "severity": it.severity, "doubt": it.doubt, "summary": it.summary,
                "owner": it.owner, "cause": cause.map(|it| &it.id), "tool": cause.map(|it| &it.tool),
                "at_stake": it.at_stake, "verdict": it.verdict.as_ref().map(|it| &it.word),
                "open": it.is_open(),
            });
            self.insert("findings", run, row)?;
        }
        run.notes.iter().try_for_each(|note| self.insert("notes", run, json!(note)))
    }

    fn finish(self: Box<Self>, _: &AuditLog) -> Result<()> {
        Ok(self.db.execute_batch("COMMIT")?)
    }
}
