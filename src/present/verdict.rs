//! What a verification has checked, what it has not, and what an auditor should not overlook.

use std::time::Duration;

use indicatif::HumanBytes;

use crate::audit::{PopulationVerdict, Verdict};
use crate::bundle::{CheckedCensus, LateRun};
use crate::text::{Time, count, duration, named};

/// The runs that one line names. The JSON has them all.
const MOST_NAMED: usize = 5;

named! {
    /// The kind of a line.
    Coverage {
        Checked = "checked",
        NotChecked = "not checked",
        /// It is sound, and may not be what the reader expects.
        Note = "NOTE",
    }
}

use Coverage::{Checked, NotChecked, Note};

type Line = (Coverage, String);

/// `from 2026-01-01 up to 2026-04-01 UTC`, or what else bounds a period.
pub fn period_of(since: Option<Time>, until: Option<Time>) -> String {
    let short = |time: Time| time.to_seconds().replace(" 00:00:00", "");
    match [since, until].map(|time| time.map(short)) {
        [Some(since), Some(until)] => format!("from {since} up to {until} UTC"),
        [Some(since), None] => format!("from {since} UTC on"),
        [None, Some(until)] => format!("before {until} UTC"),
        [None, None] => "at any time".to_owned(),
    }
}

/// The lines for something that is intact.
pub fn coverage(verdict: &Verdict, is_deep: bool) -> Vec<Line> {
    let key = match (verdict.key_pinned, verdict.key_retired) {
        (true, true) => {
            (Checked, "that it was signed by a saved key, but by one that has since been retired")
        }
        (true, false) => (Checked, "that it was signed by the saved key"),
        (false, _) => (NotChecked, "who signed it; --key FILE does"),
    };
    let mut lines = vec![(Checked, content(verdict, is_deep)), (key.0, key.1.to_owned())];
    if verdict.receipt {
        return lines;
    }
    lines.extend(history(verdict));
    lines.extend(verdict.population.iter().flat_map(population));
    lines.extend(verdict.late.iter().flat_map(|late| lateness(late)));
    if verdict.runs.is_some() {
        let readable = "the readable files against the records; their signer vouches for them";
        lines.push((NotChecked, readable.to_owned()));
    }
    lines
}

fn content(verdict: &Verdict, is_deep: bool) -> String {
    match verdict.runs.zip(verdict.withheld_fields) {
        Some((runs, withheld)) => format!(
            "every file and proof, and that {} no member ({} withheld)",
            if runs == 1 { "its run lacks".to_owned() } else { format!("its {runs} runs lack") },
            count(withheld, "field")
        ),
        None if verdict.receipt => "that no word of it was changed".to_owned(),
        None if is_deep => "every record, signature and seal, and the whole index".to_owned(),
        None => "every record, signature and seal, and the index's grouping (--deep: its text too)"
            .to_owned(),
    }
}

/// What others have seen of the log, and when.
fn history(verdict: &Verdict) -> Vec<Line> {
    let signed = |how: &str, by: &str, size: Option<u64>, time: Option<Time>| {
        let (records, time) = (count(size?, "record"), time?.to_seconds());
        Some((Checked, format!("that {by} {how} the log's first {records} at {time} UTC")))
    };
    let saved = verdict.anchored_to.map(|size| {
        (Checked, format!("that it extends the saved checkpoint of {}", count(size, "record")))
    });
    let witnesses = verdict.witnessed_by.join(" and ");
    let witnessed = signed("cosigned", &witnesses, verdict.witnessed_to, verdict.witnessed_at);
    let authority = verdict.timestamped_by.as_deref().unwrap_or_default();
    let stamped = signed("timestamped", authority, verdict.timestamped_to, verdict.timestamped_at);
    let unchecked = match (&saved, &witnessed) {
        (None, None) => {
            Some("rollback, or a rewrite by the key's holder; --witness or --checkpoint FILE does")
        }
        // A store that was rolled back still has the cosignatures from before.
        (None, Some(_)) if verdict.runs.is_none() => {
            Some("a rollback to that checkpoint; `runproof anchor` asks the witnesses")
        }
        _ => None,
    };
    let undated = (witnessed.is_none() && stamped.is_none())
        .then_some("when it was written; --witness or --timestamp-ca FILE does");
    let unchecked = unchecked.into_iter().chain(undated).map(|what| (NotChecked, what.to_owned()));
    [saved, witnessed, stamped].into_iter().flatten().chain(unchecked).collect()
}

