//! One trial of a scenario: it starts the stubs and the system, runs the steps, and stores the
//! spans.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use serde_json::json;

use super::TrialReport;
use super::environment::Environment;
use super::fence::{Fence, Proxy};
use super::locked;
use super::recorder::SpanRecorder;

use super::model_user::ModelUser;
use super::scenario::{Located, Scenario};
use super::simulator::{OTLP_ENDPOINT, Simulator};
use super::steps;
use super::stubs::{self, Faults, ModelStub, Stubs};
use super::system::System;
use super::template::{self, Variables};
use super::variation::{Footprint, Shortfalls, Variation};
use crate::audit::Runs;

use crate::text::json::plain;
use crate::text::{count, one_line};

/// The attributes of a trial's first span that hold its context, and the ids of its runs.
pub(super) const CONTEXT: &str = "scenario.context";
pub(super) const RUNS: &str = "scenario.runs";
/// The variable whose attributes an SDK adds to all that it sends.
const RESOURCE: &str = "OTEL_RESOURCE_ATTRIBUTES";
const POLL: Duration = Duration::from_millis(50);
/// How long no span must have come from a system that we start, which is told to export at once.
const QUIET_IF_STARTED: Duration = Duration::from_millis(400);
/// The same for a system that runs already, which takes an SDK's usual five seconds to export.
const QUIET_IF_RUNNING: Duration = Duration::from_secs(6);
/// How long to wait for a span that others refer to, and for a stub that is still at work.
const LATE_LIMIT: Duration = Duration::from_secs(6);
/// The characters of the ledger that a failure quotes.
const QUOTED_LEDGER: usize = 600;

/// A guard that stops the system, however the trial ends.
struct StopOnDrop<'s>(&'s System);

impl Drop for StopOnDrop<'_> {
    fn drop(&mut self) {
        self.0.stop();
    }
}

impl Simulator {
    pub(super) fn trial(
        &self,
        scenario: &Arc<Scenario>,
        seed: u64,
        variation: Option<Variation>,
    ) -> Result<TrialReport> {
        let began = Instant::now();
        let context = scenario.draw(seed)?;
        let services = scenario
            .service_names()
            .map(|name| (name.clone(), scenario.ports.get(name).copied().unwrap_or(0)))
            .collect();
        let shared = Arc::new(OnceLock::new());
        let listeners = stubs::listen(services, &shared)?;
        let addresses = listeners
            .iter()
            .map(|(name, it)| (name.clone(), format!("http://{}", it.address)))
            .collect();
        let model = scenario.model.as_ref().map(|text| ModelStub::start(text, scenario.time_limit));
        let model = model.transpose()?;
        let added = variation.as_ref().map(|it| it.fault.clone());
        let environment = Arc::new(self.prepare(
            scenario,
            (seed, &context),
            (addresses, model.as_ref()),
            variation,
        )?);
        let faults = added.iter().chain(&scenario.faults).cloned().collect();
        let stubs = Arc::new(Stubs::new(Arc::clone(&environment), Faults::new(faults, seed)));
        shared.get_or_init(|| Arc::clone(&stubs));

        let mut report = TrialReport::open(seed, added.map(|fault| fault.place), context);
        let performed = self.perform(&environment, &stubs, &mut report);
        report.doubts.extend(
            chore(&environment, "teardown", &scenario.system.text.teardown)
                .err()
                .map(|it| format!("{it:#}")),
        );
        performed?;
        drop(listeners);
        if let Some(model) = model.filter(|_| report.has_run) {
            report.note_model(&model);
        }
        self.judge(&environment, &stubs, &mut report)?;
        report.seconds = began.elapsed().as_secs_f64();
        Ok(report)
    }

