//! What a policy reads, as far as its syntax shows. A name that no run has is then a mistake in the
//! file, and a value that one run lacks leaves that run undecided.

use std::collections::BTreeSet;

use anyhow::{Result, bail, ensure};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::shapes;
use super::syntax::{Module, Node, Rule};
use crate::check::rules::{calls, ledger, usage};
use crate::check::scope::CheckedRun;
use crate::model::StepKind;
use crate::text::{json, nearest};

/// The members of a run that are null where the agent's instrumentation does not record them.
const OPTIONAL: [&str; 5] = ["prompt", "reply", "llm_model", "input_tokens", "output_tokens"];

/// The members of an action under which the agent's own names stand.
pub(super) const RECORDED: [&str; 2] = ["params", "response"];
/// The functions that take an action's `response` as a text.
const OF_TEXT: [&str; 12] = [
    "is_string",
    "contains",
    "startswith",
    "endswith",
    "indexof",
    "lower",
    "upper",
    "split",
    "replace",
    "trim_space",
    "regex",
    "unmarshal",
];

/// What the syntax of a policy says.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Reading {
    /// The paths of the rules that deny.
    pub denying: BTreeSet<String>,
    /// The texts that an action's `type` is compared with.
    pub tools: BTreeSet<String>,
    /// It searches or parses an action's `response` itself, and so wants that as it was recorded.
    pub takes_results_as_text: bool,
    /// It goes through values of any shape, and so expects members to be missing.
    pub walks: bool,
    /// The members of the input that it reads.
    members: BTreeSet<String>,
    /// It also uses the input as a whole, and so may read any.
    reads_all: bool,
    /// It evaluates a rule `with input as` something else, which has other members.
    replaces_input: bool,
    /// Each name that follows a dot, and each text in quotes.
    pub mentioned: BTreeSet<String>,
    /// The paths under `data` that it reads, each after its file.
    data: BTreeSet<(String, String)>,
    /// Its functions that take a parameter as a text, and those that are given a `response`.
    taking_text: BTreeSet<String>,
    given_results: BTreeSet<String>,
    mistakes: Vec<String>,
}

/// One with a longer name must have a condition, since a constant such as `deny_list` denies nothing.
fn is_named_to_deny(rule: &Rule) -> bool {
    let has_prefix = ["deny_", "violation_"].iter().any(|start| rule.name().starts_with(start));
    rule.parameters().next().is_none()
        && (["deny", "violation", "violations"].contains(&rule.name())
            || (has_prefix && rule.has_a_condition()))
}

/// The names of a module's rules that deny. A list in which they look something up, such as
/// `deny_tools`, only helps them, and so do `violations` that they use.
fn denying_in(module: &Module) -> BTreeSet<&str> {
    let rules = Vec::from_iter(module.rules().into_iter().filter(is_named_to_deny));
    let mut names = BTreeSet::from_iter(rules.iter().map(|rule| rule.name()));
    for rule in rules {
        rule.walk(&mut |node, above| {
            let is_looked_in = above.is("Membership") && above.get("collection").is_same(node);
            let helps = |name: &&str| *name == "violations" || (is_looked_in && name.contains('_'));
            if let Some(name) = node.variable().filter(helps).filter(|name| *name != rule.name()) {
                names.remove(name);
            }
        });
    }
    names
}

/// The texts that a rule compares an action's `type` with.
pub(super) fn tools_in(rule: Rule) -> BTreeSet<String> {
    // The variables that hold arguments or results, whose `type` is no tool's name.
    let (mut holding_recorded, mut tools) = (BTreeSet::new(), BTreeSet::new());
    rule.walk(&mut |node, _| {
        for (variable, value) in [("lhs", "rhs"), ("value", "collection")] {
            let is_recorded = node.get(value).path().iter().any(|it| RECORDED.contains(it));
            holding_recorded.extend(node.get(variable).variable().filter(|_| is_recorded));
        }
        let is_a_tools_name = |operand: Node| {
            let path = operand.path();
            let is_recorded = |name| RECORDED.contains(name) || holding_recorded.contains(name);
            path.len() > 1 && path.ends_with(&["type"]) && !path.iter().any(is_recorded)
        };
        for (own, other) in [("lhs", "rhs"), ("rhs", "lhs"), ("value", "collection")] {
            let is_equality = node.operator() == "Eq" || node.is("Membership");
            if is_equality && is_a_tools_name(node.get(own)) {
                let listed = node.get(other).get("items").items().chain([node.get(other)]);
                tools.extend(listed.filter_map(Node::text).map(str::to_owned));
            }
        }
    });
    tools
}

