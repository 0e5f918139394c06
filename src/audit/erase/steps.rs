//! Carries out a plan in short transactions, since senders wait for each.
//!
//! A run is erased whole by one of them, together with the others of its traces. Each checks the
//! holds and the ages of its runs again, under the lock, so no hold can be placed and no record
//! added between that check and its commit.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use super::{Erased, Order, Plan, Remnant};
use crate::audit::gather::Gatherer;
use crate::audit::{AuditLog, opened};
use crate::chain::format::Admin;
use crate::chain::format::admin::Action;
use crate::chain::{Draft, Kind, Position};
use crate::index::{Index, View};
use crate::store::{Append, Snapshot, Store};

/// A step ends at either limit. Each of its runs may be in a pack of its own, which is written anew.
const RUNS_IN_STEP: usize = 64;
const RECORDS_IN_STEP: usize = 2_048;

/// The positions of the records of earlier erasures, by the id that they name.
pub(super) type Named = BTreeMap<String, Vec<Position>>;

impl AuditLog {
    /// Leaves the files to be cleared.
    pub(super) fn erase_in_steps(
        &mut self,
        order: &Order,
        plan: Plan,
        why: String,
    ) -> Result<Erased> {
        let (steps, named) = self.read(|view, chain, _| {
            let named = if order.forget { named_erasures(chain)? } else { Named::new() };
            Ok((into_steps(&plan, view)?, named))
        })?;
        let Plan { runs: all_runs, blocked, waiting, set_apart, near, .. } = plan;
        let mut erased = Erased { blocked, waiting, set_apart, near, ..Erased::default() };
        erased.stated.1.clone_from(&why);
        let mut all_positions = BTreeSet::new();
        let mut sessions = None;
        let Self { store, index, config, writer, actor, .. } = self;
        let mut take = |step: &Plan| {
            // Most of what has come meanwhile is taken in before senders have to wait.
            catch_up_on(step, index, store)?;
            opened(writer, store.location())?.append(|append| {
                catch_up_on(step, index, store)?;
                let (view, chain) = (index.view()?, store.snapshot()?);
                let gatherer = Gatherer { view: &view, chain: &chain, config };
                let step = gatherer.still_allowed(step, order, &mut sessions)?;
                let positions = gatherer.reach(&step, order, &named)?;
                let mut stated = None;
                if !positions.is_empty() {
                    let erasure =
                        Admin { who: actor.clone(), why: why.clone(), ..Admin::default() };
                    state_erasures(append, (&step.runs, &view), (order, &all_runs), &erasure)?;
                    let erasure = Admin { count: step.runs.len() as u64, ..erasure };
                    stated = Some(append.erase(&positions, erasure)?);
                }
                anyhow::Ok((step, positions, stated))
            })
        };
        for step in &steps {
            match take(step) {
                Ok((step, positions, stated)) => {
                    erased.runs.extend(step.runs);
                    erased.blocked.extend(step.blocked);
                    erased.stated.0.extend(stated);
                    all_positions.extend(positions);
                }
                Err(error) if all_positions.is_empty() => return Err(error),
                // What is gone is gone, and must still be cleared from the files and accounted for.
                Err(error) => {
                    erased.unfinished = Some(format!("{error:#}"));
                    break;
                }
            }
        }
        erased.runs.sort();
        erased.records = all_positions.len() as u64;
        if erased.records > 0 {
            erased.copies = Remnant::in_history(&store.snapshot()?, &all_positions)?;
        }
        Ok(erased)
    }
}

/// Some runs that must be erased by one step.
#[derive(Default, PartialEq, Eq, PartialOrd, Ord)]
struct Cluster {
    first: Option<Position>,
    records: usize,
    ids: Vec<String>,
}

/// The runs that share a trace, each with the others. Once a part of a trace is gone, the rest is
/// divided among runs anew, and a later step would find other records under the ids that were agreed.
fn clusters(ids: &[String], view: &View) -> Result<Vec<Cluster>> {
    let mut left = BTreeSet::from_iter(ids.iter().cloned());
    let (mut clusters, mut seen) = (Vec::new(), BTreeSet::new());
    while let Some(id) = left.pop_first() {
        let (mut cluster, mut unread) = (Cluster::default(), vec![id]);
        while let Some(id) = unread.pop() {
            if let Some(run) = view.number(&id)? {
                let members = view.positions(run)?.members;
                cluster.first = cluster.first.or(members.first().copied());
                cluster.records += members.len();
                for group in view.trace_groups_of(run)? {
                    if !seen.contains(&group) {
                        unread
                            .extend(view.runs_of(&group)?.into_iter().filter(|it| left.remove(it)));
                        seen.insert(group);
                    }
                }
            }
            cluster.ids.push(id);
        }
        clusters.push(cluster);
    }
    Ok(clusters)
}

/// Divides a plan so that the runs of a step are near each other in the chain.
fn into_steps(plan: &Plan, view: &View) -> Result<Vec<Plan>> {
    let mut clusters = clusters(&plan.runs, view)?;
    clusters.sort_unstable();
    let (mut steps, mut open, mut records) = (Vec::new(), Plan::default(), 0);
    for cluster in clusters {
        let is_full =
            open.runs.len() >= RUNS_IN_STEP || records + cluster.records > RECORDS_IN_STEP;
        if is_full && !open.is_empty() {
            steps.push(std::mem::take(&mut open));
            records = 0;
        }
        open.runs.extend(cluster.ids);
        records += cluster.records;
    }
    for strays in plan.strays.chunks(RECORDS_IN_STEP) {
        if !open.strays.is_empty() {
            steps.push(std::mem::take(&mut open));
        }
        open.strays = strays.to_vec();
    }
    steps.extend((!open.is_empty()).then_some(open));
    Ok(steps)
}

/// Brings the index up to date, as far as a step's runs are concerned.
fn catch_up_on(step: &Plan, index: &mut Index, store: &Store) -> Result<()> {
    let end = index.refresh_lightly(store)?;
    let view = index.view()?;
    let mut is_current = view.placed_to()? >= end;
    for id in &step.runs {
        is_current &= view.number(id)?.map(|run| view.is_held_up(run)).transpose()? != Some(true);
    }
    drop(view);
    if is_current { Ok(()) } else { index.refresh(store) }
}

fn named_erasures(chain: &Snapshot) -> Result<Named> {
    let mut named = Named::new();
    for (record, erasure) in chain.admin(Action::Erasure)? {
        erasure.runs.into_iter().for_each(|id| named.entry(id).or_default().push(record.position));
    }
    Ok(named)
}

/// Each run gets a record of its own, so that its id can be erased or exported without the others'.
/// `all_runs` are those of the whole order, whose ids are kept even if they were searched for.
fn state_erasures(
    append: &mut Append,
    (runs, view): (&[String], &View),
    (order, all_runs): (&Order, &[String]),
    erasure: &Admin,
) -> Result<()> {
    let without_sought = order.selection.redactor(all_runs);
    for id in runs.iter().filter(|_| !order.forget) {
        let runs = vec![without_sought(id)];
        let period = view.number(id)?.map(|run| view.period(run)).transpose()?;
        let [start, end] = period.unwrap_or_default().map(|time| time.0);
        let named = Admin { action: Action::Erasure.into(), runs, start, end, ..erasure.clone() };
        append.push(&Draft::of(Kind::Admin, &named))?;
    }
    Ok(())
}