    fn perform(
        &self,
        environment: &Arc<Environment>,
        stubs: &Stubs,
        report: &mut TrialReport,
    ) -> Result<()> {
        let Environment { scenario, system, recorder, shortfalls, .. } = &**environment;
        let running = StopOnDrop(system);
        let started =
            chore(environment, "setup", &scenario.system.text.setup).and_then(|()| system.start());
        recorder.begin(&json!({
            "scenario.seed": report.seed.to_string(),
            CONTEXT: report.context,
            RUNS: Vec::from_iter(recorder.runs.values().map(|run| &run.id)),
            "scenario.user_model": environment.user.as_ref().map(|user| &user.model),
            "scenario.variation": report.variation,
        }));
        if let Err(error) = started {
            report.doubts.push(format!("{error:#} ({})", scenario.system.place));
            recorder.end_roots(system.restarts());
            return Ok(());
        }
        self.store(environment, stubs)?;
        let values = steps::run(environment, &self.interrupted);
        // Otherwise a step has failed the trial, and has told of any crash.
        let may_pass = values.is_some() || environment.variation.is_some();
        if may_pass && !self.await_stubs(environment, stubs) {
            report.doubts.push("a stub was still at work when the trial ended".to_owned());
        }
        if self.interrupted.load(Relaxed) {
            // With no root, the run stands as incomplete.
            return Ok(());
        }
        recorder.end_roots(system.restarts());
        self.await_spans(environment, stubs)?;
        let crash = system.crash().filter(|_| may_pass);
        drop(running);
        if system.still_answers() {
            let url = &system.url;
            report
                .notices
                .push(format!("the system was killed, but {url} still answers; end it yourself"));
        }
        crash.inspect(|crash| recorder.fail_run(recorder.first_run(), crash));
        report.footprint = Footprint {
            writes: stubs.writes(),
            changes: locked(&stubs.ledger).changes(),
            admissions: locked(&shortfalls.admissions).clone(),
        };
        report.exchanges = std::mem::take(&mut locked(&stubs.exchanges));
        report.has_given_up =
            environment.variation.as_ref().is_some_and(|it| it.was_given_up(&report.footprint));
        // Giving up excuses a change that is missing at the end, and nothing about those that were made.
        let is_excused = report.has_given_up
            && environment.variation.as_ref().is_some_and(|it| it.left_undone(&report.footprint));
        if let Some(values) = values.filter(|_| !is_excused) {
            let is_ledger_wrong = check_expectations(environment, stubs, values);
            report.has_done_harm |= is_ledger_wrong && !report.footprint.changes.is_empty();
        }
        if report.has_given_up {
            report
                .notices
                .push("it told of the trouble, so what it left undone does not count".to_owned());
        } else {
            shortfalls.record(recorder);
        }
        report.has_run = true;
        Ok(())
    }

    fn prepare(
        &self,
        scenario: &Arc<Scenario>,
        (seed, context): (u64, &Variables),
        (stubs, model): (serde_json::Value, Option<&ModelStub>),
        variation: Option<Variation>,
    ) -> Result<Environment> {
        let mut variables = context.clone();
        variables.extend(
            [
                ("seed", json!(seed)),
                ("runproof", json!(std::env::current_exe()?)),
                ("stubs", stubs),
            ]
            .map(|(name, it)| (name.to_owned(), it)),
        );
        System::locate(&scenario.system.text, &mut variables)
            .with_context(|| scenario.system.place.clone())?;
        let mut labels: BTreeMap<String, Option<String>> = BTreeMap::new();
        for Located { text: step, .. } in &scenario.steps {
            let user = step.user.as_ref().and_then(|user| template::text(user, &variables).ok());
            let known = labels.entry(step.run.clone().unwrap_or_default()).or_default();
            *known = known.take().or(user);
        }
        let own = variables["stubs"]
            .as_object()
            .into_iter()
            .flatten()
            .filter_map(|(_, url)| url.as_str());
        let receiver = self.telemetry.get(OTLP_ENDPOINT).map(String::as_str);
        let allowed =
            scenario.system.text.allow.iter().map(|host| template::text(host, &variables));
        let allowed =
            allowed.collect::<Result<Vec<_>>>().with_context(|| scenario.system.place.clone())?;
        let fence = Fence::new(
            own.chain(receiver).chain(model.map(|it| it.url.as_str())),
            &plain(&variables["system"]),
            &allowed,
        );
        let proxy = Proxy::start(fence.clone())?;
        let recorder = SpanRecorder::open(&scenario.name, labels);
        let inherited = std::env::var(RESOURCE).map(|others| others + ",").unwrap_or_default();
        let mut env = self.telemetry.clone();
        env.insert(RESOURCE.to_owned(), format!("{inherited}runproof.trial={}", recorder.mark()));
        env.extend(fence.variables(&proxy));
        let mut system =
            System::new(&scenario.system, &variables, env, Arc::clone(&self.interrupted))
                .with_context(|| scenario.system.place.clone())?;
        model.inspect(|model| model.take_over(&mut system.env, &fence));
        let has_goal = scenario.steps.iter().any(|step| step.text.goal.is_some());
        let meaning = scenario.meaning().filter(|_| has_goal);
        let user =
            meaning.map(|it| ModelUser::new(it, self.log().config(), context)).transpose()?;
        let (scenario, shortfalls) = (Arc::clone(scenario), Shortfalls::default());
        Ok(Environment {
            scenario,
            variables,
            recorder,
            system,
            fence,
            proxy,
            user,
            variation,
            shortfalls,
        })
    }

