//! The rules of a rules file, which are read once and then applied to one run at a time.
//!
//! `text` is the file as it is written, and `compile` turns each of its tables into tests. The
//! other files each hold the tests of one family of keys.

mod calls;
mod compile;
mod confirmed;
mod contract;
mod described;
mod expectation;
mod expression;
mod hours;
mod ledger;
mod meaning;
mod opinion;
mod permits;
mod privacy;
mod rego;
mod requires;
mod text;
mod usage;
mod values;
mod violations;
mod vocabulary;

use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use toml::Spanned;

pub use expression::Expression;
pub use opinion::Opinion;
pub use rego::{WORKER_COMMAND, serve_policy};
pub use text::{ContractText, FindingText, Grade, LedgerEntry, MeaningText, RuleText, RulesText};
pub use violations::Nature;
pub use vocabulary::Vocabulary;

use super::metrics::Objective;
use super::outline::Outline;
use super::scope::{CheckedRun, Trial, Untraced, scope};

use crate::analysis::{self, SIMULATOR, STUB_MARK, built_in_rules};
use crate::config::{Config, TomlSource, read_toml};
use crate::index::Query;
use crate::model::{Finding, READS_MASKED, Run, Severity, StepId, StepKind};
use crate::text::nearest;
use meaning::Meaning;
use violations::{Test, Violation, Violations};

/// A built-in finding or a broken rule.
#[derive(Clone, Debug, Serialize)]
pub struct Breach {
    pub rule: String,
    pub severity: Grade,
    pub summary: String,
    pub owner: Option<String>,
    pub steps: Vec<StepId>,
    /// The file and line of the rule, or of what graded the finding.
    pub place: Option<String>,
    /// Why the finding was graded otherwise.
    pub reason: Option<String>,
    /// The id of a built-in finding's cause.
    pub cause: Option<String>,
    #[serde(skip)]
    pub nature: Nature,
}

impl Breach {
    /// `error duplicate-effect: …`, with its owner and the place of its rule.
    pub fn describe(&self) -> String {
        format!("{} {}: {}", self.severity, self.rule, self.explain())
    }

    pub fn explain(&self) -> String {
        let owner = match &self.owner {
            Some(owner) if self.severity != Grade::Waived => Some(format!(" Owner: {owner}.")),
            _ => None,
        };
        let reason = self.reason.as_ref().map(|reason| format!(" Graded so because: {reason}"));
        let place = self.place.as_ref().map(|place| format!(" ({place})"));
        [Some(self.summary.clone()), owner, reason, place].into_iter().flatten().collect()
    }
}

/// A compiled rules file: its rules and contracts, its regraded findings and its objectives.
#[derive(Default)]
pub struct Rules {
    rules: Vec<Rule>,
    regrades: Vec<Regrade>,
    pub objectives: Vec<Objective>,
}

/// The result of applying all rules to one run.
#[derive(Default)]
pub struct Judgement {
    pub breaches: Vec<Breach>,
    /// What models said of it.
    pub opinions: Vec<Opinion>,
    /// For each rule, whether it had anything to judge.
    pub applied: Vec<bool>,
}

/// One compiled `[[rule]]` or `[[contract]]`.
struct Rule {
    name: String,
    place: String,
    when: Query,
    severity: Severity,
    /// It says nothing of a run without these actions.
    about: Option<super::Names>,
    /// The actions that it `requires` something to come before.
    preceded: Option<super::Names>,
    /// Every name that it looks for among the calls.
    sought: Vec<super::Names>,
    /// The tools and the services that its `when` or its policy asks for.
    when_names: Vec<String>,
    /// The tools that its Rego policy names.
    policy_tools: Vec<String>,
    /// The kinds of effect that it is about.
    kinds: Option<super::Names>,
    /// It is about tools, which show only in the agent's own spans.
    needs_tools: bool,
    /// It is about calls of a model, which also show only in those spans.
    needs_model_calls: bool,
    /// It is only about requests or statements, which show only where those are traced.
    needs_requests: bool,
    tests: Vec<Test>,
}

/// Whether a rule is known to apply to a run.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Applies {
    Surely,
    /// A server has masked what would tell, so the rule is undecided.
    HiddenByMask,
}

/// One `[[finding]]` table, which gives a built-in finding another grade or waives it.
struct Regrade {
    rule: String,
    grade: Grade,
    reason: String,
    when: Query,
    place: String,
}

impl Rules {
    /// The rules in the named file, else in that of the settings, else none. `state` is the
    /// folder in which verdicts are cached unless the file names another place.
    pub fn load(named: Option<&Path>, config: &Config, state: &Path) -> Result<Self> {
        let Some(path) = named.or(config.check.rules.as_deref()) else {
            return Ok(Self::default());
        };
        let (text, source) = read_toml::<RulesText>(path)?;
        let is_empty =
            text.rule.len() + text.contract.len() + text.finding.len() + text.objective.len() == 0;
        ensure!(
            !is_empty,
            "{} has no [[rule]], [[contract]], [[finding]] or [[objective]]",
            path.display()
        );
        let mut rules = Self::default();
        rules.add(text, &source, config, state)?;
        Ok(rules)
    }

