//! A replay's steps: what the users said, and when.

use std::collections::BTreeSet;
use std::time::Duration;

use serde_json::{Value, json};

use crate::model::{Run, StepKind};
use crate::simulate::template::escape;
use crate::text::json::scalar;

/// The longest that a replay waits for work that follows a reply.
const MOST_QUIET: Duration = Duration::from_secs(60);

/// One for each thing that a user said. Those of another session than `last`'s are another run.
pub(super) fn steps(runs: &[Run], last: &Run) -> Vec<Value> {
    let mut steps: Vec<Value> = Vec::new();
    let mut first_of_previous = 0_usize;
    for (at, run) in runs.iter().enumerate() {
        let is_apart = !std::ptr::eq(run, last)
            && !run.facets.sessions.iter().any(|it| last.facets.sessions.contains(it));
        let mut prompts = Vec::from_iter(run.steps_of(StepKind::Prompt));
        prompts.sort_by_key(|prompt| prompt.start);
        let first = steps.len();
        steps.extend(prompts.iter().filter_map(|prompt| prompt.text.as_deref()).map(|said| {
            json!({
                "run": is_apart.then(|| format!("earlier {}", at + 1)),
                "say": escape(said),
                "user": run.facets.users.first().map(|user| escape(user)),
            })
        }));
        let Some(previous) = runs[..at].last().filter(|_| first < steps.len()) else { continue };
        if run.timestamps.start < previous.timestamps.end {
            // A race shows only if both begin together, so this waits for no more than that did.
            let awaited = first_of_previous.checked_sub(1).map(|before| {
                steps[before]["name"] = format!("turn {}", before + 1).into();
                steps[before]["name"].clone()
            });
            steps[first]["after"] = Vec::from_iter(awaited).into();
            continue;
        }
        let [before, now] = [previous, run].map(processes);
        if !before.is_empty() && !now.is_empty() && before.is_disjoint(&now) {
            steps[first]["restart"] = true.into();
        }
        first_of_previous = first;
    }
    steps
}

/// The ids of the processes that ran its tools. What an agent keeps in memory ends with its process.
fn processes(run: &Run) -> BTreeSet<String> {
    let resources = run.steps_of(StepKind::Action).filter_map(|it| run.resources.get(it.resource?));
    let ids = resources.filter_map(|it| it.get("service.instance.id").or(it.get("process.pid")));
    ids.filter_map(scalar).collect()
}

/// How long a trial must wait after the last reply, if a recorded request came after one.
pub(super) fn quiet(runs: &[Run]) -> Option<Duration> {
    let delay = |run: &Run| {
        let replied = run.steps_of(StepKind::Reply).filter_map(|step| step.start).max()?;
        let requests = run.steps.iter().filter(|step| step.peer.is_some());
        let last = requests.filter_map(|step| step.start).max().filter(|last| *last > replied)?;
        Some(last.since(replied))
    };
    let longest = runs.iter().filter_map(delay).max()?;
    Some(Duration::from_secs(longest.as_secs().saturating_mul(2).saturating_add(2)).min(MOST_QUIET))
}
