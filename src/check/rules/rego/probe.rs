//! Finds out what a policy failed to see in one run.
//!
//! Rego says nothing when a member is missing, or when a text is compared with a number. So a copy
//! of the policy is evaluated too, in which each such place calls a function of ours. That sees the
//! real values, through any variable, rule or function, and only where the policy gets to.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::Result;
use regorus::{Engine, Value};

use super::reading::{RECORDED, Reading};
use super::shapes;
use super::syntax::{Module, Node};
use crate::model::Amount;
use crate::text::{json, nearest, one_line, words};

/// `MEMBER(object, site)` gives a member, and `OPERAND(value, site)` its value.
const MEMBER: &str = "runproof_member";
const OPERAND: &str = "runproof_operand";
const QUOTED_COLUMNS: usize = 80;
/// In a shorter name, one other letter makes another word.
const MISSPELT_BYTES: usize = 5;

/// A place in the policy at which a member is read, or at which a value is ordered.
#[derive(Default)]
struct Site {
    /// Its file and line.
    place: String,
    code: String,
    member: String,
    /// The member is compared by size, or is reckoned with.
    is_measured: bool,
    /// The member is taken from one of the run's own, and not from something that the agent recorded.
    is_within_ours: bool,
    /// The comparison holds if this operand is the lesser.
    is_lesser: bool,
    /// The other operand is written as a number.
    meets_a_number: bool,
}

/// What the functions know of the run that is being evaluated, and the first thing that went unseen.
#[derive(Default)]
struct Watch {
    /// The arguments of its calls of the tools that the policy names.
    named_arguments: BTreeSet<Value>,
    doubt: Option<String>,
}

/// A policy's places, and the functions that watch them.
pub(super) struct Probe {
    sites: Arc<Vec<Site>>,
    watch: Arc<Mutex<Watch>>,
    tools: BTreeSet<String>,
    walks: bool,
}

fn locked(watch: &Mutex<Watch>) -> MutexGuard<'_, Watch> {
    watch.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Probe {
    /// Also gives each module's name and its text with the calls in it.
    pub fn of(modules: &[Module], reading: &Reading) -> (Self, Vec<(String, String)>) {
        let mut sites = Vec::new();
        let texts =
            modules.iter().map(|it| (it.file.clone(), with_calls(it, &mut sites))).collect();
        let (tools, walks) = (reading.tools.clone(), reading.walks);
        (Self { sites: Arc::new(sites), watch: Arc::default(), tools, walks }, texts)
    }

    pub fn add_functions(&self, engine: &mut Engine) -> Result<()> {
        for name in [MEMBER, OPERAND] {
            let (sites, watch, walks) =
                (Arc::clone(&self.sites), Arc::clone(&self.watch), self.walks);
            let function = move |arguments: Vec<Value>| {
                let (value, site) = (&arguments[0], &sites[arguments[1].as_u64()? as usize]);
                let given = if name == MEMBER { &value[site.member.as_str()] } else { value };
                let mut watch = locked(&watch);
                let cause = match name {
                    _ if watch.doubt.is_some() || walks => None,
                    OPERAND => site.misordered(value),
                    _ if *given == Value::Undefined => site.missed(value, &watch),
                    _ => None,
                };
                if let Some(cause) = cause {
                    watch.doubt = Some(format!("{}: `{}` {cause}", site.place, site.code));
                }
                Ok(given.clone())
            };
            engine.add_extension(name.to_owned(), 2, Box::new(function))?;
        }
        Ok(())
    }

    /// Runs `evaluate` on the copy, and gives what the policy failed to see in this input.
    pub fn watch(
        &self,
        input: &Value,
        evaluate: impl FnOnce() -> Result<()>,
    ) -> Result<Option<String>> {
        let is_named = |action: &&Value| {
            action["type"].as_string().is_ok_and(|tool| self.tools.contains(&**tool))
        };
        let actions = input["actions"].as_array().into_iter().flatten().filter(is_named);
        let named_arguments = actions.map(|action| action["params"].clone()).collect();
        *locked(&self.watch) = Watch { named_arguments, doubt: None };
        evaluate()?;
        Ok(locked(&self.watch).doubt.take())
    }
}

fn is_an_ordering(node: Node) -> bool {
    node.is("BoolExpr") && ["Lt", "Le", "Gt", "Ge"].contains(&node.operator())
}

