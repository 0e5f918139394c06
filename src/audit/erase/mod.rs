//! Erases runs, on request or by age. It cannot be undone, so it never matches loosely.

mod ages;
mod copies;
mod plan;
mod reach;
mod receipt;
mod steps;

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Context as _, Result, bail, ensure};
use serde::Serialize;

pub use copies::Remnant;
pub use plan::{Plan, Selection};

use super::gather::Gatherer;
use super::{AuditLog, Match, Mentions};
use crate::chain::Position;
use crate::chain::format::Admin;
use crate::chain::format::admin::Action;
use crate::store::Rewrite;
use crate::text::{Time, count};

/// With retention in force, a store in which nothing else is chained gets a tick this often.
const TICK_EVERY: Duration = Duration::from_secs(12 * 3_600);

/// What to erase, why, and how far to go.
pub struct Order {
    pub selection: Selection,
    pub reason: String,
    /// Erases what it may, where otherwise one blocked run stops it all.
    pub skip_blocked: bool,
    /// Leaves not even the runs' ids, and takes those of runs that were erased before.
    pub forget: bool,
    pub mentions: Mentions,
}

/// What an erasure took, what it left, and where copies remain.
#[derive(Default, Serialize)]
pub struct Erased {
    pub runs: Vec<String>,
    /// All records whose content went, seals and sources included.
    pub records: u64,
    /// Why the runs that stay could not be erased.
    pub blocked: Vec<String>,
    /// Why runs stay that have expired by the system's clock.
    pub waiting: Option<String>,
    /// Other people's runs that mention whom the query is about. They stay.
    pub set_apart: Vec<Match>,
    /// Runs that a search finds, and that do not match exactly. They stay.
    pub near: Vec<Match>,
    pub copies: Vec<Remnant>,
    /// The error at which it stopped, after it had erased some of what was agreed.
    pub unfinished: Option<String>,
    /// A signed note that says all this, without the runs that stay. Null if nothing was erased.
    pub receipt: Option<String>,
    /// The records that list what was erased, and the reason that they give.
    #[serde(skip)]
    stated: (Vec<Position>, String),
}

impl AuditLog {
    /// What the order would erase now.
    pub fn plan_erasure(&mut self, order: &Order) -> Result<Plan> {
        self.read_with_text(|view, chain, config| Gatherer { view, chain, config }.plan(order))
    }

    /// Erases those runs of `agreed` that the order still covers, and then clears every file of
    /// what lingers.
    pub fn erase(&mut self, order: &Order, agreed: &Plan) -> Result<Erased> {
        let erased = self.erase_agreed(order, agreed)?;
        self.scrub_after(erased)
    }

    fn erase_agreed(&mut self, order: &Order, agreed: &Plan) -> Result<Erased> {
        let kept_ids = if order.forget { &[] } else { &agreed.runs[..] };
        let why =
            self.storable("reason", &order.selection.without_sought(&order.reason, kept_ids))?;
        self.index.refresh(&self.store)?;
        let mut plan = self.plan_erasure(order)?;
        plan.check(order)?;
        let agreed_strays: BTreeSet<_> = agreed.strays.iter().collect();
        plan.runs.retain(|run| agreed.runs.binary_search(run).is_ok());
        plan.strays.retain(|stray| agreed_strays.contains(stray));
        self.erase_in_steps(order, plan, why)
    }

    fn scrub_after(&mut self, erased: Erased) -> Result<Erased> {
        self.scrub().with_context(|| {
            format!(
                "{} erased, but some of the text may linger in the store's files until a later command clears it",
                count(erased.runs.len(), "run")
            )
        })?;
        if let Err(error) = self.release_space(Rewrite::IfQuick) {
            tracing::warn!("the room that was freed could not be given back: {error:#}");
        }
        Ok(erased)
    }

    /// Erases what was agreed and, for an expiry, all further batches. Then it clears the database,
    /// and names each remaining copy once.
    pub fn erase_in_full(&mut self, order: &Order, agreed: &Plan) -> Result<Erased> {
        let is_expiry = matches!(order.selection, Selection::OlderThan(_));
        let mut erased = self.erase_agreed(order, agreed)?;
        while is_expiry
            && erased.unfinished.is_none()
            && let more @ Erased { records: 1.., .. } = self.erase_expired()?
        {
            erased.records += more.records;
            erased.unfinished = more.unfinished;
            erased.runs.extend(more.runs);
            erased.copies.extend(more.copies);
            erased.stated.0.extend(more.stated.0);
        }
        let mut erased = self.scrub_after(erased)?;
        erased.copies.sort_by_key(|copy| copy.record);
        erased.copies.dedup_by_key(|copy| copy.record);
        if erased.records > 0 {
            erased.copies.extend(self.clear_database());
            let receipt = self.receipt(order, &erased);
            erased.receipt = Some(receipt.with_context(|| {
                format!("{} erased, but no receipt was signed", count(erased.runs.len(), "run"))
            })?);
        }
        Ok(erased)
    }

