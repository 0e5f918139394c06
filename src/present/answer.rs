//! The answer that heads a run: what changed, whether it persisted, and who owns the fix.

use crate::model::{Effect, Evidence, Net, Run, Severity, State, Status};
use crate::text::count;

/// Effects that the answer spells out. The ledger below it has them all.
const MOST_ANSWERED: usize = 4;

/// Three sentences about a run: what changed, whether it persisted, and who owns the fix.
pub struct Answer {
    pub changed: String,
    pub persisted: String,
    pub owner: Option<String>,
}

/// Puts a run's effects and findings into those three sentences.
pub fn answer(run: &Run) -> Answer {
    if run.status == Status::Erased {
        return Answer {
            changed: "Its content was erased.".to_owned(),
            persisted: "Unknown.".to_owned(),
            owner: None,
        };
    }
    let standing = run.net.iter().filter(|net| net.entries > 0);
    let mut changes: Vec<String> =
        standing.clone().take(MOST_ANSWERED).map(|net| change(net, run)).collect();
    changes.extend(
        standing
            .count()
            .checked_sub(MOST_ANSWERED)
            .filter(|&more| more > 0)
            .map(|more| format!("{more} more")),
    );
    let unsettled = run.ledger.iter().filter(|effect| !effect.state.is_settled());
    changes.extend(unsettled.take(MOST_ANSWERED).map(|effect| match effect.state {
        State::Pending => format!("a pending {}", effect.describe()),
        _ => format!("perhaps a {}", effect.describe()),
    }));
    let changed = match run.status {
        _ if !changes.is_empty() => changes.join("; "),
        _ if has_doubt(run) => "Not known".to_owned(),
        _ if run.ledger.is_empty() => "Nothing, as far as the records show".to_owned(),
        _ => "Nothing".to_owned(),
    };
    let persisted = if run.ledger.is_empty() && has_doubt(run) {
        "Unknown".to_owned()
    } else {
        persistence(&run.ledger)
    };
    Answer { changed, persisted, owner: owners(run) }
}

/// One sum of the run's changes, with how many of its entries the run then took back by another.
fn change(net: &Net, run: &Run) -> String {
    let standing = || run.ledger.iter().filter(|effect| effect.persists());
    let cancellations = Vec::from_iter(standing().filter(|effect| effect.kind == "cancellation"));
    let own = standing().filter(|it| {
        (&it.subject, &it.kind, &it.currency) == (&net.subject, &net.kind, &net.currency)
    });
    match own.filter(|it| cancellations.iter().any(|later| later.cancels(it))).count() {
        0 => net.about(),
        number => format!("{}, of which {number} then cancelled", net.about()),
    }
}

fn has_doubt(run: &Run) -> bool {
    run.findings.iter().any(|finding| finding.doubt)
}

/// The services that own its errors or, if it has none, its doubts.
fn owners(run: &Run) -> Option<String> {
    let is_doubtful = run.status == Status::Doubtful;
    let mut owners: Vec<&str> = Vec::new();
    for finding in &run.findings {
        if finding.severity == Severity::Error || (is_doubtful && finding.doubt) {
            owners.extend(finding.owner.as_deref().filter(|owner| !owners.contains(owner)));
        }
    }
    let owners = crate::text::non_empty(&owners.join(", "))?;
    Some(if is_doubtful { format!("{owners}, if the doubt proves a fault") } else { owners })
}

fn persistence(ledger: &[Effect]) -> String {
    let in_state = |state| {
        ledger
            .iter()
            .filter(move |effect| effect.state == state && !effect.replayed && !effect.absent)
    };
    let Some(weakest) = in_state(State::Committed)
        .map(|effect| effect.evidence)
        .min()
        .or(ledger.iter().map(|effect| effect.evidence).min())
    else {
        return "No effect was seen".to_owned();
    };
    let tally =
        [State::Committed, State::Reversed, State::Rejected, State::Pending, State::Unknown]
            .map(|state| (in_state(state).count(), state.name()));
    let replays = (ledger.iter().filter(|effect| effect.replayed).count(), "replayed from before");
    let tally: Vec<String> = tally
        .into_iter()
        .chain([replays, (ledger.iter().filter(|effect| effect.absent).count(), "not found")])
        .filter(|(number, _)| *number > 0)
        .map(|(number, state)| format!("{number} {state}"))
        .collect();
    let verdict =
        [(State::Committed, "Yes"), (State::Unknown, "Unknown"), (State::Pending, "Not yet")]
            .into_iter()
            .find(|&(state, _)| in_state(state).next().is_some())
            .map_or("No", |(_, verdict)| verdict);
    let source = match weakest {
        Evidence::Ledger => "by the ledger",
        Evidence::Recorded => "as recorded by the service",
        Evidence::Inferred => "inferred from downstream spans",
        Evidence::Claimed => "as claimed by the tool alone",
    };
    let again: Vec<&str> =
        ledger.iter().flat_map(|effect| &effect.repeated_in).map(String::as_str).collect();
    let again = again.first().map(|first| {
        format!(
            "; made again in {}",
            if again.len() == 1 { format!("run {first}") } else { count(again.len(), "run") }
        )
    });
    format!("{verdict}: {}, {source}{}", tally.join(", "), again.unwrap_or_default())
}
