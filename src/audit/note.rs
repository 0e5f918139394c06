//! Reviewers' comments, verdicts and assignments.

use std::collections::HashSet;

use anyhow::{Result, ensure};

use super::{AuditLog, Mistake, Role, Scope, Token};
use crate::chain::format::{Judged, Note};
use crate::chain::{Draft, Kind, Position};
use crate::model::{Finding, NewNote, Run, Status, StepKind, Verdict};

/// Notes chained by one commit, so that no sender waits long for it.
const NOTES_IN_COMMIT: usize = 256;
/// A verdict or an assignee's name, which stand in lists.
const LABEL_BYTES: usize = 256;

impl AuditLog {
    /// Chains a note on each of the runs with these ids, and gives the position of the last. If any
    /// run takes none, none is chained.
    pub(super) fn add_notes(&mut self, ids: &[String], new: &NewNote) -> Result<Position> {
        ensure!(!ids.is_empty(), Mistake::new("no run is named"));
        let common = self.common_part(new)?;
        let mut notes = Vec::new();
        for id in ids {
            let run = self.load(id, Scope::default())?.run;
            ensure!(
                run.status != Status::Erased,
                Mistake::new(format!("run {id} was erased, and takes no notes"))
            );
            notes.push(Draft::of(Kind::Note, &on_run(common.clone(), &run)));
        }
        let mut last = Position::ZERO;
        for notes in notes.chunks(NOTES_IN_COMMIT) {
            last = self
                .writer()?
                .append(|append| notes.iter().try_fold(last, |_, note| append.push(note)))?;
        }
        let ids: HashSet<&String> = ids.iter().collect();
        self.reseal_where(|view, run| Ok(ids.contains(&view.id(run)?)))?;
        Ok(last)
    }

    /// What the note says of every run.
    fn common_part(&self, new: &NewNote) -> Result<Note> {
        let label = |what, text: &Option<String>| {
            let Some(text) = text else { return Ok(String::new()) };
            let too_long = format!("the {what} is longer than the limit of {LABEL_BYTES} bytes");
            ensure!(text.len() <= LABEL_BYTES, Mistake::new(too_long));
            self.storable(what, text.trim())
        };
        let verdict = Verdict::spelt(&label("verdict", &new.verdict)?);
        let assignee = label("assignee", &new.assign)?;
        let needs_no_text = new.text.is_empty() && verdict.len() + assignee.len() > 0;
        Ok(Note {
            author: self.actor.clone(),
            text: if needs_no_text { String::new() } else { self.storable("note", &new.text)? },
            verdict,
            assignee,
            judged: Some(Judged {
                findings: Vec::new(),
                cause: label("cause", &new.cause)?,
                may_clear: Token::role_of_actor(&self.actor)
                    .is_none_or(|role| role.includes(Role::Audit)),
                opinion: new.opinion,
            }),
            ..Note::default()
        })
    }
}

/// Ties a note to a run, and its verdict to the findings that the run has now.
fn on_run(mut note: Note, run: &Run) -> Note {
    // A note that hangs on a span follows it when a late root renames the run.
    let mut spans =
        run.steps.iter().filter(|step| !matches!(step.kind, StepKind::Gap | StepKind::Log));
    let traced_log =
        || run.steps.iter().find(|step| step.trace_id.as_ref() == Some(&run.correlation_id));
    let anchor = spans.find(|step| step.span_id.is_some()).or_else(traced_log);
    let bytes = |id: &Option<String>| {
        id.as_ref().and_then(|id| hex::decode(id).ok()).unwrap_or_default().into()
    };
    (note.trace_id, note.span_id) =
        anchor.map(|step| (bytes(&step.trace_id), bytes(&step.span_id))).unwrap_or_default();
    if let Some(judged) = note.judged.as_mut().filter(|it| !it.opinion && !note.verdict.is_empty())
    {
        let is_meant = |it: &&Finding| judged.cause.is_empty() || it.has_cause(&judged.cause);
        judged.findings = run.findings.iter().filter(is_meant).map(Finding::mark).collect();
    }
    Note { correlation_id: run.correlation_id.clone(), ..note }
}
