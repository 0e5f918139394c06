//! What a policy reads, as far as its text shows. A name that no run has is then a mistake in the
//! file, and a value that one run lacks leaves that run undecided.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use anyhow::{Result, bail, ensure};
use regex::{Captures, Regex};
use serde_json::Value;

use super::worker::Policy;
use crate::check::rules::{calls, ledger};
use crate::model::{Run, StepKind};
use crate::text::{json, nearest};

/// The JSON Schema of a run, which says what members it and its lists have.
static RUN: LazyLock<Value> = LazyLock::new(|| schemars::schema_for!(Run).to_value());

/// The members of a run that are null where the agent's instrumentation does not record them.
const OPTIONAL: [&str; 5] = ["prompt", "reply", "llm_model", "input_tokens", "output_tokens"];

/// The heads of the rules that deny. One with a longer name must have a condition, since a
/// constant such as `deny_list` denies nothing.
const DENYING: &str = r"(?m)^\s*(?:default\s+)?(deny|violations?)\s*(?:contains\b|if\b|[\[{.]|:?=)";
const DENYING_IF: &str =
    r"(?m)^\s*((?:deny|violation)_\w+)\s*(?:contains\b.*\bif\b|if\b|[\[{]|:?=.*\bif\b)";
/// What other tools call the members of a run, which are found wherever the value came from.
const GUESSES: [(&str, &str); 6] = [
    ("arguments", "params"),
    ("args", "params"),
    ("parms", "params"),
    ("tool_calls", "actions"),
    ("tool_name", "type"),
    ("effects", "ledger"),
];

/// What the text of a policy says.
#[derive(Default)]
pub(super) struct Reading {
    /// The paths of the rules that deny.
    pub denying: Vec<String>,
    /// The texts that an action's `type` is compared with.
    pub tools: Vec<String>,
    /// It reads members of an action's `response`, which a run has as text.
    pub looks_into_results: bool,
    /// The members of the input that it reads.
    members: BTreeSet<String>,
    /// It also uses the input as a whole, and so may read any.
    reads_all: bool,
    /// Each name that follows a dot, and each text in quotes.
    fields: BTreeSet<String>,
    texts: BTreeSet<String>,
    mistakes: Vec<String>,
}

/// The same few patterns are used on every rule, so each is compiled once.
fn pattern(source: &'static str) -> Arc<Regex> {
    static COMPILED: Mutex<BTreeMap<&str, Arc<Regex>>> = Mutex::new(BTreeMap::new());
    let compile = || Arc::new(Regex::new(source).expect("it is a regular expression"));
    Arc::clone(
        COMPILED
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .entry(source)
            .or_insert_with(compile),
    )
}

fn found<'t>(source: &'static str, text: &'t str) -> Vec<Captures<'t>> {
    pattern(source).captures_iter(text).collect()
}

/// The first group of each match.
fn names(source: &'static str, text: &str) -> Vec<String> {
    found(source, text).iter().map(|groups| groups[1].to_owned()).collect()
}

fn members_of(schema: &Value) -> Vec<&str> {
    let members = schema["properties"].as_object().into_iter().flatten();
    members.map(|(name, _)| name.as_str()).collect()
}

/// The members of the items of one of a run's lists. Empty if they are not objects.
fn item_members(list: &str) -> Vec<&'static str> {
    let reference = RUN["properties"][list]["items"]["$ref"].as_str();
    reference.and_then(|it| RUN.pointer(&it[1..])).map(members_of).unwrap_or_default()
}

