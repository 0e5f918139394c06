//! The names that the checked runs have, by which a rule that is aimed at nothing is found out.

use std::collections::BTreeSet;

use super::{Rule, Rules};
use crate::analysis::{Lexicon, normal_kind};
use crate::check::Names;
use crate::model::{Run, StepKind};
use crate::text::words;

/// The names of one sort that are kept. Paths with ids in them could be without number.
const MOST_NAMES: usize = 10_000;
/// In a name this long, two letters may have slipped.
const LONG_NAME: usize = 12;

/// The tools, requests, kinds of effect and services of some runs.
#[derive(Default)]
pub struct Vocabulary {
    tools: BTreeSet<String>,
    requests: BTreeSet<String>,
    kinds: BTreeSet<String>,
    services: BTreeSet<String>,
    /// Some run has a model call or a tool.
    has_agent: bool,
    /// Some run has called a tool.
    has_actions: bool,
}

impl Vocabulary {
    pub fn add(&mut self, run: &Run) {
        let keep = |known: &mut BTreeSet<String>, names: &mut dyn Iterator<Item = String>| {
            known.extend(names.take(MOST_NAMES.saturating_sub(known.len())));
        };
        let names = |kind| run.steps_of(kind).map(|step| step.name.clone());
        keep(&mut self.tools, &mut names(StepKind::Action).chain(run.offered_tools()));
        keep(&mut self.requests, &mut names(StepKind::Downstream));
        keep(&mut self.kinds, &mut run.ledger.iter().map(|effect| effect.kind.clone()));
        keep(&mut self.services, &mut run.facets.services.iter().cloned());
        self.has_actions |= !run.actions.is_empty();
        self.has_agent |= !run.actions.is_empty() || run.steps_of(StepKind::Model).next().is_some();
    }

    /// The first name of a rule's that no run has, with the one that it nearly is.
    fn near_miss<'v>(&'v self, rule: &'v Rule) -> Option<(&'v str, &'v str)> {
        let calls = rule
            .sought
            .iter()
            .flat_map(Names::all)
            .map(|name| (name, [&self.tools, &self.requests]));
        let kinds = rule.kinds.iter().flat_map(Names::all).map(|name| (name, [&self.kinds; 2]));
        let scopes = rule.when_names.iter().map(|name| (name, [&self.tools, &self.services]));
        calls.chain(kinds).chain(scopes).find_map(|(name, known)| {
            let (sought, mut known) = (Names::One(name.clone()), known.into_iter().flatten());
            let is_it = |other: &String| {
                sought.has(other)
                    || other.splitn(2, ' ').any(|part| sought.has(part))
                    || normal_kind(name) == *other && rule.kinds.is_some()
            };
            let near =
                (!known.clone().any(is_it)).then(|| known.find(|other| is_near(name, other)));
            Some((name.as_str(), near??.as_str()))
        })
    }
}

impl Rules {
    /// A sentence for each rule, with its place, that seems to be aimed at a name and misses it.
    pub fn near_misses<'r>(
        &'r self,
        known: &'r Vocabulary,
    ) -> impl Iterator<Item = (String, &'r str)> {
        self.rules.iter().filter_map(|rule| {
            let (sought, near) = known.near_miss(rule)?;
            let sentence = format!(
                "the rule `{}` names `{sought}`, which no run has; did you mean `{near}`? ({})",
                rule.name, rule.place
            );
            Some((sentence, rule.place.as_str()))
        })
    }

    /// A sentence for each rule about a sort of call that no run has traced.
    pub fn blind_ones(&self, known: &Vocabulary) -> impl Iterator<Item = String> {
        self.rules.iter().filter_map(|Rule { name, place, needs_tools, needs_requests, .. }| {
            let lack = if *needs_tools && !known.has_agent {
                "tools, and no run has a tool or a model call"
            } else if *needs_requests && known.has_actions && known.requests.is_empty() {
                "requests or statements, and no run's tools have traced any"
            } else {
                return None;
            };
            Some(format!("the rule `{name}` is about {lack} ({place})"))
        })
    }
}

/// Whether a name seems to be meant for another: it is misspelt, is in another style, or lacks a prefix.
fn is_near(sought: &str, known: &str) -> bool {
    if let Some((method, path)) = sought.split_once('/') {
        if Names::One(format!(
            "{}*/{path}",
            if method.is_empty() { String::new() } else { format!("{method}/") }
        ))
        .has(known)
        {
            return true;
        }
    } else if known.contains('/') {
        return false;
    }
    if sought.contains('*') {
        let unprefixed = known.rsplit("__").next().and_then(|it| it.rsplit(['.', ':']).next());
        return Names::One(sought.to_owned()).has(&words(unprefixed.unwrap_or(known)).join("_"));
    }
    let (own, theirs) = (words(sought), words(known));
    let is_verb = |word: Option<&String>| {
        word.is_some_and(|it| Lexicon::default().name(it).intent().is_some())
    };
    // `set_order` is not `get_order` mistyped, nor `/orders/7` `/orders/8`.
    let has_other_verb =
        own.first() != theirs.first() && is_verb(own.first()) && is_verb(theirs.first());
    let letters = |words: &[String]| words.concat().replace(|c: char| c.is_ascii_digit(), "");
    let (a, b) = (own.concat(), theirs.concat());
    let slips = if a.len() >= LONG_NAME { 2 } else { 1 };
    let is_misspelt = a == b
        || (letters(&own) != letters(&theirs)
            && a.len() > 3
            && strsim::osa_distance(&a, &b) <= slips);
    let prefix = known.to_lowercase().strip_suffix(&sought.to_lowercase()).map(str::to_owned);
    let lacks_prefix = prefix.is_some_and(|it| it.ends_with(['.', ':', '-']) || it.ends_with("__"));
    lacks_prefix || (is_misspelt && !has_other_verb)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slip_is_told_from_another_name() {
        for (sought, known, expected) in [
            ("issue_refnd", "issue_refund", true),
            ("issueRefund", "issue_refund", true),
            ("issue_refund", "mcp__shop__issue_refund", true),
            ("POST /refund", "POST /refunds", true),
            ("DELETE /users/{id}", "DELETE /v1/users/7", true),
            ("set_order", "get_order", false),
            ("refund", "preview_refund", false),
            ("GET /orders/7", "GET /orders/8", false),
            ("PUT /refunds", "POST /refunds", false),
            ("delete_*", "get_order", false),
            ("delete_*", "list_deleted", false),
            ("delete_*", "mcp__shop__deleteUser", true),
        ] {
            assert_eq!(is_near(sought, known), expected, "{sought} {known}");
        }
    }
}
