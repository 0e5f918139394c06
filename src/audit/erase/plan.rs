//! Decides which runs an order covers, and which of them may not be erased.

use std::cell::OnceCell;
use std::time::Duration;

use anyhow::{Result, ensure};

use super::Order;
use super::ages::Ages;
use crate::audit::gather::Gatherer;
use crate::audit::people::{Sessions, Sorted};
use crate::audit::{Hold, Match, Mentions};
use crate::chain::format::LedgerRow;
use crate::chain::{Kind, Position, Problems, Record};
use crate::index::{FacetSet, Field, Query, RunNumber, Search, Texts};
use crate::text::{Time, duration};

/// Runs expired by one plan, after which a server sees to its other work.
const RUNS_IN_EXPIRY: usize = 1_000;
/// And records that are in no run.
const STRAYS_IN_EXPIRY: usize = 20_000;

/// Which runs an erasure is for: those that match a search, or those of an age.
pub enum Selection {
    Matching(Search),
    /// By when the last record was chained.
    OlderThan(Duration),
}

/// What an erasure would take if it were carried out now, and what would stay.
#[derive(Default)]
pub struct Plan {
    /// In ascending order.
    pub runs: Vec<String>,
    /// How the query reaches each of them, oldest first.
    pub matches: Vec<Match>,
    /// Other people's runs that mention whom it is about. They stay.
    pub set_apart: Vec<Match>,
    /// Runs that a search finds, and that do not match exactly. They stay.
    pub near: Vec<Match>,
    /// Why runs stay that have expired by the system's clock.
    pub waiting: Option<String>,
    /// Logs and ledger rows that are in no run.
    pub strays: Vec<Position>,
    /// A sentence for each run or record that must stay.
    pub blocked: Vec<String>,
    pub(super) already_erased: usize,
}

impl Plan {
    pub fn is_empty(&self) -> bool {
        self.runs.is_empty() && self.strays.is_empty()
    }
}

impl Selection {
    pub(super) fn query(&self) -> Option<&Query> {
        if let Self::Matching(search) = self { Some(&search.query) } else { None }
    }

    /// Whether a record is as old as it asks, if it asks for an age.
    fn is_of_age(&self, record: &Record, ages: &Ages) -> bool {
        !matches!(self, Self::OlderThan(age) if ages.of(record.position, record.time()) < *age)
    }

    /// A reason and a run's id are kept, so they must not bring back what was searched for.
    pub(super) fn without_sought(&self, reason: &str, kept_ids: &[String]) -> String {
        self.redactor(kept_ids)(reason)
    }

    /// Does the same for many texts.
    pub(super) fn redactor(&self, kept_ids: &[String]) -> impl Fn(&str) -> String + use<> {
        let sought = self.query().into_iter().flat_map(Query::sought_data);
        let secret = sought.filter(|text| {
            !text.is_empty() && !kept_ids.iter().any(|id| id.eq_ignore_ascii_case(text))
        });
        let pattern = |text: &str| {
            let edge = |c: Option<char>| {
                if c.is_some_and(|c| c.is_ascii_alphanumeric()) { r"(?-u:\b)" } else { "" }
            };
            let (start, end) = (edge(text.chars().next()), edge(text.chars().last()));
            regex::Regex::new(&format!("(?i){start}{}{end}", regex::escape(text))).ok()
        };
        let patterns = Vec::from_iter(secret.filter_map(pattern));
        move |text| {
            let redact =
                |text: String, it: &regex::Regex| it.replace_all(&text, "[erased]").into_owned();
            patterns.iter().fold(text.to_owned(), redact)
        }
    }
}

/// What may keep a run or a record from being erased.
struct Guards {
    holds: Vec<Hold>,
    /// A hold on a user covers the nameless turns of her sessions. They are read when first needed.
    sessions: OnceCell<Sessions>,
    min_age: Option<Duration>,
    ages: Ages,
}

