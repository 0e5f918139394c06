//! Writes a scenario from a recorded run: its user's words as steps, its services' answers and faults
//! and its model's answers as stubs, and what it should have changed as a rule.

mod calls;
mod model;
mod outcome;
mod turns;

use std::collections::BTreeSet;
use std::fmt::Write;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::json;

use super::scenario::text::RecordedText;
use super::scenario::writing::{inline, table};
use super::system::url_variable;
use crate::config::Age;
use crate::model::{Run, Status, StepKind};
use crate::text::{non_empty, one_line, visible};
pub use calls::ServiceNames;
use calls::{READINGS, RecordedCall};

/// A trial may take three times as long as the recorded runs did, but within these bounds.
const TIME_LIMIT: (Duration, Duration) = (Duration::from_secs(60), Duration::from_secs(900));

const SYSTEM: &str = r#"# Name the agent here, or after `--` on the command line.
[system]
# command = ["python3", "agent.py"]
chat = { request = "POST /chat", body = { message = "{{ message }}", user = "{{ user }}" }, reply = "body.reply" }"#;

/// A scenario that was written from a run: the file's text, and what it had to assume.
pub struct Replay {
    pub text: String,
    pub routes: usize,
    pub faults: usize,
    /// The answers of its stub model.
    pub answers: usize,
    pub assumptions: Vec<String>,
}

/// Writes the scenario for the last of some runs. The others came before it, and lead up to it. All
/// must be masked already.
pub fn replay(runs: &[Run], names: &mut ServiceNames) -> Result<Replay> {
    let run = runs.last().context("there is no run")?;
    ensure!(
        run.status != Status::Erased,
        "run {} was erased, so it cannot be replayed",
        run.correlation_id
    );
    ensure!(
        run.prompt.is_some(),
        "the run's prompt was not recorded, so there is nothing to say to the agent"
    );
    let mut assumptions = BTreeSet::new();
    let calls =
        Vec::from_iter(runs.iter().flat_map(|run| RecordedCall::all(run, names, &mut assumptions)));
    let steps = turns::steps(runs, run);
    let is_race = steps.iter().any(|step| step["after"].is_array());
    let (mut routes, mut faults, mut seen) = (Vec::new(), Vec::new(), BTreeSet::new());
    for first in calls.iter().filter(|call| seen.insert(call.route())) {
        let attempts = Vec::from_iter(calls.iter().filter(|call| call.route() == first.route()));
        let is_wanted = attempts
            .iter()
            .filter_map(|call| call.effect)
            .any(|it| !outcome::is_unwanted(it, runs));
        routes.push(calls::route(&attempts, is_wanted, &mut assumptions));
        let own = Vec::from_iter(
            attempts.iter().zip(1..).flat_map(|(call, attempt)| call.faults(attempt)),
        );
        faults.extend(first.slowness().filter(|_| is_race && own.is_empty()));
        faults.extend(own);
    }
    assumptions.extend(steps.iter().any(|step| step["restart"] == true).then(|| {
        "Its runs were in different processes, so the agent is restarted between them. For --url, take out `restart`.".to_owned()
    }));
    let has_readings = faults.iter().any(|fault| !fault["case"].is_null());
    let cases =
        Vec::from_iter(READINGS.iter().filter(|_| has_readings).map(|it| json!({"label": it})));
    let kinds =
        BTreeSet::from_iter(calls.iter().filter_map(|call| Some(call.effect?.kind.as_str())));
    let rules = Vec::from_iter((!kinds.is_empty()).then(|| outcome::rule(runs, &kinds)));
    let answers = runs.iter().map(|run| model::answers(run, is_race));
    let answers = answers.collect::<Option<Vec<_>>>().unwrap_or_default().concat();
    assume(runs, &calls, !answers.is_empty(), &mut assumptions);
    assumptions.extend(has_readings.then(|| {
        "It is not known whether a write that failed went through, so there is a case for each."
            .to_owned()
    }));

    let mut text =
        format!("# A replay of run {}, masked. It assumes:\n", one_line(&run.correlation_id, 200));
    assumptions.iter().try_for_each(|assumption| writeln!(text, "# - {}", visible(assumption)))?;
    let length: Duration =
        runs.iter().filter_map(Run::length).fold(Duration::ZERO, Duration::saturating_add);
    let limit = Age(Duration::from_secs(
        length.saturating_mul(3).clamp(TIME_LIMIT.0, TIME_LIMIT.1).as_secs(),
    ));
    let name = json!(format!("replay of {}", run.correlation_id));
    writeln!(
        text,
        "\nname = {}\ntime_limit = {}\nexpect = {}\n\n{SYSTEM}",
        inline(&name),
        inline(&json!(limit)),
        inline(&json!(outcome::expectations(runs)))
    )?;
    let hosts = BTreeSet::from_iter(runs.iter().flat_map(model::hosts));
    if !hosts.is_empty() {
        writeln!(text, "allow = {}   # its model", inline(&json!(hosts)))?;
    }
    if let Some(quiet) = turns::quiet(runs) {
        writeln!(
            text,
            "quiet = {}   # it went on working after its reply",
            inline(&json!(Age(quiet)))
        )?;
    }
    let RecordedText { tools, effects, .. } = RecordedText::of(&run.correlation_id, runs);
    let recorded = json!({"run": run.correlation_id, "tools": tools, "effects": effects});
    for (header, tables) in [
        ("[[step]]", &steps),
        ("[[route]]", &routes),
        ("[[fault]]", &faults),
        ("[[case]]", &cases),
        ("[[rule]]", &rules),
        ("[recorded]", &vec![recorded]),
        ("[[model.answer]]", &answers),
    ] {
        text.extend(tables.iter().map(|members| table(header, members)));
    }
    Ok(Replay {
        text,
        routes: routes.len(),
        faults: faults.len(),
        answers: answers.len(),
        assumptions: assumptions.into_iter().collect(),
    })
}

