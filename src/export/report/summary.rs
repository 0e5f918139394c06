//! The top of a report's first page: the period, the totals, the money and the causes.

use maud::{Markup, html};

use super::chart::chart;
use super::text::{Text, known, minute};
use super::totals::{KindTotal, Sum, Totals};
use crate::audit::ListedCause;
use crate::export::Request;
use crate::export::choice::Choice;
use crate::model::Status;
use crate::present;
use crate::text::{count, one_line};

/// The rows of each table that fit on one printed page with the rest. Any others follow later.
pub const SHOWN_ROWS: usize = 5;
const SENTENCE_COLUMNS: usize = 130;

pub const MONEY_HEADS: &[&str] = &["Kind", "Committed", "Pending or unknown"];
pub const CAUSE_HEADS: &[&str] = &["Cause", "Owner", "Runs", "At stake", "Verdict"];

pub fn heading(request: &Request, choice: &Choice, totals: &Totals, by: &str) -> Markup {
    let population = &choice.population;
    let starts = totals.runs.iter().map(|(start, _)| *start);
    let [first, last] =
        [starts.clone().min(), starts.max()].map(|it| minute(it.unwrap_or_default()));
    let (runs, omitted) = (totals.runs.len(), population.omitted);
    let brought_along = choice.brought_along.saturating_sub(totals.of_other_periods);
    let forgotten = choice.proof.as_ref().map_or(0, |proof| proof.taken.forgotten);
    html! {
        h1 { "Agent audit report" }
        p {
            b { "Period: " } "runs " (present::period_of(population.since, population.until))
            ", by their senders' clocks. Those here started from " (first) " to " (last) " UTC."
            br;
            "Exported " (choice.as_of.to_seconds()) " UTC with " (crate::RELEASE)
            @match (&request.recipient, request.mask) {
                (Some(it), _) => { ", for the user " (Text(&it.user)) ". Other people's details are masked." }
                (None, true) => ". Sensitive text is masked: one placeholder, such as [card 1], always stands for one value.",
                (None, false) => { " by " (Text(by)) ". Nothing is masked, so it may hold personal data." }
            }
        }
        @if population.narrowed {
            p.banner.partial {
                b { "A query narrowed this export: it leaves out " (count(omitted, "run")) " of the period" }
                @if let Some([failed, doubtful]) = choice.omitted_faults.filter(|_| omitted > 0) {
                    ", of which " (failed) " failed and " (doubtful) " are in doubt"
                }
                ". The figures below are only of the " (count(runs, "run")) " that it has"
                @if brought_along > 0 { ", " (brought_along) " of them because a duplicate repeats it" }
                "."
            }
        } @else if forgotten > 0 {
            p.banner.partial {
                b { "Up to " (count(forgotten, "run")) " of the period cannot be shown or counted:" }
                " they were erased with their ids. No query narrowed this export."
            }
        } @else {
            p.banner.whole { b { "No query narrowed this export:" } " it leaves out 0 runs of the period." }
        }
    }
}

pub fn figures(totals: &Totals, kinds: &[KindTotal], causes: &[ListedCause]) -> Markup {
    html! {
        ul.tiles {
            li { b { (totals.runs.len()) } " " (if totals.runs.len() == 1 { "run" } else { "runs" }) }
            @for &status in [Status::Ok].iter().chain(Status::ALL.iter().filter(|&&it| it != Status::Ok)) {
                li.(status).none[totals.with(status) == 0] { b { (totals.with(status)) } " " (status) }
            }
        }
        div.columns {
            div { (chart(&totals.runs)) }
            div {
                h2 { "Money and other effects" }
                (shortened(MONEY_HEADS, kinds.iter().map(money_row), "No effect was seen."))
            }
        }
        h2 { "Causes of failures and doubts" }
        (shortened(CAUSE_HEADS, causes.iter().map(cause_row), "None among these runs."))
    }
}

fn shortened(heads: &[&str], rows: impl ExactSizeIterator<Item = Markup>, none: &str) -> Markup {
    let all = rows.len();
    html! {
        @if all == 0 { p { (none) } } @else {
            table {
                thead { tr { @for head in heads { th { (head) } } } }
                tbody { @for row in rows.take(SHOWN_ROWS) { (row) } }
            }
            @if all > SHOWN_ROWS { p.introduction { "And " (all - SHOWN_ROWS) " more, in the full table that follows." } }
        }
    }
}

pub fn money_row(total: &KindTotal) -> Markup {
    let cell = |sum: &Sum| {
        html! {
            td.amounts {
                @match sum.amount {
                    _ if sum.entries == 0 => "—",
                    None => (count(sum.entries, "entry")),
                    Some(amount) => {
                        b { (Text(&amount.with(total.currency.as_deref()))) }
                        " in " (count(sum.entries - sum.without_amount, "entry"))
                        @if sum.without_amount > 0 { ", and " (sum.without_amount) " of no known amount" }
                    }
                }
            }
        }
    };
    html! { tr { td.amounts { (Text(&total.kind)) } (cell(&total.committed)) (cell(&total.unsettled)) } }
}

pub fn cause_row(cause: &ListedCause) -> Markup {
    let state = present::cause_state(cause);
    html! {
        tr {
            td {
                b.error[!cause.doubt].warning[cause.doubt] { (cause.rule) } " "
                (Text(&one_line(&present::cause_sentence(cause), SENTENCE_COLUMNS)))
            }
            td.word { (known(cause.owner.as_ref())) }
            td.word { (cause.runs) }
            td.amounts { (Text(&present::at_stake(cause))) }
            td.word {
                (Text(state))
                @if cause.open > 0 { @if !state.is_empty() { ", " } (cause.open) " open" }
            }
        }
    }
}
