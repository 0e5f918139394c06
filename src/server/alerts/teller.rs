//! Judges one sealed run, and tells of it: at once if its cause is news, and else in a digest.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;

use super::alert::{Alert, Incident};
use super::destination::{Destination, Refused};
use super::digests::{self, Digests};
use super::waiting::Waiting;
use crate::audit::{AuditLog, Lookback, Runs};
use crate::chain::Position;
use crate::chain::format::Admin;
use crate::chain::format::admin::Action;
use crate::check::{Grade, Judged, Rules};
use crate::index::Search;
use crate::mask::Masker;
use crate::model::Run;
use crate::server::ServerState;
use crate::server::health::Count;
use crate::text::Time;

/// How long a digest that was refused waits for its next try.
const AFTER_REFUSAL: Duration = Duration::from_secs(60);

/// What it takes to judge runs and send alerts, and the runs that wait to be told.
pub(super) struct Teller {
    state: Arc<ServerState>,
    pub log: AuditLog,
    pub rules: Arc<Rules>,
    pub destinations: Vec<Destination>,
    pub waiting: Waiting,
    pub digests: Digests,
}

/// What has gone wrong while some runs' alerts were told.
pub struct Telling {
    /// For each destination. One that has failed is not tried again meanwhile.
    pub failures: Vec<Option<anyhow::Error>>,
    pub refusal: Option<String>,
    /// The time until which a run's doubts are held back.
    pub held_until: Option<Time>,
    /// The runs that are to wait for a digest, each with when that is due.
    pub for_digests: Vec<(digests::Key, Time, String)>,
}

impl Telling {
    pub fn to(destinations: &[Destination]) -> Self {
        Self {
            failures: destinations.iter().map(|_| None).collect(),
            refusal: None,
            held_until: None,
            for_digests: Vec::new(),
        }
    }

    pub fn has_failed(&self) -> bool {
        self.failures.iter().any(Option::is_some)
    }
}

impl Teller {
    pub fn new(
        state: Arc<ServerState>,
        log: AuditLog,
        rules: Arc<Rules>,
        destinations: Vec<Destination>,
    ) -> Self {
        let (waiting, digests) = Default::default();
        Self { state, log, rules, destinations, waiting, digests }
    }

    /// A run that comes late makes the one after it the duplicate, so that is judged too.
    pub fn judge_seal(&mut self, id: &str, telling: &mut Telling) -> Result<()> {
        for later in self.judge_run(id, telling)? {
            self.judge_run(&later, telling)?;
        }
        Ok(())
    }

    /// Gives the later runs that repeat its effects.
    fn judge_run(&mut self, id: &str, telling: &mut Telling) -> Result<Vec<String>> {
        let Some((first_seal, run)) = self.log.sealed_run(id)? else { return Ok(Vec::new()) };
        let later = run.ledger.iter().flat_map(|effect| effect.repeated_in.clone()).collect();
        let held_until = self.waiting.end_for(&run.ledger, &self.state.config);
        telling.held_until = telling.held_until.max(held_until);
        let least = if held_until.is_some() { Grade::Error } else { Grade::Undecided };
        let origin = self.log.head()?.checkpoint.origin;
        for incident in self.incidents(first_seal, run, least)? {
            let alert = Alert::of_run(&origin, &incident);
            for at in 0..self.destinations.len() {
                if telling.failures[at].is_some() || self.was_told(at, &alert)? {
                    continue;
                }
                let key = (at, incident.topic());
                if let Some(due) = self.next_digest(&key)? {
                    telling.for_digests.push((key, due, id.to_owned()));
                    continue;
                }
                match self.tell_of_runs(&key, &alert, std::slice::from_ref(&incident)) {
                    Err(error) if error.is::<Refused>() => {
                        telling.refusal = Some(error.to_string())
                    }
                    outcome => telling.failures[at] = outcome.err(),
                }
            }
        }
        Ok(later)
    }