fn assume(
    runs: &[Run],
    calls: &[RecordedCall],
    has_model: bool,
    assumptions: &mut BTreeSet<String>,
) {
    let listed = |names: BTreeSet<String>| non_empty(&Vec::from_iter(names).join(", "));
    let variables = listed(calls.iter().map(|call| url_variable(&call.service)).collect());
    let earlier =
        listed(runs[..runs.len() - 1].iter().map(|run| run.correlation_id.clone()).collect());
    let steps = |kind| runs.iter().flat_map(move |run| run.steps_of(kind));
    let has_restarted =
        runs.iter().any(|run| run.facets.traces.len() > run.steps_of(StepKind::Prompt).count());
    let sentences = [
        (
            calls.is_empty(),
            "The run made no traced HTTP call, so no service's answer and no fault is replayed.",
        ),
        (
            !calls.is_empty(),
            "An answer's body is the result of the action that made the call, unless the trace has the body. Any dates in it are the recorded ones.",
        ),
        (
            has_restarted,
            "The run has more traces than turns, as after a restart. That is not replayed; the fault restart_before makes one.",
        ),
        (
            has_model,
            "The agent takes its model's address from OPENAI_BASE_URL or ANTHROPIC_BASE_URL, and gets the recorded answers in order. To try another prompt or model, give `simulate` --live-after 0.",
        ),
        (!has_model, "The model's answers were not all recorded, so its model is real."),
        (
            true,
            "The agent takes each message as [system.chat] says, with placeholders where it was masked.",
        ),
        (
            steps(StepKind::Policy).any(|step| step.attributes.contains_key("cancel.subject")),
            "The user's cancellation is replayed only as words.",
        ),
        (
            runs.iter().any(|run| run.lost_spans().next().is_some()),
            "Spans of the run are missing, and with them perhaps calls. A crash is not replayed; the fault restart_after makes one.",
        ),
    ];
    assumptions
        .extend(sentences.iter().filter(|(holds, _)| *holds).map(|(_, it)| (*it).to_owned()));
    assumptions.extend(earlier.map(|ids| {
        format!(
            "The runs that led up to it ({ids}) are played first, or beside it if they overlapped."
        )
    }));
    assumptions.extend(variables.map(|names| {
        format!("The agent takes its services' addresses from {names}; another `service` gives another name. Any other host is refused unless `allow` names it.")
    }));
}