impl Reading {
    pub fn of(modules: &[Module], data: &[Value]) -> Self {
        let mut rules = modules.iter().flat_map(Module::rules);
        let replaces_input = rules.any(Rule::replaces_input);
        let (mut reading, mut defined) = (Self { replaces_input, ..Self::default() }, Vec::new());
        for module in modules {
            let (file, package) = (&module.file, module.package());
            let denying = denying_in(module).into_iter();
            reading.denying.extend(denying.map(|rule| format!("data.{package}.{rule}")));
            defined.extend(module.rules().iter().map(|rule| format!("{package}.{}", rule.name())));
            module.imports().for_each(|(_, path)| reading.read_path(file, &path));
            module.rules().into_iter().for_each(|rule| reading.read_rule(module, rule));
        }
        for (file, path) in std::mem::take(&mut reading.data) {
            let is_within = |outer: &str, inner: &str| {
                inner.strip_prefix(outer).is_some_and(|it| it.is_empty() || it.starts_with('.'))
            };
            let is_there =
                defined.iter().any(|rule| is_within(rule, &path) || is_within(&path, rule))
                    || data.iter().any(|data| json::at(data, path.split('.')).is_some());
            reading.mistakes.extend(
                (!is_there)
                    .then(|| format!("{file} reads `data.{path}`, which no file in `rego` has")),
            );
        }
        reading
    }

    fn read_rule(&mut self, module: &Module, rule: Rule) {
        self.tools.extend(tools_in(rule));
        let parameters = BTreeSet::from_iter(rule.parameters().filter_map(Node::variable));
        let mut results = BTreeSet::new();
        rule.walk(&mut |node, above| {
            self.mentioned.extend(node.member().or(node.text()).map(str::to_owned));
            let is_whole = !(above.is_a_reference() && above.get("refr").is_same(node));
            if is_whole && (node.is_a_reference() || node.variable().is_some()) {
                let mut path = whole_path(node, above);
                if let Some((_, imported)) = module.imports().find(|(name, _)| *name == path[0]) {
                    path.splice(..1, imported);
                }
                self.read_path(&module.file, &path);
            }
            let is_a_result = |it: Node| it.member() == Some("response");
            results.extend(node.get("lhs").variable().filter(|_| is_a_result(node.get("rhs"))));
            let name = node.get("fcn").path();
            if let ["http", "send"] | ["net", "lookup_ip_addr"] = name[..] {
                let (file, name) = (&module.file, name.join("."));
                self.mistakes.push(format!("{file} calls `{name}`, and a policy has no network"));
            }
            self.walks |= name == ["walk"];
            for argument in node.get("params").items() {
                let is_among =
                    |names: &BTreeSet<_>| argument.variable().is_some_and(|it| names.contains(it));
                let takes_text = name.iter().any(|part| OF_TEXT.contains(part));
                self.takes_results_as_text |=
                    takes_text && (is_a_result(argument) || is_among(&results));
                self.taking_text
                    .extend((takes_text && is_among(&parameters)).then(|| rule.name().to_owned()));
                self.given_results.extend(
                    name.last().filter(|_| is_a_result(argument)).map(|it| (*it).to_owned()),
                );
            }
        });
        self.takes_results_as_text |= !self.taking_text.is_disjoint(&self.given_results);
    }

