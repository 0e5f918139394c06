//! The spans of one trial, and the runs that they belong to.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::locked;
use crate::analysis::{FAILED_ASSERTION, RESTARTS, SIMULATOR};
use crate::config::limits;
use crate::otlp::outgoing::{Kind, Place, Span};
use crate::text::Time;

/// The collector of the spans that the simulator itself makes in one trial, until they are stored.
pub struct SpanRecorder {
    /// Unique, whatever the seed.
    pub trial: String,
    /// By the label that steps give.
    pub runs: BTreeMap<String, TrialRun>,
    roots: Mutex<Vec<Span>>,
    /// Ended spans that are not stored yet, as an OTLP request.
    ended: Mutex<Vec<u8>>,
    requests: AtomicUsize,
    /// How many spans have ended.
    pub spans: AtomicU64,
}

/// One of a trial's runs: its correlation id and its root span.
pub struct TrialRun {
    pub id: String,
    pub root: Place,
}

impl SpanRecorder {
    /// `labels` has each run's label and user.
    pub fn open(scenario: &str, labels: BTreeMap<String, Option<String>>) -> Self {
        let trial = hex::encode(crate::chain::random::<4>());
        let mut runs = BTreeMap::new();
        let mut roots = Vec::new();
        for (label, user) in labels {
            let words = crate::text::words(&format!("sim {scenario} {trial} {label}"));
            // It travels in a header.
            let id: String =
                words.join("-").chars().map(|c| if c.is_ascii() { c } else { '_' }).collect();
            let attributes = json!({"correlation_id": id, "user.id": user, "scenario": scenario});
            let root = Place::new_trace().begin(
                &format!("scenario {scenario}"),
                Kind::Internal,
                attributes,
            );
            runs.insert(label, TrialRun { id, root: root.place });
            roots.push(root);
        }
        Self {
            trial,
            runs,
            roots: Mutex::new(roots),
            ended: Mutex::default(),
            requests: AtomicUsize::new(0),
            spans: AtomicU64::new(0),
        }
    }

    /// Starts the runs' clocks, so that they leave out the system's start. The spans with `facts`
    /// are stored first, so that each run is known as a simulation's before the system's spans come.
    pub fn begin(&self, facts: &Value) {
        locked(&self.roots).iter_mut().for_each(Span::begin_again);
        for run in self.runs.values() {
            let mut start = run.root.begin("trial begins", Kind::Internal, facts.clone());
            start.set(json!({"correlation_id": run.id}));
            self.end(SIMULATOR, start);
        }
    }

    pub fn count_request(&self) -> Result<()> {
        let limit = limits::TRIAL_REQUESTS;
        ensure!(
            self.requests.fetch_add(1, Relaxed) < limit,
            "the trial has passed the limit of {limit} requests"
        );
        Ok(())
    }

    pub fn end(&self, service: &str, span: Span) {
        // The stubs and the steps share one clock, so their order is certain.
        let resource = json!({"service.name": service, "service.instance.id": self.trial, "host.name": SIMULATOR});
        self.spans.fetch_add(1, Relaxed);
        locked(&self.ended).extend(span.end(resource));
    }

    /// Marks a span, so that its run gets the finding `failed-assertion`.
    pub fn fail(span: &mut Span, message: &str) {
        span.event(FAILED_ASSERTION, Time::now(), json!({"message": message}));
        span.fail(message);
    }

    /// Records a failure that belongs to no step.
    pub fn fail_run(&self, run: &TrialRun, message: &str) {
        let mut span = run.root.begin("assertion", Kind::Internal, Value::Null);
        Self::fail(&mut span, message);
        self.end(SIMULATOR, span);
    }

    /// A word in the resource of the system's spans, by which all of them can be found.
    pub fn mark(&self) -> String {
        format!("runprooftrial{}", self.trial)
    }

    /// The run with a correlation id, or else the first.
    pub fn run_called(&self, id: &str) -> &TrialRun {
        self.runs.values().find(|own| own.id == id).unwrap_or(self.first_run())
    }

    pub fn first_run(&self) -> &TrialRun {
        self.runs.values().next().expect("a scenario has a step")
    }

    pub fn end_roots(&self, restarts: usize) {
        for mut root in std::mem::take(&mut *locked(&self.roots)) {
            root.set(json!({RESTARTS: (restarts > 0).then_some(restarts)}));
            self.end(SIMULATOR, root);
        }
    }

    pub fn take(&self) -> Vec<u8> {
        std::mem::take(&mut locked(&self.ended))
    }
}
