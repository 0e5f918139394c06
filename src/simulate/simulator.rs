//! The simulator's lasting state: the store, and the receiver that all trials send their spans to.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, MutexGuard};

use anyhow::{Context, Result, ensure};

use super::environment::Environment;
use super::locked;
use super::scenario::Scenario;
use super::stubs::Stubs;
use super::template::Variables;
use crate::audit::Location;
use crate::audit::{AuditLog, Import};
use crate::check::Rules;
use crate::config::Config;
use crate::ingest::ledger::Ledger;
use crate::ingest::{Arrival, Intake, Signal};
use crate::server::{Addresses, Bound, Options, Server};

/// The variable that tells the system where to send its spans.
pub(super) const OTLP_ENDPOINT: &str = "OTEL_EXPORTER_OTLP_ENDPOINT";

/// The runner of scenarios. It holds the store and an OTLP receiver for as long as trials go on.
pub struct Simulator {
    /// Trials that run side by side take turns with it.
    log: Mutex<AuditLog>,
    pub(super) telemetry: BTreeMap<String, String>,
    pub interrupted: Arc<AtomicBool>,
    server: Server,
    pub(super) rules_file: Option<PathBuf>,
}

impl Simulator {
    /// Checks the scenarios' rules, and starts the receiver. `token` is for the system's exporter,
    /// if the store needs one.
    pub fn start(
        (location, config): (&Location, &Config),
        addresses: &Addresses,
        rules_file: Option<PathBuf>,
        scenarios: &[Arc<Scenario>],
        token: Option<String>,
    ) -> Result<Self> {
        for scenario in scenarios {
            scenario.add_rules(&mut Rules::default(), &scenario.draw(0)?, config, &location.dir)?;
        }
        let rules = Rules::load(rules_file.as_deref(), config, &location.dir)?;
        let server =
            Server::start(location, config, addresses, Options { rules, ..Options::default() })?;
        let endpoint = server.bound().http.context("the receiver has no address")?;
        let telemetry = [
            (OTLP_ENDPOINT, format!("http://{endpoint}")),
            ("OTEL_BSP_SCHEDULE_DELAY", "50".to_owned()),
            ("OTEL_BLRP_SCHEDULE_DELAY", "50".to_owned()),
        ];
        let headers = token
            .map(|token| ("OTEL_EXPORTER_OTLP_HEADERS", format!("authorization=Bearer%20{token}")));
        let telemetry = telemetry
            .into_iter()
            .chain(headers)
            .map(|(name, value)| (name.to_owned(), value))
            .collect();
        Ok(Self {
            log: AuditLog::open(location, config)?.into(),
            telemetry,
            interrupted: Arc::default(),
            server,
            rules_file,
        })
    }

    pub(super) fn log(&self) -> MutexGuard<'_, AuditLog> {
        locked(&self.log)
    }

    pub fn bound(&self) -> Bound {
        self.server.bound()
    }

    /// The rules for a trial: those that `check` would use, and the scenario's own.
    pub(super) fn rules(&self, scenario: &Scenario, context: &Variables) -> Result<Rules> {
        let log = self.log();
        let (config, state) = (log.config(), &log.location().dir);
        let mut rules = Rules::load(self.rules_file.as_deref(), config, state)?;
        scenario.add_rules(&mut rules, context, config, state).map(|()| rules)
    }

    /// Chains the spans that have ended, and the stubs' ledger, as any others would be.
    pub(super) fn store(&self, environment: &Environment, stubs: &Stubs) -> Result<()> {
        let mut intake = Intake::new(Arrival { transport: "simulate", ..Arrival::default() });
        intake.add_request(Signal::Traces, &environment.recorder.take().into())?;
        ensure!(
            intake.rejected.count == 0,
            "a span of the trial could not be kept: {}",
            intake.rejected.reason
        );
        let mut log = self.log();
        Import::default().add(&mut log, &mut intake)?;
        let mut rows = std::mem::take(&mut locked(&stubs.ledger).rows);
        // Entry ids start again in each trial, so each has ledgers of its own.
        rows.iter_mut().for_each(|row| {
            row.ledger = format!("{} in trial {}", row.ledger, environment.recorder.trial)
        });
        if !rows.is_empty() {
            let file = format!("trial {}", environment.recorder.trial);
            let ledger = Ledger::of_rows("stubs", &file, rows, &log.ingest_mask()?)?;
            log.import_ledger(ledger)?;
        }
        Ok(())
    }

    pub fn finish(self) -> Result<()> {
        self.server.stop()
    }
}
