//! The `note` command, which chains a comment, a verdict or an assignment on runs.

use std::process::ExitCode;

use anyhow::{Context as _, Result, ensure};
use serde_json::json;

use super::Context;
use super::output::notice;
use crate::audit::{ListedCause, Runs};
use crate::index::{Field, Query, Search};
use crate::model::{NewNote, Verdict};
use crate::text::count;

/// The arguments of `note`.
#[derive(clap::Args)]
#[command(
    override_usage = "runproof note [OPTIONS] <RUN> [TEXT]...\n       \
        runproof note [OPTIONS] <--cause <ID>|--query <QUERY>> [TEXT]...",
    after_help = "The author is RUNPROOF_USER, else the login name; on a server, the token."
)]
pub struct Note {
    /// The run, unless --cause or --query chooses them; then the note's text
    #[arg(value_name = "RUN> <TEXT")]
    text: Vec<String>,
    /// All the runs that this cause has now; the verdict is on its findings alone
    #[arg(long, value_name = "ID")]
    cause: Option<String>,
    /// All the runs that match now; with --cause, those of its runs
    #[arg(long, allow_hyphen_values = true)]
    query: Option<String>,
    /// A word such as confirmed; resolved and false-alarm close a run, and false-alarm clears it for `check`
    #[arg(long, value_name = "WORD")]
    verdict: Option<String>,
    /// Who is to deal with it; `nobody` takes that back
    #[arg(long, value_name = "NAME")]
    assign: Option<String>,
}

impl Note {
    pub fn run(self, context: &mut Context) -> Result<ExitCode> {
        let mut runs = context.runs()?;
        let Self { text, cause, query, verdict, assign } = self;
        let cause = cause.map(|id| ListedCause::named(runs.causes(&Search::default())?, &id));
        let cause = cause.transpose()?.map(|cause| cause.id);
        let is_of_one = cause.is_none() && query.is_none();
        let (ids, text) = if is_of_one {
            let (run, text) = text.split_first().context("name a run, --cause or --query")?;
            (vec![runs.run(run)?.correlation_id], text)
        } else {
            (matching(&mut *runs, cause.as_deref(), query.as_deref())?, &text[..])
        };
        let note = NewNote { text: text.join(" "), verdict, assign, cause, opinion: false };
        let record = runs.note(&ids, &note)?;
        match note.verdict.as_deref().map(Verdict::spelt).as_deref() {
            Some(Verdict::FALSE_ALARM) if runs.is_masked() => {
                notice("It still fails `check`: only the role `audit` can clear a gate.");
            }
            Some(word) if !Verdict::closes(word) && !context.global.json => {
                notice("That verdict closes nothing; `resolved` and `false-alarm` do.");
            }
            _ => {}
        }
        if is_of_one {
            let id = &ids[0];
            let sentence = format_args!("Chained the note on {id} as record {record}.");
            return context.tell(&json!({"correlation_id": id, "record": record}), sentence);
        }
        context.tell(
            &json!({"cause": note.cause, "runs": ids.len(), "record": record}),
            format_args!("Chained the note on {}, up to record {record}.", count(ids.len(), "run")),
        )
    }
}

fn matching(runs: &mut dyn Runs, cause: Option<&str>, text: Option<&str>) -> Result<Vec<String>> {
    // A variable that was not set must not close every run.
    ensure!(text.is_none_or(|text| !text.trim().is_empty()), "--query is empty");
    let mut query = text.map_or(Ok(Query::default()), |text| runs.select(text))?;
    if let Some(cause) = cause {
        query = query.and(Query::any_of([(Field::Cause, cause)]));
    }
    let ids = runs.ids(&Search { query: query.and(Query::unerased()), ..Search::default() })?;
    ensure!(!ids.is_empty(), "no run matches, so no note was chained");
    Ok(ids)
}
