//! Runs a scenario's steps, each as soon as those that it waits for have passed.

mod conversation;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use super::environment::Environment;
use super::locked;
use super::model_user::{ModelUser, SAID};
use super::recorder::{SpanRecorder, TrialRun};
use super::request::header_values;
use super::scenario::syntax::split_request;
use super::scenario::text::StepText;
use super::template::{self, Variables};
use crate::analysis::SIMULATOR;
use crate::check::Schema;
use crate::net::{Http, body_value};
use crate::otlp::outgoing::{Kind, Place};
use crate::text::brief;
use crate::text::duration;
use crate::text::json::plain;

const DEFAULT_POLL: Duration = Duration::from_millis(200);
/// A request that a restart cut off is sent again, as a queue would, this often at most.
const MOST_RESENDS: usize = 8;

/// Runs all steps, and gives the values at the end if every one passed. Those that wait for a
/// failed one are not run.
pub fn run(environment: &Arc<Environment>, interrupted: &AtomicBool) -> Option<Variables> {
    let needs = &environment.scenario.needs;
    let (ends, ended) = mpsc::channel();
    let mut variables = environment.variables.clone();
    let deadline = Instant::now() + environment.scenario.time_limit;
    let mut waiting = Vec::from_iter(0..needs.len());
    let mut passed = Vec::new();
    let mut running = 0;
    loop {
        for at in waiting.extract_if(.., |at| needs[*at].iter().all(|need| passed.contains(need))) {
            let environment = Arc::clone(environment);
            let variables = variables.clone();
            let ends = ends.clone();
            std::thread::spawn(move || {
                ends.send((at, perform(&environment, at, variables, deadline)))
            });
            running += 1;
        }
        if running == 0 || interrupted.load(Relaxed) {
            return (passed.len() == needs.len()).then_some(variables);
        }
        if let Ok((at, captured)) = ended.recv_timeout(Duration::from_millis(50)) {
            running -= 1;
            if let Some(captured) = captured {
                passed.push(at);
                variables.extend(captured);
            }
        }
    }
}

/// The state of one step while it runs.
struct StepRunner<'p> {
    environment: &'p Environment,
    step: &'p StepText,
    run: &'p TrialRun,
    variables: Variables,
    deadline: Instant,
    /// The pattern of an answer that the agent gave no occasion for.
    unsaid: Option<&'p str>,
    /// What was said in its run so far, as roles and contents.
    history: Vec<Value>,
    /// The model that plays the user has failed, which is no fault of the system's.
    has_lost_its_user: bool,
}

/// Runs one step, and gives what it captured if it passed.
fn perform(
    environment: &Environment,
    at: usize,
    mut variables: Variables,
    deadline: Instant,
) -> Option<Variables> {
    let located = &environment.scenario.steps[at];
    let name = environment.scenario.step_name(at);
    let run = &environment.recorder.runs[located.text.run.as_deref().unwrap_or_default()];
    variables.insert("run_id".to_owned(), run.id.as_str().into());
    // No expression can have this name, so the history stays apart from what steps capture.
    let history_key = format!("history of {}", run.id);
    let history =
        variables.get(&history_key).and_then(Value::as_array).cloned().unwrap_or_default();
    let mut runner = StepRunner {
        environment,
        step: &located.text,
        run,
        variables,
        deadline,
        unsaid: None,
        history,
        has_lost_its_user: false,
    };
    let mut span = run.root.begin(&name, Kind::Internal, Value::Null);
    let earlier_messages = runner.history.len();
    let acted = runner.act(span.place);
    if let Some(user) = environment.user.as_ref().filter(|_| located.text.goal.is_some()) {
        let own = runner.history[earlier_messages..].iter().filter(|it| it["role"] == "user");
        span.set(
            json!({SAID: Vec::from_iter(own.map(|it| user.as_template(&plain(&it["content"]))))}),
        );
    }
    let was_answered = acted.is_ok();
    let outcome = acted.and_then(|()| runner.judge(&located.file));
    if let Err(failure) = &outcome {
        let message = format!("In {name}, {failure:#} ({}).", located.place);
        let is_excused = runner.has_lost_its_user
            || (was_answered
                && environment.user.as_ref().is_some_and(|user| user.excuses(&message)));
        if is_excused {
            // The trial is undecided, and its report says why.
        } else if was_answered && environment.variation.is_some() {
            environment.shortfalls.add(run, message);
        } else {
            SpanRecorder::fail(&mut span, &message);
        }
    }
    environment.recorder.end(SIMULATOR, span);
    let mut captured = outcome.ok()?;
    captured.insert(history_key, runner.history.into());
    Some(captured)
}