    /// Rewrites the tables in PostgreSQL that held what was erased, which holds up senders and
    /// readers meanwhile. Gives where in the database it may still be.
    pub fn clear_database(&self) -> Vec<Remnant> {
        let logs =
            "PostgreSQL's write-ahead log, its archives and its base backups, until they expire";
        let in_table = match self.store.rewrite_in_postgres() {
            Ok(false) => return Vec::new(),
            Ok(true) => None,
            Err(cause) => Some(format!(
                "free space in the tables `blocks` and `packs`, until `VACUUM FULL blocks, packs` succeeds: {cause}"
            )),
        };
        in_table.into_iter().chain([logs.to_owned()]).map(Remnant::in_postgresql).collect()
    }

    /// Chains a record if none was for a while, so that the time that has passed is no jump.
    pub fn tick(&mut self) -> Result<()> {
        let retention = &self.config.retention;
        let counts_ages = retention.min_age.or(retention.max_age).is_some();
        let latest = self.read(|view, chain, _| {
            let is_caught_up = view.state()?.position == chain.end()?;
            Ok(view.latest_time()?.filter(|_| is_caught_up))
        })?;
        if counts_ages && latest.is_some_and(|latest| latest.apart(Time::now()) > TICK_EVERY) {
            self.record(Action::Tick, Admin::default())?;
            self.refresh()?;
        }
        Ok(())
    }

    /// Chains that the long gaps in the chain's times really passed, so that ages count them.
    pub fn trust_clock(&mut self) -> Result<()> {
        let why = "the gaps in time up to here really passed".to_owned();
        self.record(Action::Clock, Admin { why, ..Admin::default() })?;
        self.refresh()
    }

    /// Erases some of what is older than `retention.max_age`. Call it until it erases nothing.
    pub fn expire(&mut self) -> Result<Erased> {
        let erased = self.erase_expired()?;
        let erased = if erased.records > 0 { self.scrub_after(erased)? } else { erased };
        erased.require_finished().map(|()| erased)
    }

    fn erase_expired(&mut self) -> Result<Erased> {
        let Some(order) = Order::expiry(&self.config) else { return Ok(Erased::default()) };
        let plan = self.plan_erasure(&order)?;
        self.erase_in_steps(&order, plan, order.reason.clone())
    }
}

impl Erased {
    pub fn require_finished(&self) -> Result<()> {
        match &self.unfinished {
            Some(cause) => bail!(
                "it stopped after {}, and the rest is not erased: {cause}",
                count(self.runs.len(), "run")
            ),
            None => Ok(()),
        }
    }
}

impl Order {
    /// `None` if the settings keep runs for ever.
    pub fn expiry(config: &crate::config::Config) -> Option<Self> {
        let age = config.retention.max_age?.0;
        Some(Self {
            selection: Selection::OlderThan(age),
            reason: format!("retention: older than {}", crate::text::duration(age)),
            skip_blocked: true,
            forget: false,
            mentions: Mentions::SetApart,
        })
    }
}

impl Plan {
    /// Fails with the reason if the order cannot be carried out.
    pub fn check(&self, order: &Order) -> Result<()> {
        /// How many reasons the message spells out.
        const MOST_NAMED: usize = 10;
        if matches!(order.selection, Selection::OlderThan(_)) {
            return Ok(());
        }
        if !self.blocked.is_empty() && (self.is_empty() || !order.skip_blocked) {
            let more = self.blocked.len().checked_sub(MOST_NAMED).filter(|&more| more > 0);
            bail!(
                "nothing was erased: {}{}{}",
                self.blocked[..self.blocked.len().min(MOST_NAMED)].join("; "),
                more.map(|more| format!("; and {more} more")).unwrap_or_default(),
                if self.is_empty() { "" } else { "; --skip-blocked erases the rest" }
            );
        }
        ensure!(
            !self.is_empty() || self.set_apart.is_empty(),
            "nothing was erased: all that matches is set apart ({}); name the person with user:ID, or give --mentions",
            count(self.set_apart.len(), "run")
        );
        ensure!(
            !self.is_empty() || self.already_erased == 0,
            "what the query matches is already erased; --forget removes the ids that remain"
        );
        ensure!(
            !self.is_empty(),
            "nothing matches the query exactly, so nothing was erased; `runproof runs` searches more loosely"
        );
        Ok(())
    }
}
