//! Decides which runs an order covers, and which of them may not be erased.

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

/// Runs expired by one transaction, which senders must wait for.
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

    /// A reason and a run's id are kept, so they must not bring back what was searched for.
    pub(super) fn without_sought(&self, reason: &str, kept_ids: &[String]) -> String {
        let sought = self.query().into_iter().flat_map(Query::sought_data);
        let secret = sought.filter(|text| {
            !text.is_empty() && !kept_ids.iter().any(|id| id.eq_ignore_ascii_case(text))
        });
        secret.fold(reason.to_owned(), |reason, text| {
            let edge = |c: Option<char>| {
                if c.is_some_and(|c| c.is_ascii_alphanumeric()) { r"(?-u:\b)" } else { "" }
            };
            let pattern = format!(
                "(?i){}{}{}",
                edge(text.chars().next()),
                regex::escape(text),
                edge(text.chars().last())
            );
            regex::Regex::new(&pattern).map_or(reason.clone(), |pattern| {
                pattern.replace_all(&reason, "[erased]").into_owned()
            })
        })
    }
}

/// What may keep a run or a record from being erased.
struct Guards {
    holds: Vec<Hold>,
    /// A hold on a user covers the nameless turns of her sessions. Absent if no hold is in force.
    sessions: Option<Sessions>,
    min_age: Option<Duration>,
    ages: Ages,
}

impl Guards {
    /// `last` is the run's last record, by which its age counts.
    fn obstacle(&self, facets: &FacetSet, texts: &Texts, last: Option<&Record>) -> Option<String> {
        let is_nameless = facets.values(Field::User).next().is_none();
        let as_a_turn = match &self.sessions {
            Some(sessions) if is_nameless => {
                Some(facets.clone().with(Field::User, sessions.users_of(facets)))
            }
            _ => None,
        };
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

impl Gatherer<'_> {
    pub(super) fn plan(&self, order: &Order) -> Result<Plan> {
        let min_age = self.config.retention.min_age.map(|age| age.0);
        let holds = Hold::all(self.chain)?;
        let sessions =
            holds.iter().any(|hold| !hold.released).then(|| self.sessions()).transpose()?;
        let guards = Guards { holds, sessions, min_age, ages: self.ages()? };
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
        let has_holds = guards.holds.iter().any(|hold| !hold.released);
        let texts = if has_holds { Texts::of(&members) } else { Texts::default() };
        let obstacle = guards.obstacle(&self.view.facets(run)?, &texts, members.records.last());
        match &obstacle {
            Some(obstacle) => plan.blocked.push(format!("run {} {obstacle}", members.id)),
            None => plan.runs.push(members.id.clone()),
        }
        Ok(obstacle.is_none())
    }

    fn plan_strays(&self, selection: &Selection, guards: &Guards, plan: &mut Plan) -> Result<()> {
        for position in self.view.loose_logs()?.into_iter().chain(self.view.rows_in_no_run()?) {
            if selection.query().is_none() && plan.strays.len() >= STRAYS_IN_EXPIRY {
                break;
            }
            let Some(record) = self.chain.readable(position)? else { continue };
            if let Selection::OlderThan(age) = selection
                && guards.ages.of(position, record.time()) < *age
            {
                continue;
            }
            let facets = stray_facets(&record);
            let mut texts = Texts::of_record(&record);
            let source = self.chain.readable(record.source())?;
            source.iter().for_each(|source| texts.add_record(source));
            let is_covered = match selection {
                Selection::Matching(search) => {
                    search.covers(record.time(), record.time())
                        && search.query.matches_exactly(&facets, &texts)
                }
                Selection::OlderThan(_) => true,
            };
            if is_covered {
                match guards.obstacle(&facets, &texts, Some(&record)) {
                    Some(obstacle) => plan.blocked.push(format!("record {position} {obstacle}")),
                    None => plan.strays.push(position),
                }
            }
        }
        Ok(())
    }
}

fn stray_facets(record: &Record) -> FacetSet {
    let row = record.message::<LedgerRow>(Kind::LedgerRow);
    row.map(|row| FacetSet::of_ledger_row(&row)).unwrap_or_default()
}