impl StepRunner<'_> {
    fn act(&mut self, place: Place) -> Result<()> {
        let step = self.step;
        if let Some(delay) = step.delay {
            self.pause(delay.0)?;
        }
        if step.restart {
            self.environment.system.restart()?;
        }
        let Some(request) = &step.request else { return self.converse(place) };
        loop {
            self.exchange(place, request, step.body.as_ref(), &step.headers)?;
            let Some(until) = &step.until else { return Ok(()) };
            // An answer that is not ready may lack what the expression reads.
            let doubt = match template::holds(until, &self.variables) {
                Ok(true) => return Ok(()),
                other => other.err().map(|error| format!("; {error:#}")).unwrap_or_default(),
            };
            let waited = self.pause(step.every.map_or(DEFAULT_POLL, |age| age.0));
            waited.with_context(|| {
                format!("`{until}` never came true{doubt}; {}", self.last_answer())
            })?;
        }
    }

    fn time_left(&self, needed: Duration) -> Result<Duration> {
        // The time limit is for the system, however slow the user's model is.
        let waited = self.environment.user.as_ref().map(ModelUser::waited).unwrap_or_default();
        let left = (self.deadline + waited)
            .checked_duration_since(Instant::now())
            .filter(|left| *left > needed);
        left.with_context(|| {
            format!(
                "the time limit of {} has passed",
                duration(self.environment.scenario.time_limit)
            )
        })
    }

    fn pause(&self, length: Duration) -> Result<()> {
        self.time_left(length).map(|_| std::thread::sleep(length))
    }

    /// Sends one request, and leaves its answer in the variables `status`, `headers` and `body`.
    fn exchange(
        &mut self,
        place: Place,
        request: &str,
        body: Option<&Value>,
        headers: &BTreeMap<String, String>,
    ) -> Result<()> {
        let environment = self.environment;
        let (method, target) = split_request(request)?;
        let target = template::url(target, &self.variables)?;
        let url = environment.system.url_of(&target);
        let body = body.map(|body| template::json(body, &self.variables)).transpose()?;
        for _ in 0..=MOST_RESENDS {
            environment.recorder.count_request()?;
            let restarts = environment.system.restarts();
            let http = Http::to(&url, self.time_left(Duration::ZERO)?)?;
            let attributes = json!({"http.request.method": method.as_str(), "url.full": url, "http.request.body": body, "peer.service": self.peer(&url)});
            let mut span = place.begin(method.as_str(), Kind::Client, attributes);
            let sent =
                http.send(self.request(&method, &url, body.as_ref(), headers, span.place)?);
            match &sent {
                Ok(answer) => span.set(json!({"http.response.status_code": answer.status, "http.response.body": body_value(&answer.body)})),
                Err(error) => span.fail(&error.to_string()),
            }
            environment.recorder.end(SIMULATOR, span);
            match sent {
                Ok(answer) => {
                    let parts = [
                        ("status", json!(answer.status)),
                        ("headers", header_values(&answer.headers)),
                        ("body", body_value(&answer.body)),
                    ];
                    self.variables.extend(parts.map(|(name, value)| (name.to_owned(), value)));
                    return Ok(());
                }
                Err(_) if environment.system.restarts() > restarts => {}
                Err(ureq::Error::Timeout(_)) => bail!(
                    "{method} {target} got no answer within the time limit of {}",
                    duration(environment.scenario.time_limit)
                ),
                Err(error) => {
                    bail!(
                        "{method} {target} got no answer: {error}{}",
                        environment.system.output_tail()
                    )
                }
            }
        }
        bail!("{method} {target} was cut off by a restart each time that it was sent")
    }

    /// The name of the stub or system at a URL, whose port changes with each trial.
    fn peer(&self, url: &str) -> Option<&str> {
        let is_under =
            |base: &str| url.strip_prefix(base).is_some_and(|rest| rest.starts_with('/'));
        let mut stubs = self.environment.variables["stubs"].as_object()?.iter();
        let is_started = !self.environment.scenario.system.text.command.is_empty()
            && is_under(&self.environment.system.url);
        stubs
            .find(|(_, base)| is_under(&plain(base)))
            .map(|(name, _)| name.as_str())
            .or(is_started.then_some("system"))
    }

    fn request(
        &self,
        method: &http::Method,
        url: &str,
        body: Option<&Value>,
        headers: &BTreeMap<String, String>,
        place: Place,
    ) -> Result<http::Request<Vec<u8>>> {
        let mut request = (http::Request::builder().method(method).uri(url))
            .header("traceparent", place.traceparent())
            .header("x-correlation-id", &self.run.id)
            .header("x-agent-run-id", &self.run.id);
        for (name, value) in headers {
            request = request.header(name, template::text(value, &self.variables)?);
        }
        if body.is_some_and(|body| !body.is_string())
            && !headers.keys().any(|name| name.eq_ignore_ascii_case("content-type"))
        {
            request = request.header("content-type", "application/json");
        }
        let bytes = body.map(|body| plain(body).into_owned().into_bytes()).unwrap_or_default();
        request.body(bytes).with_context(|| format!("{method} {url} cannot be sent"))
    }

    fn last_answer(&self) -> String {
        format!(
            "the last answer was {} {}",
            self.variables["status"],
            brief(&plain(&self.variables["body"]))
        )
    }

    fn check_status(&self) -> Result<()> {
        let status = self.variables["status"].as_u64().unwrap_or(0);
        let is_expected = self
            .step
            .status
            .map_or((200..300).contains(&status), |wanted| u64::from(wanted) == status);
        let wanted = self.step.status.map_or("a success".to_owned(), |wanted| wanted.to_string());
        ensure!(is_expected, "the status is not {wanted}; {}", self.last_answer());
        Ok(())
    }

    fn judge(&mut self, file: &std::path::Path) -> Result<Variables> {
        let status = &self.variables["status"];
        if status.as_u64() >= Some(400) {
            locked(&self.environment.shortfalls.admissions).push(status.to_string());
        }
        if let Some(pattern) = self.unsaid {
            bail!("the agent never said anything like `{pattern}`; {}", self.last_answer());
        }
        self.check_status()?;
        let schema =
            self.step.schema.as_ref().map(|schema| Schema::load(schema, file)).transpose()?;
        if let Some(fault) = schema.and_then(|schema| schema.fault(&self.variables["body"])) {
            bail!("the answer does not fit its schema: {fault}");
        }
        let capture = |(name, source): (&String, &String)| {
            Ok((name.clone(), template::evaluate(source, &self.variables)?))
        };
        let captured: Variables = self.step.capture.iter().map(capture).collect::<Result<_>>()?;
        self.variables.extend(captured.clone());
        for source in self.step.expect.iter().flat_map(|all| all.all()) {
            ensure!(
                template::holds(source, &self.variables)?,
                "it is not true that `{source}`; {}",
                self.last_answer()
            );
        }
        Ok(captured)
    }
}