impl Guards {
    fn has_holds(&self) -> bool {
        self.holds.iter().any(|hold| !hold.released)
    }

    /// `last` is the run's last record, by which its age counts.
    fn obstacle(&self, facets: &FacetSet, texts: &Texts, last: Option<&Record>) -> Option<String> {
        let sessions = self.sessions.get().filter(|_| is_nameless_turn(facets));
        let as_a_turn = sessions.map(|it| facets.clone().with(Field::User, it.users_of(facets)));
        let covers = |hold: &&Hold| {
            as_a_turn.iter().chain([facets]).any(|facets| hold.covers(facets, texts))
        };
        if let Some(hold) = self.holds.iter().find(covers) {
            return Some(format!("is under legal hold {} ({})", hold.id, hold.reason));
        }
        let (least, last) = self.min_age.zip(last)?;
        let left = least
            .checked_sub(self.ages.of(last.position, last.time()))
            .filter(|left| !left.is_zero())?;
        let doubt = self.ages.doubt(last.position, last.time(), least);
        Some(format!(
            "is within the minimum retention of {}, until {} UTC{}",
            duration(least),
            Time::now().plus(left).to_seconds(),
            doubt.map(|doubt| format!(": {doubt}")).unwrap_or_default()
        ))
    }
}

fn is_nameless_turn(facets: &FacetSet) -> bool {
    facets.values(Field::User).next().is_none() && facets.values(Field::Session).next().is_some()
}

