//! A session as a conversation: who said what, what was done, and the ledger as it grows.

use super::phrases::{step_remark, step_result, step_title};
use super::story::{faulty_effects, story};
use crate::model::{Net, Outcome, Run, Session, Severity, StepKind};
use crate::text::count;

/// Sums that one line about the ledger spells out.
const MOST_SUMS: usize = 20;

/// One labelled passage of a conversation.
pub struct Passage {
    pub label: &'static str,
    pub tone: Tone,
    pub text: String,
}

/// How a passage is to stand out.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Tone {
    Spoken,
    Plain,
    Doubtful,
    Bad,
}

/// `s-42, 3 runs, user kim`.
pub fn session_title(session: &Session) -> String {
    let mut users: Vec<&str> =
        session.runs.iter().flat_map(|run| &run.facets.users).map(String::as_str).collect();
    users.sort_unstable();
    users.dedup();
    let parts = [
        Some(session.session.clone().unwrap_or_else(|| "None is recorded".to_owned())),
        Some(count(session.runs.len(), "run")),
        (session.omitted > 0).then(|| format!("and {} left out", session.omitted)),
        (!users.is_empty()).then(|| format!("user {}", users.join(", "))),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
}

/// The passages of each run of a session.
pub fn conversation(session: &Session) -> Vec<(&Run, Vec<Passage>)> {
    let before = [None].into_iter().chain(session.runs.iter().map(Some));
    let of_run = |((run, before), net): ((_, Option<&Run>), Option<Vec<Net>>)| {
        let mut passages = passages(run, before);
        passages.extend(net.map(|net| Passage {
            label: "Ledger",
            tone: if faulty_effects(run).is_empty() { Tone::Plain } else { Tone::Bad },
            text: standing(&net),
        }));
        (run, passages)
    };
    session.runs.iter().zip(before).zip(session.growing_ledger()).map(of_run).collect()
}

fn passages(run: &Run, before: Option<&Run>) -> Vec<Passage> {
    // A run that goes on after a pause has only the prompt of the run that paused.
    let is_resumed =
        before.is_some_and(|before| before.reply.is_none() && before.prompt == run.prompt);
    let mut passages = Vec::new();
    let mut say = |label, tone, text| passages.push(Passage { label, tone, text });
    for step in story(run).into_iter().map(|line| &run.steps[line.step]) {
        let tone = match step.result {
            Outcome::Ok => Tone::Plain,
            Outcome::Error => Tone::Bad,
            Outcome::Unknown => Tone::Doubtful,
        };
        let words = || step.text.clone().unwrap_or_default();
        let remark = || format!("{}  {}", step.name, step_remark(step));
        match step.kind {
            StepKind::Prompt if is_resumed && step.text == run.prompt => {}
            StepKind::Prompt => say("User", Tone::Spoken, words()),
            StepKind::Reply => say("Agent", Tone::Spoken, words()),
            StepKind::Action => {
                let result = step_result(step).map(|result| format!("\n→ {result}"));
                say("Action", tone, remark() + &result.unwrap_or_default());
            }
            StepKind::Effect => say("Effect", tone, remark()),
            StepKind::Approval => {
                let own = run.approvals.iter().find(|it| it.step.as_ref() == Some(&step.id));
                let details =
                    own.map(|it| [it.subject.clone(), it.amount.map(|amount| amount.to_string())]);
                let unsaid =
                    details.into_iter().flatten().flatten().filter(|it| !step.summary.contains(it));
                say(
                    "Approval",
                    tone,
                    [remark()].into_iter().chain(unsaid).collect::<Vec<_>>().join(" · "),
                );
            }
            StepKind::Span if step.error.is_some() => say("Failed", tone, remark()),
            StepKind::Policy => {
                say("Policy", tone, format!("{}  {}", step_title(step), step.summary))
            }
            _ => {}
        }
    }
    for finding in &run.findings {
        let (label, tone) = match finding.severity {
            Severity::Error => ("Error", Tone::Bad),
            Severity::Warning if finding.doubt => ("Doubt", Tone::Doubtful),
            Severity::Warning => ("Warning", Tone::Doubtful),
        };
        say(label, tone, format!("{}: {}", finding.rule, finding.summary));
    }
    passages
}

fn standing(net: &[Net]) -> String {
    let standing: Vec<&Net> = net.iter().filter(|net| net.entries > 0).collect();
    let mut sums: Vec<String> = standing.iter().take(MOST_SUMS).map(|net| net.about()).collect();
    if standing.len() > MOST_SUMS {
        sums.push(format!("{} more", standing.len() - MOST_SUMS));
    }
    if sums.is_empty() {
        "Nothing stands so far".to_owned()
    } else {
        format!("So far: {}", sums.join("; "))
    }
}
