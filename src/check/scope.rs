//! Which runs a rule or an objective applies to: its `when` query, and the run that is held to it.

use std::cell::OnceCell;
use std::fmt;
use std::sync::Arc;

use anyhow::{Context, Result};

use super::outline::Outline;
use crate::analysis::RESTARTS;
use crate::index::{FacetSet, Query, Texts};
use crate::model::{Effect, Run, Step, StepId};

/// What a scenario knows of a run beyond its records.
pub struct Trial {
    /// The correlation id of its first run, which answers for what all have done together.
    pub first_run: String,
    /// Those of all its runs.
    pub effects: Vec<Effect>,
    /// The system gave up under an added fault, and said so. What it left undone is then no breach.
    pub has_given_up: bool,
    pub lapse: Option<Lapse>,
    /// Present if the system sent no span.
    pub untraced: Option<Untraced>,
}

/// What the stubs alone show of a system.
pub struct Untraced {
    /// The tools whose calls they record.
    pub stubbed_tools: Vec<String>,
    pub bare_writes: Vec<BareWrite>,
}

/// A write that a stub accepted on a route with no `effect`, so that no ledger shows what it changed.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct BareWrite {
    /// Such as `POST /refunds`.
    pub route: String,
    /// The kind of effect that its path names.
    pub kind: Option<String>,
}

impl fmt::Display for BareWrite {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let cure = if self.kind.is_none() { ", or an `answer` if it changes nothing" } else { "" };
        write!(
            f,
            "no ledger shows what {} changed; give it a route with an `effect`{cure}",
            self.route
        )
    }
}

/// How a model that played the user fell short, in words. The system is not blamed for what follows
/// from that.
#[derive(Clone)]
pub enum Lapse {
    /// It did not finish, so the system may have left something undone.
    CutShort(String),
    /// It did not say all of its goal, so the system may also have done something else.
    Strayed(String),
}

impl Lapse {
    pub fn how(&self) -> &str {
        let (Self::CutShort(how) | Self::Strayed(how)) = self;
        how
    }
}

/// A run that is being checked, with the forms of it that queries and expressions read.
///
/// Each form is made on first use, and then shared by all rules.
pub struct CheckedRun<'r> {
    pub run: &'r Run,
    pub trial: Option<&'r Trial>,
    /// The earlier runs of its session, if a rule looks back on them.
    pub earlier: &'r [Arc<Run>],
    outline: OnceCell<Outline<'r>>,
    facets: OnceCell<FacetSet>,
    texts: OnceCell<Texts<'r>>,
    /// The run as CEL expressions see it.
    pub json: OnceCell<cel::Value>,
}

impl<'r> CheckedRun<'r> {
    pub fn new(run: &'r Run) -> Self {
        Self {
            run,
            trial: None,
            earlier: &[],
            outline: OnceCell::new(),
            facets: OnceCell::new(),
            texts: OnceCell::new(),
            json: OnceCell::new(),
        }
    }

    pub fn in_trial(self, trial: &'r Trial) -> Self {
        Self { trial: Some(trial), ..self }
    }

    pub fn after(self, earlier: &'r [Arc<Run>]) -> Self {
        Self { earlier, ..self }
    }

    pub fn lapse(&self) -> Option<&Lapse> {
        self.trial?.lapse.as_ref()
    }

    pub fn outline(&self) -> &Outline<'r> {
        self.outline.get_or_init(|| Outline::of(self.run))
    }

    /// Whether spans are missing that could have shown what it did.
    pub fn has_lost_spans(&self) -> bool {
        // A scenario that kills the system has itself lost the spans that were open.
        let has_killed = |step: &Step| step.attributes.contains_key(RESTARTS);
        self.run.lost_spans().next().is_some() && !self.run.steps.iter().any(has_killed)
    }

    /// Whether one of these steps is a call that made an effect which stands.
    pub fn has_effect_under(&self, steps: &[StepId]) -> bool {
        let outline = self.outline();
        let standing = || self.run.ledger.iter().filter(|effect| effect.persists());
        let mut calls = steps.iter().filter_map(|id| outline.step(id));
        calls.any(|call| standing().any(|effect| outline.encloses(call, &effect.step)))
    }

    pub fn matches(&self, query: &Query) -> bool {
        let none = Texts::default();
        let texts = if query.has_words() {
            self.texts.get_or_init(|| Texts::of_run(self.run))
        } else {
            &none
        };
        query.is_empty()
            || query.matches(self.facets.get_or_init(|| FacetSet::of_run(self.run)), texts)
    }

    /// Whether a server's masks hide what the query reads.
    pub fn hides(&self, query: &Query) -> bool {
        let run = self.run;
        (query.has_words() && run.withholds(run))
            || (query.has_data_field() && run.withholds(&(&run.correlation_id, &run.facets)))
    }
}

/// Reads a `when` query, and refuses an unknown field.
///
/// In a search an unknown field is text, but here it would quietly switch a rule off.
pub(super) fn scope(when: Option<&str>) -> Result<Query> {
    let when = when.unwrap_or_default();
    Query::parse(when)?.checked().context("`when`")
}