impl Gatherer<'_> {
    fn guards(&self) -> Result<Guards> {
        Ok(Guards {
            holds: Hold::all(self.chain)?,
            sessions: OnceCell::new(),
            min_age: self.config.retention.min_age.map(|age| age.0),
            ages: self.ages()?,
        })
    }

    /// What may still be erased of a part of a plan, after what has been chained since that was made.
    /// `sessions` are handed from one part to the next, since reading them goes through all runs.
    pub(super) fn still_allowed(
        &self,
        part: &Plan,
        order: &Order,
        sessions: &mut Option<Sessions>,
    ) -> Result<Plan> {
        let guards = self.guards()?;
        if let Some(earlier) = sessions.take() {
            _ = guards.sessions.set(self.sessions_after(earlier)?);
        }
        let mut plan = Plan::default();
        for id in &part.runs {
            let Some(run) = self.view.number(id)? else { continue };
            let last = self.view.positions(run)?.members.pop();
            let last = last.map(|last| self.chain.readable(last)).transpose()?.flatten();
            if last.is_none_or(|last| order.selection.is_of_age(&last, &guards.ages)) {
                self.plan_run(run, order, &guards, &mut plan)?;
            }
        }
        plan.runs.sort();
        for &position in &part.strays {
            // A ledger row may have found its run.
            if self.view.run_of_row(position)?.flatten().is_none() {
                self.plan_stray(position, &order.selection, &guards, &mut plan)?;
            }
        }
        *sessions = guards.sessions.into_inner();
        Ok(plan)
    }

    pub(super) fn plan(&self, order: &Order) -> Result<Plan> {
        let guards = self.guards()?;
        let mut plan = Plan::default();
        match &order.selection {
            Selection::Matching(search) => self.plan_matching(search, order, &guards, &mut plan)?,
            Selection::OlderThan(age) => self.plan_expiry(*age, order, &guards, &mut plan)?,
        }
        plan.runs.sort();
        self.plan_strays(&order.selection, &guards, &mut plan)?;
        Ok(plan)
    }

    fn plan_matching(
        &self,
        search: &Search,
        order: &Order,
        guards: &Guards,
        plan: &mut Plan,
    ) -> Result<()> {
        ensure!(
            search.query.is_selective(),
            "the query names nothing that a run must have; erase by a run's id, a word, or a field such as user:ID"
        );
        ensure!(
            !search.query.has_open_word(),
            "the query has a word that ends in *, and erasure matches only whole words"
        );
        let Sorted { mut own, mut mentions, near } = self.sort_exactly(search)?;
        if order.mentions == Mentions::Included {
            own.append(&mut mentions);
        }
        for found in own {
            if self.plan_run(found.number, order, guards, plan)? {
                plan.matches.push(found);
            }
        }
        (plan.set_apart, plan.near) = (mentions, near);
        Ok(())
    }

    fn plan_expiry(
        &self,
        age: Duration,
        order: &Order,
        guards: &Guards,
        plan: &mut Plan,
    ) -> Result<()> {
        for (run, time) in self.view.untouched_since(guards.ages.latest_time_aged(age))? {
            if plan.runs.len() >= RUNS_IN_EXPIRY {
                break;
            }
            let Some(&last) = self.view.positions(run)?.members.last() else { continue };
            if guards.ages.of(last, time) >= age {
                self.plan_run(run, order, guards, plan)?;
            } else if plan.waiting.is_none() {
                plan.waiting = guards.ages.doubt(last, time, age);
            }
        }
        Ok(())
    }

    /// Adds a run to those that go, or says why it stays. True if it goes.
    fn plan_run(
        &self,
        run: RunNumber,
        order: &Order,
        guards: &Guards,
        plan: &mut Plan,
    ) -> Result<bool> {
        let members = self.view.positions(run)?.load(self.chain, &mut Problems::default())?;
        if members.records.is_empty() && !order.forget {
            plan.already_erased += 1;
            return Ok(false);
        }
        let texts = if guards.has_holds() { Texts::of(&members) } else { Texts::default() };
        let facets = self.view.facets(run)?;
        if guards.has_holds() && is_nameless_turn(&facets) && guards.sessions.get().is_none() {
            _ = guards.sessions.set(self.sessions()?);
        }
        let obstacle = guards.obstacle(&facets, &texts, members.records.last());
        match &obstacle {
            Some(obstacle) => plan.blocked.push(format!("run {} {obstacle}", members.id)),
            None => plan.runs.push(members.id.clone()),
        }
        Ok(obstacle.is_none())
    }

    fn plan_strays(&self, selection: &Selection, guards: &Guards, plan: &mut Plan) -> Result<()> {
        let buckets = match selection {
            Selection::Matching(search) => {
                Vec::from_iter(self.view.buckets_matching(&search.query)?)
            }
            Selection::OlderThan(age) => {
                self.view.buckets_begun_by(guards.ages.latest_time_aged(*age))?
            }
        };
        for bucket in buckets {
            if selection.query().is_none() && plan.strays.len() >= STRAYS_IN_EXPIRY {
                break;
            }
            for position in self.view.strays_in(bucket)? {
                self.plan_stray(position, selection, guards, plan)?;
            }
        }
        Ok(())
    }

    /// Adds a record to those that go if it is selected, or says why it stays.
    fn plan_stray(
        &self,
        position: Position,
        selection: &Selection,
        guards: &Guards,
        plan: &mut Plan,
    ) -> Result<()> {
        let record = self.chain.readable(position)?.filter(|record| record.body().is_some());
        let Some(record) = record.filter(|it| selection.is_of_age(it, &guards.ages)) else {
            return Ok(());
        };
        let facets = stray_facets(&record);
        let mut texts = Texts::of_record(&record);
        let source = self.chain.readable(record.source())?;
        source.iter().for_each(|source| texts.add_record(source));
        if let Selection::Matching(search) = selection
            && !(search.covers(record.time(), record.time())
                && search.query.matches_exactly(&facets, &texts))
        {
            return Ok(());
        }
        match guards.obstacle(&facets, &texts, Some(&record)) {
            Some(obstacle) => plan.blocked.push(format!("record {position} {obstacle}")),
            None => plan.strays.push(position),
        }
        Ok(())
    }
}

fn stray_facets(record: &Record) -> FacetSet {
    let row = record.message::<LedgerRow>(Kind::LedgerRow);
    row.map(|row| FacetSet::of_ledger_row(&row)).unwrap_or_default()
}