/// A module's code without its comments and its tests. Of the texts in quotes only those stay that
/// may be names, so that none is read as code.
fn code_of(source: &str) -> Vec<String> {
    let code = pattern(r#""(?:\\.|[^"\\\n])*"|`[^`]*`|#.*"#)
        .replace_all(source, |groups: &Captures| {
            let text = groups[0].trim_matches(['"', '`']);
            let is_name = !text.contains([' ', '\n', '\\', '"'])
                && !text.starts_with("input")
                && !text.starts_with("data");
            match groups[0].starts_with('#') {
                true => String::new(),
                false => format!("\"{}\"", if is_name { text } else { "" }),
            }
        })
        .into_owned();
    // Each rule begins at the margin.
    let mut starts = Vec::from_iter(pattern(r"(?m)^\w").find_iter(&code).map(|it| it.start()));
    starts.insert(0, 0);
    let ends = starts.iter().skip(1).copied().chain([code.len()]);
    let rules = starts.iter().zip(ends).map(|(&start, end)| &code[start..end]);
    rules.filter(|rule| !rule.starts_with("test_")).map(str::to_owned).collect()
}

impl Reading {
    pub fn of(policy: &Policy) -> Self {
        let mut reading = Self::default();
        // The paths under `data` of all rules, and what the policy reads there.
        let (mut defined, mut data_read) = (Vec::new(), Vec::new());
        let modules =
            Vec::from_iter(policy.modules.iter().map(|(file, source)| (file, code_of(source))));
        for (file, rules) in &modules {
            let code = rules.concat();
            let package = names(r"(?m)^\s*package\s+(\S+)", &code).concat();
            let denying = names(DENYING, &code).into_iter().chain(names(DENYING_IF, &code));
            reading.denying.extend(denying.map(|rule| format!("data.{package}.{rule}")));
            defined.extend(
                names(r"(?m)^\s*(?:default\s+)?(\w+)", &code)
                    .iter()
                    .map(|rule| format!("{package}.{rule}")),
            );
            data_read.extend(
                names(r"(?:^|[^.\w])data\.([\w.]*\w)", &code).into_iter().map(|path| (file, path)),
            );
            reading.fields.extend(names(r"\.(\w+)", &code));
            reading.texts.extend(names(r#""([^"]*)""#, &code));
            reading.looks_into_results |= pattern(r"\.response[.\[]").is_match(&code);
        }
        for (file, rules) in &modules {
            rules.iter().for_each(|rule| reading.read(file, rule));
        }
        for (file, path) in data_read {
            let is_within = |outer: &str, inner: &str| {
                inner.strip_prefix(outer).is_some_and(|it| it.is_empty() || it.starts_with('.'))
            };
            let is_there =
                defined.iter().any(|rule| is_within(rule, &path) || is_within(&path, rule))
                    || policy.data.iter().any(|data| json::at(data, path.split('.')).is_some());
            reading.mistakes.extend(
                (!is_there)
                    .then(|| format!("{file} reads `data.{path}`, which no file in `rego` has")),
            );
        }
        reading.denying.sort();
        reading.denying.dedup();
        reading
    }

    /// Reads one rule.
    fn read(&mut self, file: &str, rule: &str) {
        let uses = r#"(?:^|[^.\w])input\b(?:\.(\w+)(?:\.(\w+))?|\["(\w+)"\]|,\s*"(\w+)"\s*,)?"#;
        for groups in found(uses, rule) {
            let Some(member) =
                groups.get(1).or(groups.get(3)).or(groups.get(4)).map(|it| it.as_str())
            else {
                self.reads_all = true;
                continue;
            };
            self.require_known(file, "input", member, &members_of(&RUN));
            self.members.insert(member.to_owned());
            if let Some(inner) =
                groups.get(2).filter(|_| RUN["properties"][member]["type"] == "array")
            {
                let inner = inner.as_str();
                self.mistakes.push(format!("{file} reads `input.{member}.{inner}`, of a list; write `input.{member}[_].{inner}`"));
            }
        }
        for call in names(r"\b(http\.send|net\.lookup_ip_addr)\s*\(", rule) {
            self.mistakes.push(format!("{file} calls `{call}`, and a policy has no network"));
        }
        for groups in found(r"(?:^|[^.\w])(\w+)(?:\[\w+\])?\.(\w+)\b[^(]", rule) {
            // The policy may build objects of its own, with any members.
            let guess = GUESSES
                .iter()
                .find(|(guess, _)| *guess == &groups[2] && !self.texts.contains(*guess));
            if let Some((guess, meant)) = guess.filter(|_| !["data", "input"].contains(&&groups[1]))
            {
                self.mistakes.push(format!(
                    "{file} reads `{}.{guess}`, which no run has; did you mean `{meant}`?",
                    &groups[1]
                ));
            }
        }
        self.read_items(file, rule);
    }

    /// Reads the uses of the items of a run's lists, as in `some action in input.actions`.
    fn read_items(&mut self, file: &str, rule: &str) {
        let mut lists: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
        let bindings = [
            r"(?m)\b(\w+)\s+in\s+input\.(\w+)\s*(?:$|[;{}\]])",
            r"(?m)\b(\w+)\s*:?=\s*input\.(\w+)\[\w+\]\s*(?:$|[;}\]])",
        ];
        for groups in bindings.iter().flat_map(|pattern| found(pattern, rule)) {
            lists.entry(groups[1].to_owned()).or_default().insert(groups[2].to_owned());
        }
        for alias in names(r"(?m)\b(\w+)\s*:?=\s*input\s*(?:$|;)", rule) {
            let uses = found(r"(?:^|[^.\w])(\w+)\.(\w+)", rule);
            for groups in uses.iter().filter(|groups| groups[1] == alias) {
                self.require_known(file, &alias, &groups[2], &members_of(&RUN));
            }
        }
        let uses = r#"(?:^|[^.\w])(input\.(\w+)\[\w+\]|\w+)\.(\w+)(?:\s*==\s*"([^"]+)")?"#;
        for groups in found(uses, rule) {
            let direct = groups.get(2).map(|list| BTreeSet::from([list.as_str().to_owned()]));
            let Some(of) = direct.as_ref().or(lists.get(&groups[1])) else { continue };
            let known = Vec::from_iter(of.iter().flat_map(|list| item_members(list)));
            if !known.is_empty() {
                self.require_known(file, &groups[1], &groups[3], &known);
            }
            let tool = groups.get(4).filter(|_| of.contains("actions") && &groups[3] == "type");
            self.tools.extend(tool.map(|name| name.as_str().to_owned()));
        }
    }

    fn require_known(&mut self, file: &str, owner: &str, member: &str, known: &[&str]) {
        if !known.contains(&member) {
            let near = nearest(member, known.iter().copied()).unwrap_or_default();
            self.mistakes.push(format!(
                "{file} reads `{owner}.{member}`, which no run has; did you mean `{near}`? The input is what `show --json` prints"
            ));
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
        self.fields.contains(name) || self.texts.contains(name)
    }

    /// Fails if the run lacks something that the policy reads.
    pub fn require_recorded(&self, run: &Run) -> Result<()> {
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
        let is_meant = |name: &str| self.tools.is_empty() || self.texts.contains(name);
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
            ledger::require_all_known(run)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reading(rules: &str) -> Reading {
        let modules = vec![(
            "p.rego".to_owned(),
            format!("package shop\nmost := 1\n{rules}\ntest_it if deny with data.other as input.x"),
        )];
        Reading::of(&Policy {
            modules,
            data: vec![serde_json::json!({"limits": {}})],
            ..Policy::default()
        })
    }

    #[test]
    fn a_name_that_would_silence_a_rule_is_a_mistake() {
        for (body, mistake) in [
            ("input.action[_].type == \"x\"", Some("`input.action`")),
            ("input.actions[_].name == \"x\"", Some("`input.actions[_].name`")),
            ("some a in input.actions\n a.parms.amount > 1", Some("did you mean `params`")),
            ("e := input.ledger[_]; e.amuont > 1", Some("did you mean `amount`")),
            ("input.spans > data.limit.spans", Some("`data.limit.spans`")),
            ("http.send({\"url\": input.prompt})", Some("no network")),
            ("run := input\n run.action", Some("`run.action`")),
            ("input.actions.type == \"x\"", Some("of a list")),
            ("object.get(input, \"tool_calls\", [])", Some("`input.tool_calls`")),
            ("input.spans; some r in refunds; r.arguments.amount", Some("did you mean `params`")),
            ("input.spans > data.shop.least", Some("`data.shop.least`")),
            ("1 > 2", Some("never reads")),
            ("input.spans > data.limits # input.old", None),
            ("contains(input.reply, \"see input.json or data.csv\")", None),
            ("some a in input.actions\n some i in a.params.items\n i.input.anything", None),
            ("p := input.actions[_].params\n p.amount > data.shop.most", None),
        ] {
            let told = reading(&format!("deny contains \"no\" if {{\n {body}\n}}")).check();
            let told = told.err().map(|error| error.to_string());
            assert_eq!(told.is_some(), mistake.is_some(), "{body}: {told:?}");
            assert!(told.unwrap_or_default().contains(mistake.unwrap_or_default()), "{body}");
        }
    }

    #[test]
    fn the_rules_that_deny_and_the_tools_are_found() {
        let found = reading(
            "deny_big[m] { a := input.actions[_]; a.type == \"pay\"; m := 1 }\n\
             violation contains 1 if input.spans\ndeny_list := {1}\ndenying(x) := x\ndeny_if(x) := x",
        );
        assert_eq!(found.denying, ["data.shop.deny_big", "data.shop.violation"]);
        assert_eq!(found.tools, ["pay"]);
    }
}
