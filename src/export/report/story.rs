//! One run in a report: its whole story, or its row in a table.

use maud::{Markup, PreEscaped, html};

use super::text::{Text, known, minute};
use crate::config::limits;
use crate::model::{Effect, Finding, Money, Outcome, Run, Step, StepKind, Sums};
use crate::present::{self, StoryLine};
use crate::text::{duration, one_line};

const DEEPEST_INDENT: usize = 8;
/// Each list in a story ends at this size, so that no one run makes a page too large.
const LIST_BYTES: usize = limits::REPORT_PAGE_BYTES / 5;
const ROW_COLUMNS: usize = 160;

pub const ROW_HEADS: &[&str] = &["Run", "Started (UTC)", "Chained (UTC)", "What changed"];

pub fn row(run: &Run) -> Markup {
    let changed = run.erasure.as_ref().filter(|_| run.steps.is_empty()).map(present::erasure);
    let changed = changed.unwrap_or_else(|| present::answer(run).changed);
    html! {
        tr {
            td { (Text(&run.correlation_id)) }
            td.word { (run.timestamps.start.map_or("—".to_owned(), minute)) }
            td.word {
                (run.chained.map_or("—".to_owned(), |it| minute(it.not_before.unwrap_or(it.last))))
                @if run.chained.is_some_and(|it| it.late) { " " span.warning { "late" } }
            }
            td { (Text(&one_line(&changed, ROW_COLUMNS))) }
        }
    }
}

/// The timeline is folded unless `is_open`, and a folded one is not printed.
pub fn story(run: &Run, is_open: bool) -> Markup {
    let answer = present::answer(run);
    let is_late = run.chained.is_some_and(|it| it.late || it.not_before.is_some());
    html! {
        article {
            h3 { (Text(&run.correlation_id)) " " span.status.(run.status) { (run.status) } }
            dl {
                dt { "What changed" } dd { (Text(&answer.changed)) }
                dt { "Did it persist" } dd { (Text(&answer.persisted)) }
                @if let Some(owner) = &answer.owner { dt { "Owner of the fix" } dd { (Text(owner)) } }
                (bounded(&run.findings, finding, |more| html! { dt {} dd { (more) } }))
                @if let Some(review) = present::review(run) { dt { "Review" } dd { (Text(&review)) } }
                (bounded(&run.notes, |it| html! { dt { "Note" } dd { (Text(&present::note(it))) } }, |more| html! { dt {} dd { (more) } }))
                @if let Some(start) = run.timestamps.start { dt { "Started" } dd { (start.to_seconds()) " UTC" } }
                @if let Some(chained) = present::chained(run) { dt.warning[is_late] { "Chained" } dd { (chained) } }
                @if let Some(who) = present::who(run) { dt { "For" } dd { (Text(&who)) } }
                @if let Some(model) = &run.llm_model { dt { "Model" } dd { (Text(model)) } }
                @if let Some(erasure) = &run.erasure { dt { "Erasure" } dd { (Text(&present::erasure(erasure))) } }
                @if let Some(prompt) = &run.prompt { dt { "The user asked" } dd.words { (Text(prompt)) } }
                @if let Some(reply) = &run.reply { dt { "The agent replied" } dd.words { (Text(reply)) } }
            }
            @if !run.ledger.is_empty() { (ledger(run)) }
            @if !run.steps.is_empty() { details open[is_open] { summary { "Timeline" } (timeline(run)) } }
        }
    }
}

/// As many items as fit into [`LIST_BYTES`], and then the words that there are more.
fn bounded<T>(items: &[T], show: impl Fn(&T) -> Markup, rest: impl Fn(Markup) -> Markup) -> Markup {
    let (mut shown, mut left) = (String::new(), items.iter());
    while shown.len() < LIST_BYTES
        && let Some(item) = left.next()
    {
        shown += &show(item).0;
    }
    let more =
        html! { em { "… and " (left.len()) " more, which the bundle and jsonl formats hold." } };
    html! { (PreEscaped(shown)) @if left.len() > 0 { (rest(more)) } }
}

fn finding(finding: &Finding) -> Markup {
    let mut sums = Sums::default();
    finding.at_stake.iter().for_each(|stake| sums.add(stake.amount, &stake.currency));
    let at_stake = sums.finish();
    html! {
        dt.(finding.severity) { (finding.rule) }
        dd {
            (Text(&finding.summary))
            @if !at_stake.is_empty() { " At stake: " b { (Text(&Money::describe(&at_stake))) } "." }
            @if let Some(verdict) = &finding.verdict { " Verdict: " b { (Text(&verdict.word)) } "." }
        }
    }
}

fn ledger(run: &Run) -> Markup {
    let row = |effect: &Effect| {
        html! {
            tr {
                td { (known(effect.id.as_ref())) }
                td { (Text(&effect.kind)) }
                td { (known(effect.subject.as_ref())) }
                td.number { (known(effect.money().as_ref())) }
                td.word { (present::effect_state(effect)) }
                td { (effect.evidence) ": " (Text(&effect.basis)) }
            }
        }
    };
    html! {
        table {
            thead { tr { th { "Ledger entry" } th { "Kind" } th { "Subject" } th.number { "Amount" } th { "State" } th { "Evidence" } } }
            tbody { (bounded(&run.ledger, row, |more| html! { tr { td colspan="6" { (more) } } })) }
        }
    }
}

fn timeline(run: &Run) -> Markup {
    let row = |line: &StoryLine| {
        let step = &run.steps[line.step];
        html! {
            tr.error[step.result == Outcome::Error].effect[step.kind == StepKind::Effect] {
                td.number { (present::offset(run, step).unwrap_or_default()) }
                td style={ "width:34%;padding-left:" (line.depth.min(DEEPEST_INDENT)) "em" } {
                    (Text(&present::step_title(step)))
                }
                td.words { (what_happened(step)) }
                td.number { (step.length().map(duration).unwrap_or_default()) }
            }
        }
    };
    html! {
        table {
            thead { tr { th.number { "At" } th { "Step" } th { "What happened" } th.number { "Took" } } }
            tbody { (bounded(&present::story(run), row, |more| html! { tr { td colspan="4" { (more) } } })) }
        }
    }
}

/// All that was said, or a step's remark with what it returned.
fn what_happened(step: &Step) -> Markup {
    let words =
        step.text.as_deref().filter(|_| matches!(step.kind, StepKind::Prompt | StepKind::Reply));
    html! {
        @if let Some(words) = words { (Text(words)) } @else { (Text(&present::step_remark(step))) }
        @if let Some(result) = present::step_result(step) { br; "→ " (Text(&result)) }
    }
}
