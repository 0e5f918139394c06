//! Finds out what a policy failed to see in one run.
//!
//! Rego says nothing when a member is missing, or when a text is compared with a number. So a copy
//! of the policy is evaluated too, in which `sites` has put a call of ours at each such place. That
//! sees the real values, through any variable, rule or function, and only where the policy gets to.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::Result;
use regorus::{Engine, Value};

use super::reading::Reading;
use super::shapes::Part;
use super::sites::{MEMBER, OPERAND, Site, with_calls};
use super::syntax::Module;
use crate::model::Amount;
use crate::text::{json, nearest, singular, words};

/// In a shorter name, one other letter makes another word.
const MISSPELT_BYTES: usize = 5;
/// An argument with such a name is not one that a limit can do without.
const MONEY: [&str; 4] = ["amount", "total", "price", "sum"];
/// With one of these after it, a name still means the same thing.
const UNITS: [&str; 3] = ["cents", "minor", "value"];

/// A policy's places, with what has been seen at them in the run that is being evaluated.
#[derive(Default)]
struct Watch {
    sites: Vec<Site>,
    /// Each name that the policy has anywhere.
    mentioned: BTreeSet<String>,
    /// The arguments of the run's calls, each with the tools that got them.
    arguments: BTreeMap<Value, BTreeSet<String>>,
    /// What went unseen, by the number of its site.
    doubts: BTreeMap<usize, String>,
}

/// The functions that watch a policy.
pub(super) struct Probe(Arc<Mutex<Watch>>);

fn locked(watch: &Mutex<Watch>) -> MutexGuard<'_, Watch> {
    watch.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Probe {
    /// Also gives each module's name and its text with the calls in it.
    pub fn of(modules: &[Module], reading: &Reading) -> (Self, Vec<(String, String)>) {
        let mut watch = Watch { mentioned: reading.mentioned.clone(), ..Watch::default() };
        let text = |it: &Module| (it.file.clone(), with_calls(it, reading, &mut watch.sites));
        let texts = modules.iter().map(text).collect();
        (Self(Arc::new(Mutex::new(watch))), texts)
    }

    pub fn add_functions(&self, engine: &mut Engine) -> Result<()> {
        for name in [MEMBER, OPERAND] {
            let watch = Arc::clone(&self.0);
            let function = move |arguments: Vec<Value>| {
                let (value, number) = (&arguments[0], arguments[1].as_u64()? as usize);
                let mut watch = locked(&watch);
                let site = &watch.sites[number];
                let given = if name == MEMBER { &value[site.member.as_str()] } else { value };
                let cause = match name {
                    OPERAND => misordered(site, value).map(str::to_owned),
                    _ if *given == Value::Undefined => watch.missed(site, value),
                    _ => never_equal(site, value, given),
                };
                watch.doubts.extend(cause.map(|cause| (number, cause)));
                Ok(given.clone())
            };
            engine.add_extension(name.to_owned(), 2, Box::new(function))?;
        }
        Ok(())
    }

    /// Runs `evaluate` on the copy, and gives the first thing that the policy failed to see.
    pub fn watch(
        &self,
        input: &Value,
        evaluate: impl FnOnce() -> Result<()>,
    ) -> Result<Option<String>> {
        let mut arguments = BTreeMap::<Value, BTreeSet<String>>::new();
        for action in input["actions"].as_array().into_iter().flatten() {
            let tool = action["type"].as_string().map(|tool| tool.to_string());
            arguments.entry(action["params"].clone()).or_default().extend(tool);
        }
        let mut watch = locked(&self.0);
        (watch.arguments, watch.doubts) = (arguments, BTreeMap::new());
        drop(watch);
        evaluate()?;
        let watch = locked(&self.0);
        Ok(watch.doubts.first_key_value().map(|(&number, cause)| {
            let Site { place, code, .. } = &watch.sites[number];
            format!("{place}: `{code}` {cause}")
        }))
    }
}

