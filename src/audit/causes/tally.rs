//! Adds runs up by their causes.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use rustc_hash::{FxHashMap, FxHashSet};

use super::leanings::{Population, Use};
use super::listed::ListedCause;
use crate::index::{Search, SetupRow};
use crate::model::{Fault, Money, Run, Sums, Trouble, Verdict};
use crate::text::Time;

const TREND_PERIODS: usize = 12;

/// The runs that were seen so far.
#[derive(Default)]
pub struct Tally {
    /// Each setup's text, with its place in `uses`.
    setups: FxHashMap<String, usize>,
    uses: Vec<Use>,
    causes: FxHashMap<String, Gathered>,
}

/// What is known of one cause.
#[derive(Default)]
struct Gathered {
    line: ListedCause,
    users: FxHashSet<String>,
    assignees: BTreeSet<String>,
    at_stake: Sums,
    starts: Vec<Time>,
    /// Its runs for each setup.
    setups: FxHashMap<usize, u64>,
    /// When those runs started.
    during: Use,
    history: History,
}

/// What has become of a cause, also in the runs that were not asked about.
#[derive(Default)]
struct History {
    latest: Option<Verdict>,
    /// When it was last resolved as a whole, and when in any run.
    resolved_whole: Option<Time>,
    resolved: Option<Time>,
    /// When the first and the last run in which it is open were chained.
    open: Option<[Time; 2]>,
    /// When the last open run started, and when the last resolved one did.
    last_open: Time,
    last_resolved: Time,
}

impl History {
    fn add(&mut self, fault: &Fault, start: Time, arrived: Time) {
        if fault.is_open {
            self.last_open = self.last_open.max(start);
            let [first, last] = self.open.unwrap_or([arrived; 2]);
            self.open = Some([first.min(arrived), last.max(arrived)]);
        }
        let Some(verdict) = &fault.verdict else { return };
        if verdict.word == Verdict::RESOLVED {
            self.last_resolved = self.last_resolved.max(start);
            self.resolved = self.resolved.max(Some(verdict.time));
            self.resolved_whole = self.resolved_whole.max(verdict.on_cause.then_some(verdict.time));
        }
        if self.latest.as_ref().is_none_or(|latest| latest.time < verdict.time) {
            self.latest = Some(verdict.clone());
        }
    }

    /// Resolving some of a cause's runs does not make the next one a recurrence, and nor is an old
    /// run that is imported late.
    fn recurred(&self) -> Option<Time> {
        let [first, last] = self.open.filter(|_| self.last_open >= self.last_resolved)?;
        self.resolved_whole.filter(|&at| at < last).or(self.resolved.filter(|&at| at < first))
    }
}

impl Tally {
    /// A run that does not match still tells whether a cause had been resolved and, if it is of the
    /// search's period, how common the cause is with its setup.
    pub fn add(&mut self, row: SetupRow, search: &Search, matches: bool) {
        let SetupRow { start, end, setup, trouble, .. } = row;
        let setup = search.covers(start, end).then(|| self.count_setup(setup, start));
        let Some(mut trouble) = trouble else { return };
        for fault in std::mem::take(&mut trouble.faults) {
            let gathered = self.causes.entry(fault.cause.id.clone()).or_default();
            gathered.history.add(&fault, start, trouble.arrived);
            if let Some(setup) = setup {
                *gathered.setups.entry(setup).or_default() += 1;
                gathered.during.add(Use { runs: 1, first: start, last: start });
                if matches {
                    gathered.add(fault, &trouble, start);
                }
            }
        }
    }

    /// The same for a run that is at hand.
    pub fn add_run(&mut self, run: &Run, search: &Search, matches: bool) {
        let [start, end] = run.period();
        let (setup, trouble) = (&run.setup().0, run.trouble(end));
        self.add(SetupRow { run: 0, start, end, setup, trouble }, search, matches);
    }

    fn count_setup(&mut self, setup: &str, start: Time) -> usize {
        let one = Use { runs: 1, first: start, last: start };
        if let Some(&at) = self.setups.get(setup) {
            self.uses[at].add(one);
            return at;
        }
        self.setups.insert(setup.to_owned(), self.uses.len());
        self.uses.push(one);
        self.uses.len() - 1
    }

    /// The worst first: open before closed, errors before doubts, then by money and by runs.
    pub fn finish(self) -> Vec<ListedCause> {
        let mut texts = vec![""; self.uses.len()];
        self.setups.iter().for_each(|(text, &at)| texts[at] = text);
        let population = Population::new(texts.iter().copied().zip(self.uses.iter().copied()));
        let from = self.uses.iter().map(|used| used.first).min().unwrap_or_default();
        let until = self.uses.iter().map(|used| used.last).max().unwrap_or_default();
        let period = |start: &Time| {
            start.since(from).as_nanos() * TREND_PERIODS as u128
                / (until.since(from).as_nanos() + 1)
        };
        let line = |gathered: Gathered| {
            let mut trend = vec![0; TREND_PERIODS];
            gathered.starts.iter().for_each(|start| trend[period(start) as usize] += 1);
            let setups = gathered.setups.iter().map(|(&at, &runs)| (texts[at], runs));
            ListedCause {
                users: gathered.users.len() as u64,
                at_stake: gathered.at_stake.finish(),
                trend,
                over_represented: population.leanings(setups, gathered.during),
                recurred: gathered.history.recurred().filter(|_| gathered.line.open > 0),
                verdict: gathered.history.latest.map(|verdict| verdict.word),
                assignees: gathered.assignees.into_iter().collect(),
                ..gathered.line
            }
        };
        let asked = self.causes.into_values().filter(|gathered| gathered.line.runs > 0);
        let mut lines: Vec<ListedCause> = asked.map(line).collect();
        lines.sort_by_cached_key(|it| {
            let money = it.at_stake.first().map(Money::weight);
            (it.open == 0, it.doubt, Reverse((money, it.runs)), it.id.clone())
        });
        lines
    }
}

impl Gathered {
    fn add(&mut self, fault: Fault, run: &Trouble, start: Time) {
        let Fault { cause, rule, doubt, owner, at_stake, is_open, verdict: _ } = fault;
        let line = &mut self.line;
        if line.runs == 0 {
            *line = ListedCause {
                id: cause.id,
                rule,
                doubt,
                owner,
                tool: cause.tool,
                summary: cause.summary,
                first: start,
                arrived: [run.arrived; 2],
                ..ListedCause::default()
            };
        }
        line.runs += 1;
        line.open += u64::from(is_open);
        line.first = line.first.min(start);
        if (start, &run.run) > (line.last, &line.latest_run) {
            (line.last, line.latest_run) = (start, run.run.clone());
        }
        line.arrived = [line.arrived[0].min(run.arrived), line.arrived[1].max(run.arrived)];
        self.users.extend(run.users.iter().cloned());
        self.assignees.extend(run.assignee.clone().filter(|_| is_open));
        at_stake.iter().for_each(|money| self.at_stake.add(Some(money.amount), &money.currency));
        self.starts.push(start);
    }
}