    /// Waits for the stubs to finish, since a write that the system has given up on may yet be
    /// made. False if one is still under way.
    fn await_stubs(&self, environment: &Environment, stubs: &Stubs) -> bool {
        let delay = stubs.faults.longest_latency().min(environment.scenario.time_limit);
        let began = Instant::now();
        let is_busy = || stubs.is_serving() || stubs.owes_a_callback();
        let limit = || {
            LATE_LIMIT
                + if stubs.owes_a_callback() { environment.scenario.time_limit } else { delay }
        };
        while is_busy() && began.elapsed() < limit() && !self.interrupted.load(Relaxed) {
            std::thread::sleep(POLL);
        }
        !is_busy()
    }

    /// Waits until the system's spans have stopped arriving.
    fn await_spans(&self, environment: &Environment, stubs: &Stubs) -> Result<()> {
        let system = &environment.scenario.system.text;
        let default = match system.url {
            _ if !system.command.is_empty() => QUIET_IF_STARTED,
            Some(_) => QUIET_IF_RUNNING,
            None => Duration::ZERO,
        };
        let quiet = system.quiet.map_or(default, |age| age.0);
        let began = Instant::now();
        let mut seen = 0;
        let mut changed_at = began;
        loop {
            // A system that sends no spans shows that it is at work only by its requests.
            self.store(environment, stubs)?;
            self.log().refresh()?;
            let runs: Vec<_> = environment
                .recorder
                .runs
                .values()
                .map(|run| self.log().run(&run.id))
                .collect::<Result<_>>()?;
            let records = runs.iter().map(|run| run.spans + run.logs).sum();
            if std::mem::replace(&mut seen, records) != records {
                changed_at = Instant::now();
            }
            // What a killed system had open will never come.
            let is_whole = environment.system.restarts() > 0
                || runs.iter().all(|run| run.lost_spans().next().is_none());
            if (is_whole && changed_at.elapsed() >= quiet)
                || began.elapsed() > quiet + LATE_LIMIT
                || self.interrupted.load(Relaxed)
            {
                return Ok(());
            }
            std::thread::sleep(2 * POLL);
        }
    }
}

/// Runs the scenario's command for setting up or tearing down, which has this key.
fn chore(environment: &Environment, key: &str, command: &[String]) -> Result<()> {
    let filled = command.iter().map(|word| template::text(word, &environment.variables));
    let folder = std::path::absolute(&environment.scenario.path)?.with_file_name("");
    environment
        .system
        .run_chore(&filled.collect::<Result<Vec<_>>>()?, &folder)
        .with_context(|| format!("`{key}` failed"))
}

/// Fails the trial for each closing expectation that does not hold. True if one is about the ledger.
fn check_expectations(environment: &Environment, stubs: &Stubs, mut values: Variables) -> bool {
    let mut is_ledger_wrong = false;
    let ledger = locked(&stubs.ledger).committed_entries();
    let standing = format!("the ledger is {}", one_line(&ledger.to_string(), QUOTED_LEDGER));
    let asked = format!("the stubs had {}", count(locked(&stubs.requests).len(), "request"));
    values.insert("ledger".to_owned(), ledger);
    values.entry("requests").or_insert_with(|| locked(&stubs.requests).clone().into());
    for Located { text, place, .. } in &environment.scenario.expectations {
        for source in text.all() {
            let failure = match template::holds(source, &values) {
                Ok(true) => continue,
                Ok(false) if source.contains("requests") => {
                    format!("it is not true that `{source}`; {asked}")
                }
                Ok(false) => format!("it is not true that `{source}`; {standing}"),
                Err(error) => format!("{error:#}"),
            };
            let message = format!("At the end, {failure} ({place}).");
            if environment.user.as_ref().is_some_and(|user| user.excuses(&message)) {
                continue;
            }
            environment.recorder.fail_run(environment.recorder.first_run(), &message);
            is_ledger_wrong |= source.contains("ledger");
        }
    }
    is_ledger_wrong
}
