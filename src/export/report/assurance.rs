//! The rest of a report's first page: what is proved and by whom, and how to check it.

use indicatif::HumanBytes;
use maud::{Markup, html};

use super::text::Text;
use super::totals::Totals;
use crate::chain::Lineage;
use crate::export::choice::{Choice, Proof};
use crate::text::count;

/// A row of the table: a question, whether its answer is proved, and the answer.
fn claim(question: &str, is_proved: bool, answer: Markup) -> Markup {
    html! {
        tr {
            th { (question) }
            td.word.status.ok[is_proved].warning[!is_proved] { (if is_proved { "Proved" } else { "Not proved" }) }
            td { (answer) }
        }
    }
}

pub fn of_bundle(choice: &Choice, totals: &Totals) -> Markup {
    let checkpoint = &choice.head.checkpoint;
    let unchanged = html! {
        "By the key of the log " b { (Text(&checkpoint.origin)) } ", which its operator holds. "
        "Findings and totals are the operator's reading of those records."
    };
    let witnesses = Vec::from_iter(choice.cosigners.iter().map(|key| key.name())).join(" and ");
    let witnessed = html! {
        @if let Some((_, time)) = checkpoint.note.cosignatures().next() {
            "By " b { (Text(&witnesses)) } ", who at " (time.to_seconds()) " UTC cosigned that the log's "
            (count(checkpoint.size, "record")) " extend all that it had shown before."
        } @else {
            "No witness cosigned this checkpoint, so the key's holder could have rewritten the log."
        }
    };
    let is_timely = totals.chained_late + totals.proved_late == 0;
    html! {
        h2 { "What is proved, and by whom" }
        table.claims {
            (claim("Unchanged", true, unchanged))
            (claim("Not rewritten", !choice.cosigners.is_empty(), witnessed))
            (claim("Dated", choice.head.stated_time().is_some() && is_timely, dated(choice, totals)))
            (claim("Complete", choice.proof.as_ref().is_some_and(|it| !it.is_unbordered), complete(choice)))
            (claim("True", false, html! { "Nothing shows that the agent and its services reported all that they did, or truthfully." }))
        }
        h2 { "How to check it" }
        ol {
            li {
                "Get the log's public key, the witnesses' keys and the timestamping authority's certificate from each of them, "
                "and not from this bundle."
            }
            li {
                "Open " code { "verify.html" } " in a browser, and drop the zip and those files on it. It needs no network. "
                "The copy in this bundle is only as good as the bundle: for a check that counts, take the page from runproof's own source."
            }
            li {
                "Or run " code {
                    "runproof verify BUNDLE.zip --key log.key"
                    @if !choice.cosigners.is_empty() { " --witness witness.key" }
                    @if choice.head.timestamp.is_some() { " --timestamp-ca tsa.pem" }
                } ". Where the result and this page differ, the result holds."
            }
        }
    }
}

fn dated(choice: &Choice, totals: &Totals) -> Markup {
    html! {
        @match (&choice.head.timestamp, choice.cosigners.is_empty()) {
            (Some(stamp), _) => {
                "All of it existed by " (stamp.time.to_seconds()) " UTC, by the timestamp of "
                b { (Text(&stamp.authority().unwrap_or_default())) } "."
            }
            (None, false) => "All of it existed by the time of that cosignature.",
            (None, true) => "No outsider has dated this checkpoint, so its times are the operator's word.",
        }
        (lateness(totals))
    }
}

fn lateness(totals: &Totals) -> Markup {
    html! {
        @if totals.chained_late > 0 {
            " " b.warning { "Chained over a day after they happened: " (count(totals.chained_late, "run")) "." }
        }
        @if totals.proved_late > 0 {
            " " b.warning { "First signed by an outsider over a day after they happened: " (count(totals.proved_late, "run")) "." }
        }
    }
}

fn complete(choice: &Choice) -> Markup {
    let Some(Proof { taken, bytes, is_unbordered, .. }) = &choice.proof else {
        return html! { "A query chose these runs. How many it left out is the operator's word." };
    };
    let before = taken.chained_before.unwrap_or(choice.as_of);
    html! {
        "Every run of the period that was chained "
        @if let Some(since) = choice.population.since { "from " (since.to_seconds()) " and " }
        "before " (before.to_seconds()) " UTC is here" @if taken.forgotten > 0 { " or was erased" } ", by the headers of "
        (count(taken.census.end.since(taken.census.first), "record")) " (" (HumanBytes(*bytes)) "), which hold no sender's text."
        @if choice.population.until.is_some_and(|until| choice.as_of < until) {
            " " b.warning { "The period had not yet ended." }
        }
        @if *is_unbordered {
            " " b.warning { "No outsider dates where those headers begin or end, so that is the operator's word." }
        }
        @if !taken.erasures.is_empty() { " Erasures in that time: " (taken.erasures.len()) ", listed below." }
    }
}

pub fn of_page_alone(totals: &Totals) -> Markup {
    html! {
        h2 { "What is proved, and how to check it" }
        p {
            "The records behind this report were checked against the log's signed checkpoint, but a page alone proves nothing. "
            "For evidence that can be checked in a browser, or with " code { "runproof verify" } ", ask for a bundle: "
            code { "runproof export --format bundle" } "." (lateness(totals))
        }
    }
}

/// The keys, to be compared with those that the reader got elsewhere.
pub fn keys(choice: &Choice, lineage: &Lineage) -> Markup {
    html! {
        h2 { "Keys and checkpoint" }
        p.introduction { "Compare these with the keys that their holders gave you. The log's come first, then the witnesses'." }
        pre {
            @for key in lineage.keys() { (key) "\n" }
            @for key in &choice.cosigners { (key) "\n" }
            "\n" (choice.head.checkpoint)
        }
    }
}
