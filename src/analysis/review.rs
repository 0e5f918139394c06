//! Reads a run's notes, and works out what they make of its findings.

use std::collections::HashMap;

use crate::chain::{Kind, Record, format};
use crate::model::{Finding, NewNote, Note, Run, Verdict};
use crate::text::non_empty;

/// Gives the run its notes, its verdicts and its assignee, and says whether it is open.
pub fn apply(records: &[Record], run: &mut Run) {
    let last_news = records.iter().rposition(|record| record.kind() != Kind::Note);
    let mut by_mark: Option<HashMap<String, Vec<usize>>> = None;
    for (at, record) in records.iter().enumerate() {
        let Some(note) = record.message::<format::Note>(Kind::Note) else { continue };
        let (verdict, assignee) = (non_empty(&note.verdict), non_empty(&note.assignee));
        if let Some(name) = &assignee {
            run.assignee = Some(name.clone()).filter(|name| name != NewNote::NOBODY);
        }
        if let Some(word) = &verdict
            && !note.judged.as_ref().is_some_and(|judged| judged.opinion)
        {
            let word = Verdict::spelt(word);
            let named: Vec<usize> = match &note.judged {
                Some(judged) => {
                    let by_mark = by_mark.get_or_insert_with(|| marks(&run.findings));
                    judged
                        .findings
                        .iter()
                        .filter_map(|it| by_mark.get(it))
                        .flatten()
                        .copied()
                        .collect()
                }
                // A note of format 1 names no findings, and holds only while nothing more is recorded.
                None if Some(at) > last_news => (0..run.findings.len()).collect(),
                None => Vec::new(),
            };
            let judged = note.judged.clone().unwrap_or_default();
            for finding in named {
                let given = &mut run.findings[finding].verdict;
                // That a cause is resolved does not make a fault of what was none.
                if word == Verdict::RESOLVED && given.as_ref().is_some_and(Verdict::is_false_alarm)
                {
                    continue;
                }
                let was_cleared = given.as_ref().is_some_and(|earlier| earlier.clears);
                *given = Some(Verdict {
                    word: word.clone(),
                    time: record.time(),
                    on_cause: !judged.cause.is_empty(),
                    clears: word == Verdict::FALSE_ALARM && (judged.may_clear || was_cleared),
                });
            }
            run.verdict = Some(word);
        }
        let format::Note { author, text, .. } = note;
        run.notes.push(Note { time: record.time(), author, text, verdict, assignee });
    }
    run.open = run.findings.iter().any(Finding::is_open);
}

fn marks(findings: &[Finding]) -> HashMap<String, Vec<usize>> {
    let mut marks: HashMap<_, Vec<_>> = HashMap::new();
    for (at, finding) in findings.iter().enumerate() {
        marks.entry(finding.mark()).or_default().push(at);
    }
    marks
}