fn population(it: &PopulationVerdict) -> Vec<Line> {
    let period = period_of(it.since, it.until);
    let Some(proof) = &it.proof else {
        return vec![match it.omitted {
            None => (NotChecked, "whether runs are left out; this bundle does not say".to_owned()),
            Some(omitted) => {
                let runs = count(omitted, "run");
                (
                    Note,
                    format!(
                        "a query chose its runs: of those {period}, it leaves out {runs}, by its signer's count"
                    ),
                )
            }
        }];
    };
    let as_of = it.as_of.to_seconds();
    let reach = proof.chained_before.map_or_else(
        || format!("up to {as_of} UTC, when the bundle was made"),
        |time| format!("before {} UTC", time.to_seconds()),
    );
    let start = it.since.map(|since| format!("from {} UTC on and ", since.to_seconds()));
    let (records, bytes) = (count(proof.records, "record"), HumanBytes(proof.bytes));
    let proved = format!(
        "that no run is left out which happened {period}, and was chained {}{reach} ({records}, {bytes})",
        start.unwrap_or_default()
    );
    let unfinished = it.until.is_some_and(|until| it.as_of < until).then(|| {
        format!("it was made at {as_of} UTC, before its period ended, and has no later run")
    });
    let notes = unfinished.into_iter().chain(differences(proof));
    let first = if proof.borders_attested == Some(false) {
        let why = "its proof begins or ends where no outsider of those given dates the log";
        (Note, format!("runs {period} may be left out: {why}"))
    } else {
        (Checked, proved)
    };
    [first].into_iter().chain(notes.map(|what| (Note, what))).collect()
}

/// Where the period by the senders' clocks and that by the time of chaining differ.
fn differences(proof: &CheckedCensus) -> impl Iterator<Item = String> {
    let others = proof.happened_outside.iter().map(|it| format!("#{}", it.record));
    [
        some_of("of the period, and chained outside it", proof.chained_outside.iter().cloned()),
        some_of("chained in the period, and left out as of another", others),
        (proof.erased > 0).then(|| {
            format!("erased: {} of the spans and logs that were chained in it; runs that were erased with their ids are in no count", proof.erased)
        }),
        (proof.loose_logs > 0)
            .then(|| format!("in no run, and left out: {}", count(proof.loose_logs, "log"))),
    ]
    .into_iter()
    .flatten()
}

fn lateness(late: &[LateRun]) -> impl Iterator<Item = Line> {
    let named = |is_chained_late: bool| {
        let runs = late.iter().filter(move |run| run.chained.late == is_chained_late);
        runs.map(move |LateRun { correlation_id, end, chained }| {
            let delay = match end {
                _ if is_chained_late => duration(Duration::from_secs(chained.lag_seconds)),
                Some(end) => duration(chained.unproved_for(*end)),
                None => "its time is withheld".to_owned(),
            };
            format!("{correlation_id} ({delay})")
        })
    };
    let lines = [
        some_of("chained long after they happened", named(true)),
        some_of("proved to have existed only long after they happened", named(false)),
    ];
    lines.into_iter().flatten().map(|what| (Note, what))
}

/// `what: 7 runs, among them a, b, c, d, e`. `None` if there are none.
fn some_of(what: &str, runs: impl Iterator<Item = String>) -> Option<String> {
    let runs = Vec::from_iter(runs);
    let among = if runs.len() > MOST_NAMED { ", among them" } else { ":" };
    let named = runs[..runs.len().min(MOST_NAMED)].join(", ");
    (!runs.is_empty()).then(|| format!("{what}, {}{among} {named}", count(runs.len(), "run")))
}