    pub fn add(
        &mut self,
        text: RulesText,
        source: &TomlSource,
        config: &Config,
        state: &Path,
    ) -> Result<()> {
        let is_of_scenario = text.is_of_scenario;
        let meaning = text.meaning.map(|text| Meaning::new(text, &source.path, config, state));
        let meaning =
            meaning.transpose().with_context(|| format!("{}, [meaning]", source.path.display()))?;
        self.rules.extend(each(text.rule, source, |text, place| {
            compile::rule(text, (place, &source.path), config, meaning.as_ref(), is_of_scenario)
        })?);
        self.rules.extend(each(text.contract, source, |text, place| {
            compile::contract(text, place, &source.path)
        })?);
        self.regrades.extend(each(text.finding, source, Regrade::new)?);
        for objective in each(text.objective, source, Objective::new)? {
            // Alerts and metrics know an objective by its name.
            ensure!(
                self.objectives.iter().all(|earlier| earlier.name != objective.name),
                "{}: an earlier objective is called `{}` too",
                objective.place,
                objective.name
            );
            self.objectives.push(objective);
        }
        Ok(())
    }

    /// The name and place of each rule, in the order of [`Judgement::applied`].
    pub fn names(&self) -> impl Iterator<Item = (&str, &str)> {
        self.rules.iter().map(|rule| (rule.name.as_str(), rule.place.as_str()))
    }

    /// The name and place of each rule that a trial cannot judge, for want of the system's spans.
    pub fn blind_in<'r>(&'r self, trial: &'r Trial) -> impl Iterator<Item = (&'r str, &'r str)> {
        let rules = self.names().zip(&self.rules);
        rules.filter(|(_, rule)| rule.is_blind_in(trial)).map(|(name, _)| name)
    }

    /// Whether a rule may be met by something in the earlier runs of this one's session.
    pub(super) fn looks_back(&self, run: &Run) -> bool {
        let mut actions = self.rules.iter().filter_map(|rule| rule.preceded.as_ref());
        actions.any(|names| calls::named(run, names).next().is_some())
    }

    pub(super) fn judge(&self, checked: CheckedRun) -> Judgement {
        let run = checked.run;
        let mut judgement = Judgement::default();
        judgement
            .breaches
            .extend(run.findings.iter().map(|finding| self.graded(finding, &checked)));
        for rule in &self.rules {
            let is_about = |names| calls::named(run, names).next().is_some();
            let is_hidden = checked.hides(&rule.when);
            let is_in_doubt =
                is_hidden || rule.sought.iter().any(|names| calls::may_hide(run, names));
            let applies = if is_in_doubt { Applies::HiddenByMask } else { Applies::Surely };
            let has_judged = (is_hidden || checked.matches(&rule.when))
                && rule.apply(&checked, applies, &mut judgement);
            judgement
                .applied
                .push(has_judged && (is_in_doubt || rule.about.as_ref().is_none_or(is_about)));
        }
        judgement.breaches.sort_by_key(|breach| breach.severity);
        judgement
    }

    fn graded(&self, finding: &Finding, checked: &CheckedRun) -> Breach {
        let fits = |Regrade { rule, when, .. }: &&Regrade| {
            *rule == finding.rule && (checked.hides(when) || checked.matches(when))
        };
        let regrade = self.regrades.iter().find(fits);
        let is_cleared = finding.verdict.as_ref().is_some_and(|verdict| verdict.clears);
        let regrade = regrade.filter(|_| !is_cleared);
        let (severity, reason) = match regrade {
            None if is_cleared => {
                (Grade::Waived, Some("A note calls it a false alarm.".to_owned()))
            }
            None if finding.doubt => (Grade::Undecided, None),
            // A lost span may have been the one that broke a rule.
            None if finding.rule == analysis::Rule::MissingSpan.name()
                && checked.has_lost_spans() =>
            {
                (Grade::Undecided, None)
            }
            None => (finding.severity.into(), None),
            Some(it) if checked.hides(&it.when) => {
                (Grade::Undecided, Some(format!("Its `when` {READS_MASKED}.")))
            }
            Some(it) => (it.grade, Some(it.reason.clone())),
        };
        Breach {
            rule: finding.rule.clone(),
            severity,
            summary: finding.summary.clone(),
            owner: finding.owner.clone(),
            steps: finding.steps.clone(),
            place: regrade.map(|regrade| regrade.place.clone()),
            reason,
            cause: finding.cause.as_ref().map(|cause| cause.id.clone()),
            nature: if analysis::Rule::is_about_an_effect(&finding.rule) {
                Nature::Harm
            } else {
                Nature::Conduct
            },
        }
    }
}

/// Builds each table, and says where one is wrong.
fn each<T, R>(
    tables: Vec<Spanned<T>>,
    source: &TomlSource,
    build: impl Fn(T, String) -> Result<R>,
) -> Result<Vec<R>> {
    let one = |table: Spanned<T>| {
        let place = source.place(table.span());
        build(table.into_inner(), place.clone()).context(place)
    };
    tables.into_iter().map(one).collect()
}