/// A module's text with a call around each place, which is added to `sites`. Lines stay as they are.
fn with_calls(module: &Module, sites: &mut Vec<Site>) -> String {
    // The names of packages are no values, and neither are the imports that stand for them.
    let imported = module.imports().map(Node::path).filter(|path| path[0] == "data");
    let packages = Vec::from_iter(imported.filter_map(|mut path| path.pop()).chain(["data"]));
    // Of those at one byte, the calls of outer nodes open first and close last.
    let mut edits: Vec<(Range<usize>, isize, String)> = Vec::new();
    let mut visit = |node: Node, above: Node| {
        let (Range { start, end }, path) = (node.place(), node.path());
        let mut wrap = |function: &str, closed: Range<usize>, site: Site| {
            let (place, code) =
                (format!("{}:{}", module.file, node.line()), &module.text[start..end]);
            let order = sites.len() as isize;
            edits.push((start..start, order, format!("{function}(")));
            edits.push((closed, -order - 1, format!(", {order})")));
            sites.push(Site { place, code: one_line(code, QUOTED_COLUMNS), ..site });
        };
        // A reference that starts with a bracket or a call has no certain start in the text.
        if path[0].is_empty() {
            return;
        }
        if is_an_ordering(above) {
            let is_left = above.get("lhs").is_same(node);
            let is_lesser = is_left == above.operator().starts_with('L');
            let meets_a_number = above.get(if is_left { "rhs" } else { "lhs" }).is("Number");
            wrap(OPERAND, end..end, Site { is_lesser, meets_a_number, ..Site::default() });
        }
        if let Some(member) = node.member().filter(|_| !packages.contains(&path[0])) {
            let site = Site {
                member: member.to_owned(),
                is_measured: is_an_ordering(above) || above.is("ArithExpr"),
                is_within_ours: path.len() > 2 && !path.iter().any(|it| RECORDED.contains(it)),
                ..Site::default()
            };
            wrap(MEMBER, node.get("refr").place().end..end, site);
        }
    };
    module.rules().for_each(|rule| rule.walk(&mut visit));
    edits.sort_by_key(|(place, order, _)| (place.start, !place.is_empty(), *order));
    let (mut text, mut copied) = (String::new(), 0);
    for (place, _, inserted) in edits {
        text.extend([&module.text[copied..place.start], &inserted]);
        copied = place.end;
    }
    text + &module.text[copied..]
}

impl Site {
    /// Why a comparison by size would not mean what it says, if so. Rego puts null before all
    /// numbers, and any text after them.
    fn misordered(&self, value: &Value) -> Option<String> {
        match value {
            Value::Null if self.is_lesser => {
                Some("is null, which is less than any number".to_owned())
            }
            Value::String(text) if self.meets_a_number || Amount::parse(text).is_some() => {
                Some("is a text, which Rego does not order as a number; use `to_number`".to_owned())
            }
            _ => None,
        }
    }

    /// Why the lack of the member is likely the policy's mistake, if it is. An optional argument
    /// may well be missing.
    fn missed(&self, value: &Value, watch: &Watch) -> Option<String> {
        let name = self.member.as_str();
        let members = match value {
            Value::Object(members) => members,
            Value::Array(_) => return Some(format!("reads a list; write `[_].{name}`")),
            Value::String(text) if self.is_within_ours || json::structure(text).is_some() => {
                return Some("reads a member of a text".to_owned());
            }
            _ => return None,
        };
        let present = Vec::from_iter(members.keys().filter_map(|it| Some(&**it.as_string().ok()?)));
        if let Some(known) = shapes::of_part_with(&present) {
            let near = meant_by(name, known)?;
            return Some(format!("is in no run; did you mean `{near}`?"));
        }
        let own = words(name);
        let is_meant = |other: &&str| {
            let theirs = words(other);
            let slips =
                usize::from(name.len() >= MISSPELT_BYTES && !name.contains(char::is_numeric));
            strsim::osa_distance(&own.concat(), &theirs.concat()) <= slips
                || (self.is_measured && own.iter().all(|word| theirs.contains(word)))
        };
        match present.iter().copied().find(is_meant) {
            Some(other) => Some(format!("is missing; did you mean `{other}`?")),
            None => (self.is_measured && watch.named_arguments.contains(value)).then(|| {
                "is missing from the arguments of a tool that the policy names".to_owned()
            }),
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
