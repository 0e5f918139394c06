//! What a note that is typed in the UI is on, and what its words mean.

use anyhow::{Result, ensure};

use super::keys::Action;
use crate::audit::Runs;
use crate::index::{Field, Query, RunNumber, Search};
use crate::model::{NewNote, Verdict};
use crate::text::count;

/// The runs that a note is for.
pub enum Target {
    Run(String),
    Picked(Vec<RunNumber>),
    /// Those of a search's runs that have the cause with this id.
    Cause(String, Search),
}

/// The note that a line stands for, which was typed at the prompt of an action.
pub fn typed(purpose: Action, line: &str) -> NewNote {
    match purpose {
        Action::Assign => NewNote { assign: Some(line.to_owned()), ..NewNote::default() },
        Action::Verdict(_) => {
            let line = line.replacen("false alarm", Verdict::FALSE_ALARM, 1);
            let (word, why) = line.split_once(' ').unwrap_or((&line, ""));
            let verdict = Some(word.trim_end_matches([':', ',', '.']).to_owned());
            NewNote { text: why.trim().to_owned(), verdict, ..NewNote::default() }
        }
        _ => NewNote { text: line.to_owned(), ..NewNote::default() },
    }
}

/// Chains the note, and says how that went.
pub fn chain(runs: &mut dyn Runs, target: Target, mut note: NewNote) -> Result<String> {
    let ids = match target {
        Target::Run(id) => vec![id],
        Target::Picked(picked) => {
            let rows = picked.into_iter().map(|run| runs.listed(run, &Query::default()));
            let rows: Vec<_> = rows.collect::<Result<_>>()?;
            rows.into_iter()
                .flatten()
                .filter(|it| it.summary.erasure.is_none())
                .map(|it| it.id)
                .collect()
        }
        Target::Cause(id, search) => {
            let query = search.query.and(Query::any_of([(Field::Cause, &*id)]));
            note.cause = Some(id);
            runs.ids(&Search { query, ..search })?
        }
    };
    ensure!(!ids.is_empty(), "no run is left to take the note");
    let record = runs.note(&ids, &note)?;
    let cannot_clear = runs.is_masked() && note.verdict.as_deref() == Some(Verdict::FALSE_ALARM);
    Ok(format!(
        "Chained {}as record {record}{}",
        if ids.len() > 1 {
            format!("on {}, the last ", count(ids.len(), "run"))
        } else {
            String::new()
        },
        if cannot_clear { "; only the role audit clears a gate" } else { "" }
    ))
}