/// Why a comparison by size would not mean what it says, if so. Rego puts null before all numbers,
/// and any text after them.
fn misordered(site: &Site, value: &Value) -> Option<&'static str> {
    match value {
        Value::Null if site.is_lesser => Some("is null, which is less than any number"),
        Value::Array(_) | Value::Object(_) | Value::Set(_) if site.meets_a_number => {
            Some("has several values, and is no number; use `count`")
        }
        Value::Number(_) if site.meets_a_text => Some("is a number, and is ordered against a text"),
        Value::String(text) if site.meets_a_number || Amount::parse(text).is_some() => {
            Some("is a text, which Rego does not order as a number; use `to_number`")
        }
        _ => None,
    }
}

fn names_in(object: &Value) -> Vec<&str> {
    let names = object.as_object().into_iter().flat_map(|members| members.keys());
    names.filter_map(|name| Some(&**name.as_string().ok()?)).collect()
}

/// Why a member of an object can never equal the text that it is compared with, if so.
fn never_equal(site: &Site, object: &Value, member: &Value) -> Option<String> {
    let text = site.compared_with.as_deref()?;
    if matches!(member, Value::Number(_)) && Amount::parse(text).is_some() {
        return Some("is a number, and never equals one in quotes".to_owned());
    }
    let choices = Part::with(&names_in(object))?.choices(&site.member);
    (!choices.is_empty() && !choices.contains(&text))
        .then(|| format!("is never `{text}`, but one of {}", choices.join(", ")))
}

impl Watch {
    /// Why the lack of a member is likely the policy's mistake, if it is. An optional argument may
    /// well be missing, and each tool's result has a shape of its own.
    fn missed(&self, site: &Site, value: &Value) -> Option<String> {
        let name = site.member.as_str();
        match value {
            Value::Object(_) => {}
            Value::Array(_) if site.owner.as_ref().is_some_and(|it| it != "response") => {
                return Some(format!("reads a list; write `[_].{name}`"));
            }
            Value::String(text) if json::structure(text).is_some() => {
                return Some(
                    "reads a member of JSON that is in a text; use `json.unmarshal`".to_owned(),
                );
            }
            Value::String(_) | Value::Number(_) | Value::Bool(_)
                if site.is_within_ours
                    || (site.is_measured && matches!(value, Value::Number(_))) =>
            {
                return Some("reads a member of something that has none".to_owned());
            }
            _ => return None,
        }
        let present = names_in(value);
        if let Some(part) = Part::with(&present) {
            let near = meant_by(name, &part.members)?;
            return Some(format!("is in no run; did you mean `{near}`?"));
        }
        let is_needed = site.is_measured
            && self.arguments.get(value).is_some_and(|tools| !tools.is_disjoint(&site.tools));
        let own = words(name);
        let is_meant = |other: &&str| {
            let theirs = words(other);
            let [written, found] = [&own, &theirs].map(|words| words.concat());
            let slips =
                usize::from(name.len() >= MISSPELT_BYTES && !name.contains(char::is_numeric));
            let is_plural = written != found && singular(&written) == singular(&found);
            let has_a_unit = theirs
                .strip_prefix(&own[..])
                .is_some_and(|rest| matches!(rest, [unit] if UNITS.contains(&unit.as_str())));
            (strsim::osa_distance(&written, &found) <= slips && !is_plural)
                || (site.is_measured && has_a_unit)
                || (is_needed && own.iter().all(|word| theirs.contains(word)))
        };
        match present.iter().copied().find(is_meant) {
            // The policy takes either spelling.
            Some(other) if self.mentioned.contains(other) => None,
            Some(other) => Some(format!("is missing; did you mean `{other}`?")),
            None => (is_needed
                && site.tools.len() == 1
                && own.iter().any(|it| MONEY.contains(&it.as_str())))
            .then(|| "is missing from the arguments of a tool that it is about".to_owned()),
        }
    }
}

/// The member of a part of a run that a name was meant for. `None` if it is one of them.
fn meant_by(name: &str, known: &[&'static str]) -> Option<&'static str> {
    /// What other tools call them.
    const GUESSES: [(&str, &str); 6] = [
        ("arguments", "params"),
        ("args", "params"),
        ("name", "type"),
        ("tool", "type"),
        ("tool_calls", "actions"),
        ("effects", "ledger"),
    ];
    let guessed = GUESSES.iter().find(|(guess, meant)| *guess == name && known.contains(meant));
    let near = guessed.map(|(_, meant)| *meant).or(nearest(name, known.iter().copied()));
    near.filter(|_| !known.contains(&name))
}
