//! What a rule is given, and what it gives back.

use std::sync::Arc;
use std::time::Duration;

use crate::model::facts::{Authority, Carried, Deed, Facts, Remark, Seen, Sighting, Tracked};
use crate::model::{Amount, Effect, Stake, StepId};
use crate::text::in_general;

/// Steps that one finding about several spans names.
pub const MOST_STEPS: usize = 20;

/// The input of a rule: a run's facts, and their context.
pub struct Case<'c> {
    pub facts: &'c Facts,
    pub context: &'c Context,
    /// Like effects that are further apart than this are no duplicates.
    pub window: Duration,
    /// The approvals, limits and cancellations of the session so far.
    pub authority: Authority,
    /// The deeds of the session so far: those of earlier runs, and then the run's own.
    pub deeds: Vec<&'c Deed>,
}

/// What a run's findings depend on besides its own records.
#[derive(Default)]
pub struct Context {
    pub sealed: bool,
    /// Runs that share an effect or an idempotency key with this one.
    pub neighbours: Vec<Neighbour>,
    /// What the earlier runs of its session hand on.
    pub earlier: Carried,
}

/// Another run's effects.
#[derive(Clone)]
pub struct Neighbour {
    pub run: String,
    pub effects: Arc<[Effect]>,
    /// Stands for the run where nothing of it may be told, as in an export that leaves it out.
    pub alias: Option<String>,
}

impl Neighbour {
    pub(super) fn name(&self) -> &str {
        self.alias.as_ref().unwrap_or(&self.run)
    }
}

/// How serious a finding is, the gravest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Weight {
    Error,
    Doubt,
    Warning,
}

/// A finding without its rule.
pub struct Found {
    pub weight: Weight,
    pub summary: String,
    pub owner: Option<String>,
    pub steps: Vec<StepId>,
    pub runs: Vec<String>,
    pub gist: Gist,
    /// The tool that was called, or else the route.
    pub tool: Option<String>,
    pub at_stake: Vec<Stake>,
}

/// What went wrong, as its cause puts it. The cause's id is a hash of this, so a change to a gist's
/// words makes a new cause.
pub enum Gist {
    /// Words that are the same for every run with that cause.
    General(String),
    /// A text from which the run's ids, names and numbers must first be taken out.
    Quoting(String),
}

impl Found {
    /// Its gist is its summary without the advice, unless it is given another.
    fn new(weight: Weight, summary: String, owner: Option<String>, steps: Vec<StepId>) -> Self {
        let gist = summary.split(" To settle it").next().unwrap_or_default();
        let gist = Gist::Quoting(gist.to_owned());
        let (runs, at_stake) = Default::default();
        Self { weight, summary, owner, steps, runs, gist, tool: None, at_stake }
    }

    pub fn in_general(self, gist: String) -> Self {
        Self { gist: Gist::General(gist), ..self }
    }

    pub fn quoting(self, gist: String) -> Self {
        Self { gist: Gist::Quoting(gist), ..self }
    }

    /// Puts all of an effect's amount at stake.
    pub fn risking(self, effect: &Effect) -> Self {
        self.risking_part(effect, effect.amount)
    }

    pub fn risking_part(self, effect: &Effect, amount: Option<Amount>) -> Self {
        Self { at_stake: vec![Stake::part(effect, amount)], ..self }
    }

    /// A finding about the spans of `remarks`, which the first one's service owns.
    pub fn at<'r>(
        weight: Weight,
        summary: String,
        remarks: impl IntoIterator<Item = &'r Remark>,
    ) -> Self {
        let remarks: Vec<&Remark> = remarks.into_iter().take(MOST_STEPS).collect();
        let owner = remarks.first().and_then(|first| first.service.clone());
        Self::new(weight, summary, owner, remarks.iter().map(|it| it.step.clone()).collect())
    }

    /// Adds something that it rests on: its step or, if that is in an earlier run, the run.
    pub fn citing(mut self, seen: &Seen) -> Self {
        match &seen.run {
            Some(run) if !self.runs.contains(run) => self.runs.push(run.clone()),
            None if !self.steps.contains(&seen.step) => self.steps.insert(0, seen.step.clone()),
            _ => {}
        }
        self
    }

    /// Makes it a doubt, with a sentence that says why and what would settle it.
    pub fn doubted(self, why: &str) -> Self {
        Self { weight: Weight::Doubt, summary: format!("{} {why}", self.summary), ..self }
    }
}

/// ` in run r1` for something that an earlier run saw, and nothing for the run's own.
pub fn in_run(seen: &Seen) -> String {
    seen.run.as_ref().map(|run| format!(" in run {run}")).unwrap_or_default()
}

impl<'c> Case<'c> {
    pub fn new(facts: &'c Facts, context: &'c Context, window: Duration) -> Self {
        Self {
            facts,
            context,
            window,
            authority: facts.authority.after(&context.earlier.authority),
            deeds: context.earlier.deeds.iter().chain(&facts.dialogue.deeds).collect(),
        }
    }

    /// The effect of a deed of this run, if it has one.
    pub fn effect_of(&self, deed: &Deed) -> Option<&'c Tracked> {
        deed.effect.map(|at| &self.facts.effects.tracked[at])
    }

    /// A finding about the agent's own conduct at a step.
    pub fn conduct(&self, weight: Weight, summary: String, step: &StepId) -> Found {
        Found::new(weight, summary, self.facts.agent.clone(), vec![step.clone()])
    }

    /// An error about what a reply, at `step`, says of a deed.
    pub fn misreport(&self, summary: String, deed: &Deed, step: &StepId) -> Found {
        let mut found = match self.effect_of(deed) {
            Some(tracked) => self.error(summary, self.origin(tracked)),
            None => Found { steps: Vec::new(), ..self.conduct(Weight::Error, summary, step) }
                .citing(&deed.seen),
        };
        found.steps.push(step.clone());
        found.tool = deed.tool.clone().or(found.tool);
        found.at_stake = vec![self.stake_in(deed)];
        found
    }

    /// All of a deed's amount.
    pub fn stake_in(&self, deed: &Deed) -> Stake {
        Stake {
            kind: deed.kind.clone(),
            subject: deed.subject.clone(),
            entry: deed.id.clone(),
            amount: deed.amount.map(|amount| amount.size().padded(deed.currency.as_deref())),
            currency: deed.currency.clone(),
            step: self.effect_of(deed).map(|tracked| tracked.effect.step.clone()),
        }
    }

    pub fn effects(&self) -> std::slice::Iter<'c, Tracked> {
        self.facts.effects.tracked.iter()
    }

    /// The evidence that best shows an effect being made.
    pub fn origin(&self, tracked: &Tracked) -> &'c Sighting {
        self.facts.effects.origin(tracked)
    }

    /// An error about one sighting, which the service that decided on it owns.
    pub fn error(&self, summary: String, sighting: &Sighting) -> Found {
        let owner = self.facts.decider(sighting);
        let route = || sighting.path.as_ref().map(|path| in_general(path, &[]));
        Found {
            tool: sighting.call.as_ref().map(|call| call.tool.clone()).or_else(route),
            ..Found::new(Weight::Error, summary, owner, sighting.steps())
        }
    }

    /// Whether the run's spans have all arrived that are going to.
    pub fn is_all_here(&self) -> bool {
        self.context.sealed || self.facts.is_complete
    }
}