    /// One for each rule that the run breaks at least so gravely, and for each grade.
    fn incidents(&mut self, seal: Position, run: Run, least: Grade) -> Result<Vec<Incident>> {
        let (mut judged, _) =
            Judged::new(&run, &self.rules, &mut self.log, &mut Lookback::default())?;
        judged.record_opinions(&run, &mut self.log)?;
        let mut named = BTreeSet::new();
        judged
            .findings
            .retain(|it| it.severity <= least && named.insert((it.severity, it.rule.clone())));
        if judged.findings.is_empty() {
            return Ok(Vec::new());
        }
        let faults = run.trouble(Time(0)).map(|trouble| trouble.faults).unwrap_or_default();
        let stakes = judged.findings.iter().map(|breach| {
            let own = faults.iter().find(|fault| breach.cause.as_ref() == Some(&fault.cause.id));
            own.map(|fault| fault.at_stake.clone()).unwrap_or_default()
        });
        let stakes: Vec<_> = stakes.collect();
        judged.mask(run, &Masker::for_display(&self.state.config)?);
        let run = judged.correlation_id;
        let incident = |(breach, at_stake)| Incident { seal, run: run.clone(), breach, at_stake };
        Ok(judged.findings.into_iter().zip(stakes).map(incident).collect())
    }

    fn was_told(&self, destination: usize, alert: &Alert) -> Result<bool> {
        Ok(self.log.latest_on(&self.destinations[destination].topic(&alert.id))?.is_some())
    }

    /// When a cause may be told again, unless that is now.
    fn next_digest(&self, key @ (at, topic): &digests::Key) -> Result<Option<Time>> {
        let last = self.log.latest_on(&self.destinations[*at].topic(topic))?;
        let (now, pause) = (Time::now(), self.state.config.alerts.digest.0);
        // A clock that was set back must not silence a cause for longer than the pause.
        let due = last.map(|told| Time(told.count).min(now).plus(pause)).filter(|due| *due > now);
        Ok(self.digests.due_time(key).or(due))
    }

    /// A run that was cleared, settled or erased while it waited is left out.
    pub fn send_digests(&mut self, interrupted: &dyn Fn() -> bool) -> Result<()> {
        let mut outcome = Ok(());
        let due = self.digests.due();
        let causes =
            if due.is_empty() { Vec::new() } else { self.log.causes(&Search::default())? };
        for (key, ids) in due.into_iter().take_while(|_| !interrupted()) {
            let origin = self.log.head()?.checkpoint.origin;
            let mut incidents = Vec::new();
            for id in ids {
                let Some((seal, run)) = self.log.sealed_run(&id)? else { continue };
                for incident in self.incidents(seal, run, Grade::Undecided)? {
                    let is_due = incident.topic() == key.1
                        && !self.was_told(key.0, &Alert::of_run(&origin, &incident))?;
                    incidents.extend(is_due.then_some(incident));
                }
            }
            incidents.sort_by_key(|incident| incident.seal);
            let digest = Alert::digest(&origin, &incidents, &causes);
            match digest.map_or(Ok(()), |digest| self.tell_of_runs(&key, &digest, &incidents)) {
                Ok(()) => self.digests.remove(&key),
                Err(error) if error.is::<Refused>() => {
                    self.digests.refused(&key, error.to_string(), Time::now().plus(AFTER_REFUSAL));
                }
                Err(error) => outcome = Err(error),
            }
        }
        outcome
    }

    /// Sends one alert, and records that each of the runs was told, and when their cause was.
    fn tell_of_runs(
        &mut self,
        (at, topic): &digests::Key,
        alert: &Alert,
        incidents: &[Incident],
    ) -> Result<()> {
        let origin = self.log.head()?.checkpoint.origin;
        let destination = &self.destinations[*at];
        let of_run = |incident: &Incident| Admin {
            topic: destination.topic(&Alert::of_run(&origin, incident).id).into(),
            seals: vec![incident.seal.0],
            ..Admin::default()
        };
        let of_cause = Admin {
            topic: destination.topic(topic).into(),
            count: alert.time.0,
            ..Admin::default()
        };
        let records = incidents.iter().map(of_run).chain([of_cause]).collect();
        self.tell(*at, alert, records)
    }

    pub fn tell(&mut self, destination: usize, alert: &Alert, records: Vec<Admin>) -> Result<()> {
        self.destinations[destination].send(alert)?;
        self.state.health.add([(Count::Alerts, 1)]);
        let records = records.into_iter().map(|record| Admin { why: alert.rule.clone(), ..record });
        self.log.record_all(Action::Alert, records)
    }
}
