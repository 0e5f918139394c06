//! A variant of a scenario before it is written, and the ways in which it can change what is expected.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::{Map, Value, json};

use crate::analysis::Lexicon;
use crate::check::{Names, SchemaText};
use crate::model::Amount;
use crate::simulate::scenario::Scenario;
use crate::simulate::scenario::text::{Part, StepText};
use crate::simulate::scenario::writing::{inline, table};
use crate::simulate::template::{escape, names_in};
use crate::text::{json::scalar, visible, wrap};

const COMMENT_COLUMNS: usize = 110;

/// What a variant has that its base does not.
#[derive(Default)]
pub(super) struct Draft {
    pub label: String,
    /// What it tests, for whoever reviews it.
    pub why: String,
    pub without: BTreeSet<Part>,
    pub context: Map<String, Value>,
    /// If there are any, they replace the base's. Their files' paths are absolute.
    pub steps: Vec<StepText>,
    pub faults: Vec<Value>,
    pub rules: Vec<Value>,
}

impl Draft {
    pub fn new(label: impl Into<String>, why: impl Into<String>) -> Self {
        Self { label: label.into(), why: why.into(), ..Self::default() }
    }

    /// Takes out all that says how the base ends. Its faults go too, since they may now never strike.
    pub fn expecting_nothing(mut self) -> Self {
        self.without.extend([Part::Ledger, Part::Expect, Part::Fault]);
        self.steps.iter_mut().for_each(StepText::expect_nothing);
        self
    }

    /// Expects that the system changes nothing. It may hand the matter to a person.
    pub fn expecting_a_refusal(self, base: &Scenario) -> Self {
        let mut draft = self.expecting_nothing();
        let kinds =
            Vec::from_iter(effect_kinds(base).into_iter().filter(|kind| !is_handover(kind)));
        let kinds = Some(kinds).filter(|kinds| !kinds.is_empty());
        draft.rules.push(json!({"name": "nothing is changed", "effect": kinds, "ledger": []}));
        draft
    }

    /// Expects the entries that the base does. One whose amount the base states outright follows the
    /// changed value if it was that, and may else be of any amount.
    pub fn expecting_the_same(mut self, base: &Scenario) -> Self {
        let follows =
            |value: &Value| names_in(value).iter().any(|name| self.context.contains_key(name));
        let is_fixed = |entry: &Value| entry.get("amount").is_some_and(|amount| !follows(amount));
        let number = |value: &Value| Amount::parse(&scalar(value)?);
        let rules = changed_ledger_rules(base, |entry| {
            let was_it = |name: &&String| {
                number(&base.context[*name].text)
                    .is_some_and(|it| Some(it) == number(&entry["amount"]))
            };
            match self.context.keys().find(was_it).filter(|_| self.context.len() == 1) {
                Some(name) => entry["amount"] = format!("{{{{ {name} }}}}").into(),
                None if is_fixed(entry) => {
                    _ = entry.as_object_mut().map(|it| it.shift_remove("amount"))
                }
                None => {}
            }
        });
        if ledger_rules(base).any(|rule| entries(rule).any(is_fixed)) {
            self.rules.extend(rules);
            self.without.insert(Part::Ledger);
        }
        // An expression with a sum of its own in it would hold the system to the base's values.
        let of_steps = base.steps.iter().filter_map(|step| step.text.expect.as_ref());
        let mut expressions =
            of_steps.chain(base.expectations.iter().map(|it| &it.text)).flat_map(Names::all);
        let has_a_sum = |source: &String| {
            source
                .split(|c: char| !c.is_ascii_digit() && c != '.')
                .any(|it| it.trim_matches('.').len() > 1)
        };
        if expressions.any(has_a_sum) {
            self.without.insert(Part::Expect);
        }
        self
    }

    /// The text of its file, which is to lie in `folder`.
    pub fn text(&self, base: &Scenario, folder: &Path) -> Result<String> {
        let mut text = String::new();
        wrap(&visible(&self.why), COMMENT_COLUMNS)
            .iter()
            .try_for_each(|line| writeln!(text, "# {}", line.trim_end()))?;
        writeln!(text, "name = {}", inline(&json!(format!("{}, {}", base.name, self.label))))?;
        writeln!(text, "based_on = {}", inline(&json!(path_from(folder, &base.path)?)))?;
        if !self.without.is_empty() {
            writeln!(text, "without = {}", inline(&json!(self.without)))?;
        }
        if !self.context.is_empty() {
            text += &table("[context]", &json!(self.context));
        }
        for mut step in self.steps.clone() {
            if let Some(SchemaText::File(path)) = &mut step.schema {
                *path = path_from(folder, path)?;
            }
            let mut members = json!(step);
            let is_default = |name: &str, value: &Value| {
                !["body", "after"].contains(&name)
                    && [json!(false), json!([]), json!({})].contains(value)
            };
            members
                .as_object_mut()
                .into_iter()
                .for_each(|all| all.retain(|name, value| !is_default(name, value)));
            text += &table("[[step]]", &members);
        }
        text.extend(self.faults.iter().map(|fault| table("[[fault]]", fault)));
        text.extend(self.rules.iter().map(|rule| table("[[rule]]", rule)));
        Ok(text)
    }
}

fn path_from(folder: &Path, file: &Path) -> Result<PathBuf> {
    pathdiff::diff_paths(file.canonicalize()?, folder.canonicalize()?)
        .context("there is no path to the scenario")
}

/// The base's steps, each with its name and with those that it waits for spelt out.
pub(super) fn explicit_steps(base: &Scenario) -> Vec<StepText> {
    let step = |at: usize| {
        let located = &base.steps[at];
        let mut step = located.text.clone();
        step.name = Some(base.step_name(at));
        step.after =
            Some(Names::Several(base.needs[at].iter().map(|&need| base.step_name(need)).collect()));
        if let Some(SchemaText::File(path)) = &mut step.schema {
            *path = located.file.with_file_name("").join(&path);
        }
        step
    };
    (0..base.steps.len()).map(step).collect()
}

/// The kinds of entry that its stubs can make.
pub(super) fn effect_kinds(base: &Scenario) -> BTreeSet<String> {
    base.routes.iter().filter_map(|route| Some(escape(&route.text.effect.as_ref()?.kind))).collect()
}

pub(super) fn is_handover(kind: &str) -> bool {
    Lexicon::default().names_a_handover(kind)
}

fn ledger_rules(base: &Scenario) -> impl Iterator<Item = &Value> {
    base.written_rules().filter(|rule| rule.get("ledger").is_some())
}

fn entries(rule: &Value) -> impl Iterator<Item = &Value> {
    rule["ledger"].as_array().into_iter().flatten()
}

/// The ledger keys of the base's rules, with each entry changed.
pub(super) fn changed_ledger_rules(base: &Scenario, change: impl Fn(&mut Value)) -> Vec<Value> {
    let changed = |rule: &Value| {
        let mut ledger = Vec::from_iter(entries(rule).cloned());
        ledger.iter_mut().for_each(&change);
        json!({"name": rule["name"], "when": rule["when"], "effect": rule["effect"], "ledger": ledger})
    };
    ledger_rules(base).map(changed).collect()
}