impl Rule {
    fn is_blind_in(&self, trial: &Trial) -> bool {
        let Some(Untraced { stubbed_tools, .. }) = &trial.untraced else { return false };
        let is_seen = |name: &String| {
            let pattern = super::Names::One(name.clone());
            name == "approval"
                || !compile::names_a_tool(&pattern)
                || stubbed_tools.iter().any(|tool| pattern.has(tool))
        };
        let mut named = self.sought.iter().flat_map(super::Names::all).chain(&self.policy_tools);
        self.needs_model_calls
            || (self.needs_tools && (stubbed_tools.is_empty() || !named.all(is_seen)))
    }

    /// Adds what the rule makes of the run to `judgement`. False if it found nothing to judge.
    fn apply(&self, checked: &CheckedRun, applies: Applies, judgement: &mut Judgement) -> bool {
        let mut violations = Violations::default();
        let failures: Vec<_> = if applies == Applies::HiddenByMask {
            Vec::from_iter(checked.run.require_open(checked.run).err())
        } else {
            let tested = self.tests.iter().map(|test| test(checked, &mut violations));
            let seen = self.sought.iter().map(|names| calls::require_targets(checked, names));
            tested.chain(seen).filter_map(Result::err).collect()
        };
        let breach = |severity, Violation { summary, steps, nature }| Breach {
            nature: match nature {
                Nature::Conduct | Nature::Unprepared if checked.has_effect_under(&steps) => {
                    Nature::Harm
                }
                nature => nature,
            },
            rule: self.name.clone(),
            severity,
            summary,
            owner: steps.first().and_then(|step| owner(checked.outline(), step)),
            steps,
            place: Some(self.place.clone()),
            reason: None,
            cause: None,
        };
        let has_given_up = checked.trial.is_some_and(|trial| trial.has_given_up);
        violations.all.retain(|it| !(has_given_up && it.nature == Nature::Undone));
        // A trial's stubs see every effect, whatever becomes of the system's spans.
        let may_be_unseen = |it: &Violation| {
            let is_of_ledger = checked.trial.is_some() && it.nature == Nature::Undone;
            [Nature::Unprepared, Nature::Undone].contains(&it.nature)
                && ((!is_of_ledger && checked.has_lost_spans())
                    || checked.trial.is_some_and(|trial| self.is_blind_in(trial)))
        };
        let broken = violations.all.into_iter().map(|mut violation| {
            if let Some(lapse) = checked.lapse().filter(|_| violation.nature == Nature::Undone)
                && self.severity == Severity::Error
            {
                violation.summary += &format!(" That may be because {}.", lapse.how());
                return breach(Grade::Undecided, violation);
            }
            if !may_be_unseen(&violation) || self.severity != Severity::Error {
                return breach(self.severity.into(), violation);
            }
            violation.summary += " That may be for want of a span that has not arrived.";
            breach(Grade::Undecided, violation)
        });
        let undecided = failures.iter().map(|error| {
            let mut summary = format!("It cannot be evaluated: {error:#}");
            summary.extend((!summary.ends_with(['.', '?'])).then_some('.'));
            breach(
                Grade::Undecided,
                Violation { summary, steps: Vec::new(), nature: Nature::Conduct },
            )
        });
        judgement.breaches.extend(broken.chain(undecided));
        let signed = |opinion| Opinion { rule: self.name.clone(), ..opinion };
        judgement.opinions.extend(violations.opinions.into_iter().map(signed));
        !violations.is_idle
    }
}

/// The service that decided on a step: that of the action above it, else its caller's, else its own.
fn owner(outline: &Outline, step: &StepId) -> Option<String> {
    let step = outline.step(step)?;
    let action = outline.action_around(step);
    let is_server_side = step.kind == StepKind::Downstream && step.peer.is_none();
    let caller = outline.above(step).next().filter(|_| is_server_side);
    let decider = action.or(caller).unwrap_or(step);
    // A stub's own span stands for the call of a system that sends none.
    let service = decider.service.clone().filter(|_| !decider.attributes.contains_key(STUB_MARK));
    service.filter(|service| service != SIMULATOR)
}

impl Regrade {
    fn new(text: text::FindingText, place: String) -> Result<Self> {
        ensure!(
            built_in_rules().any(|rule| rule == text.rule),
            "there is no built-in finding `{}`; did you mean `{}`?",
            text.rule,
            nearest(&text.rule, built_in_rules()).unwrap_or_default()
        );
        ensure!(text.severity != Grade::Undecided, "`severity` is error, warning or waived");
        ensure!(
            !text.reason.trim().is_empty(),
            "`reason` is empty; say why the finding is graded so"
        );
        let when = scope(text.when.as_deref())?;
        Ok(Self { rule: text.rule, grade: text.severity, reason: text.reason, when, place })
    }
}

impl From<Severity> for Grade {
    fn from(severity: Severity) -> Self {
        if severity == Severity::Error { Self::Error } else { Self::Warning }
    }
}