    fn read_path(&mut self, file: &str, path: &[&str]) {
        match path {
            ["input"] | ["input", "_", ..] => self.reads_all = true,
            ["input", member, ..] => {
                self.members.insert((*member).to_owned());
                self.mentioned.insert((*member).to_owned());
                let known = shapes::members_of_a_run();
                if !known.contains(member) && !self.replaces_input {
                    let near = nearest(member, known).unwrap_or_default();
                    self.mistakes.push(format!(
                        "{file} reads `input.{member}`, which no run has; did you mean `{near}`? The input is what `show --json` prints"
                    ));
                }
            }
            ["data", rest @ ..] => {
                let fixed = Vec::from_iter(rest.iter().copied().take_while(|name| *name != "_"));
                self.data.extend((!fixed.is_empty()).then(|| (file.to_owned(), fixed.join("."))));
            }
            _ => {}
        }
    }

    /// Fails if the policy could not deny what it is meant to.
    pub fn check(&self) -> Result<()> {
        ensure!(!self.denying.is_empty(), "the policy has no rule called `deny` or `violation`");
        if let Some(mistake) = self.mistakes.first() {
            bail!("{mistake}");
        }
        ensure!(self.reads_all || !self.members.is_empty(), "the policy never reads `input`");
        Ok(())
    }

    pub fn reads(&self, member: &str) -> bool {
        self.reads_all || self.members.contains(member)
    }

    fn mentions(&self, name: &str) -> bool {
        self.mentioned.contains(name)
    }

    /// Whether it is about tools, which show only in the agent's own spans.
    pub fn reads_tools(&self) -> bool {
        self.reads("actions")
            || (self.reads("facets") && self.mentions("tools"))
            || (self.reads("steps") && self.mentions(StepKind::Action.name()))
    }

    /// The same for calls of a model.
    pub fn reads_model_calls(&self) -> bool {
        (self.reads("llm_calls") && self.mentions("llm_calls"))
            || (self.reads("facets") && self.mentions("models"))
            || (self.reads("steps") && self.mentions(StepKind::Model.name()))
    }

    /// Fails if the run lacks something that the policy reads.
    pub fn require_recorded(&self, checked: &CheckedRun) -> Result<()> {
        let run = checked.run;
        let reads = |member| self.reads(member) && self.mentions(member);
        let recorded = [
            run.prompt.is_some(),
            run.reply.is_some(),
            run.llm_model.is_some(),
            run.input_tokens.is_some(),
            run.output_tokens.is_some(),
        ];
        for (member, is_recorded) in OPTIONAL.into_iter().zip(recorded) {
            ensure!(is_recorded || !reads(member), "the run's `{member}` was not recorded");
        }
        if self.reads_model_calls() {
            usage::require_model_calls(run)?;
        }
        let is_meant = |name: &str| self.tools.is_empty() || self.mentions(name);
        for step in
            run.steps_of(StepKind::Action).filter(|step| reads("actions") && is_meant(&step.name))
        {
            if self.mentions("params") {
                calls::arguments(step)?;
            }
            if self.mentions("response") && step.result == crate::model::Outcome::Ok {
                calls::result(step)?;
            }
        }
        if reads("ledger") || reads("net") {
            for effect in
                run.ledger.iter().filter(|effect| effect.persists() && self.mentions("amount"))
            {
                ledger::require_amount(effect)?;
            }
            ledger::require_all_known(checked, None)?;
        }
        Ok(())
    }
}

/// The path that a reference reads, with the name that `object.get` is to take from it. That has a
/// default, so `data` need not have the name.
fn whole_path<'t>(node: Node<'t>, above: Node<'t>) -> Vec<&'t str> {
    let mut path = node.path();
    let mut arguments = above.get("params").items();
    if path == ["input"]
        && above.get("fcn").path() == ["object", "get"]
        && arguments.next().is_some_and(|first| first.is_same(node))
    {
        let key = arguments.next().map(|key| key.get("items").items().next().unwrap_or(key));
        path.extend(key.and_then(Node::text));
    }
    path
}
