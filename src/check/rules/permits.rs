//! What may allow a later call, and how to find it among many.

use std::collections::HashMap;

use serde_json::Value;

use super::values::{equal, member, number};
use crate::analysis::Answer;
use crate::model::facts::Decision;
use crate::model::{Approval, Effect, Step, StepKind, differ};
use crate::text::{Time, are_of_one_series, json, singular, words};

/// Something that was answered, and so may allow a later action, or take that back.
pub struct Permit<'r> {
    pub time: Time,
    pub arguments: Value,
    pub result: Value,
    pub answer: Answer,
    /// The approval that it is, or that it asked for.
    pub approval: Option<&'r Approval>,
    /// It is that approval, and no call or event.
    pub is_grant: bool,
}

/// The permits of a run, oldest first, and by the values of their arguments.
pub struct Permits<'p, 'r> {
    all: Vec<&'p Permit<'r>>,
    refusals: Vec<&'p Permit<'r>>,
    by_value: HashMap<String, Vec<&'p Permit<'r>>>,
}

impl<'p, 'r> Permits<'p, 'r> {
    pub fn new(permits: &'p [Permit<'r>]) -> Self {
        let mut all = Vec::from_iter(permits);
        all.sort_by_key(|permit| permit.time);
        let mut by_value = HashMap::<_, Vec<_>>::new();
        for &permit in &all {
            values(&permit.arguments).for_each(|key| by_value.entry(key).or_default().push(permit));
        }
        let refusals = all.iter().copied().filter(|it| it.answer == Answer::No).collect();
        Self { all, refusals, by_value }
    }

    /// Every permit, some twice, with those first that are likeliest to be for a call: those that
    /// have the rarest of its arguments, and of each sort the last before it.
    pub fn likeliest_first(
        &self,
        arguments: &Value,
        start: Time,
    ) -> impl Iterator<Item = &'p Permit<'r>> {
        let alike = values(arguments).filter_map(|value| self.by_value.get(&value));
        let rarest = alike.min_by_key(|permits| permits.len());
        rarest.into_iter().chain([&self.all]).flat_map(move |permits| {
            let (before, after) = permits.split_at(permits.partition_point(|it| it.time <= start));
            // An approval inside the call's own span comes just after its start.
            let (next, later) = after.split_at(after.len().min(1));
            next.iter().chain(before.iter().rev()).chain(later).copied()
        })
    }

    /// The refusals after one time, and up to another.
    pub fn refusals_between(&self, after: Time, up_to: Time) -> &[&'p Permit<'r>] {
        let up_to = &self.refusals[..self.refusals.partition_point(|it| it.time <= up_to)];
        &up_to[up_to.partition_point(|it| it.time <= after)..]
    }
}

/// The texts and numbers among arguments, with each number in one form.
fn values(arguments: &Value) -> impl Iterator<Item = String> {
    let leaves = json::leaves(arguments).into_iter();
    leaves.filter_map(|(_, it)| number(it).map(|it| it.normal()).or_else(|| json::scalar(it)))
}

/// A call's arguments, with the ids in its path: `/orders/7` gives `order_id`.
pub fn asked(call: &Step) -> Value {
    let mut asked = call.params.clone().unwrap_or_default();
    let segments = Vec::from_iter(call.name.split('/').skip(1));
    for pair in segments.windows(2).filter(|pair| pair[1].contains(|c: char| c.is_ascii_digit())) {
        let name = format!("{}_id", singular(pair[0]));
        let is_version = pair[1].strip_prefix('v').is_some_and(|it| it.parse::<u8>().is_ok());
        if (asked.is_object() || asked.is_null()) && asked.get(&name).is_none() && !is_version {
            asked[name] = pair[1].into();
        }
    }
    asked
}

/// Whether two calls were given ids under one name, and none of those is the same in both.
fn differ_in_ids(one: &Value, other: &Value) -> bool {
    const OF_ONE_CALL: [&str; 5] = ["request", "call", "trace", "idempotency", "correlation"];
    let is_id = |path: &str| matches!(&words(path)[..], [.., of, id] if id == "id" && !OF_ONE_CALL.contains(&of.as_str()));
    let ids = json::leaves(one).into_iter().filter(|(path, _)| is_id(path));
    let alike = Vec::from_iter(ids.filter_map(|(path, id)| Some(equal(id, member(other, &path)?))));
    !alike.is_empty() && !alike.contains(&true)
}

impl Permit<'_> {
    /// Whether it came before a call, which began at `start`, and may be for that tool.
    pub fn precedes(&self, call: &Step, start: Time) -> bool {
        let grant = self.approval.filter(|_| self.is_grant);
        let Some((tool, grant)) = grant.and_then(|it| Some((it.tool.as_ref()?, it))) else {
            return self.time <= start;
        };
        // A framework records its approval inside the span of the call that it lets through.
        let is_inside = grant.step.as_ref().is_some_and(|step| step.starts_with(call.id.as_str()));
        (self.time <= start || is_inside) && (*tool == call.name || call.kind != StepKind::Action)
    }

    /// Whether it has the same argument as `other`. An approval has only a subject, which stands
    /// for any argument.
    pub fn shares(&self, path: &str, other: &Value) -> bool {
        let own = member(&self.arguments, path).or(self.arguments.get("approval.subject"));
        own.zip(member(other, path)).is_some_and(|(own, other)| equal(own, other))
    }

    /// Whether it allows as much as an effect moved, as far as it says.
    pub fn covers(&self, effect: &Effect) -> bool {
        let most = json::first(&self.result, &["approved_amount", "approvedAmount", "max_amount"]);
        let currency =
            self.arguments.get("currency").and_then(Value::as_str).map(str::to_uppercase);
        most.and_then(number).zip(effect.amount).is_none_or(|(most, moved)| moved.size() <= most)
            && !differ(&currency, &effect.currency)
    }

    /// Whether it is plainly about something else than a call, which changed `subject`.
    pub fn is_for_another(&self, subject: Option<&str>, arguments: &Value) -> bool {
        let values = |arguments: &Value| -> Vec<String> {
            json::leaves(arguments)
                .into_iter()
                .filter_map(|(_, value)| json::scalar(value))
                .collect()
        };
        let (own, theirs) = (values(&self.arguments), values(arguments));
        let subjects = match (subject, self.approval.and_then(|it| it.subject.as_ref())) {
            (_, Some(approved)) if theirs.contains(approved) => return false,
            (Some(subject), _) => vec![subject.to_owned()],
            (None, Some(_)) => theirs,
            (None, None) => return differ_in_ids(&self.arguments, arguments),
        };
        // Of bare numbers, only those under one name can be told to be of one series.
        let is_rival = |(path, value): (String, &Value)| {
            json::scalar(value).is_some_and(|value| {
                subjects.iter().any(|subject| {
                    let is_number = |text: &str| text.parse::<f64>().is_ok();
                    member(arguments, &path).and_then(json::scalar).as_ref() == Some(subject)
                        || (are_of_one_series(&value, subject)
                            && (!is_number(subject) || path == "approval.subject"))
                })
            })
        };
        !subjects.iter().any(|subject| own.contains(subject))
            && (json::leaves(&self.arguments).into_iter().any(is_rival)
                || differ_in_ids(&self.arguments, arguments))
    }

    /// Whether the last word on its approval, before a call at `start`, was yes. The approvals
    /// are in order of time.
    pub fn is_in_force(&self, start: Time, approvals: &[&Approval]) -> bool {
        let Some(own) = self.approval else { return true };
        let is_answer = |other: &&Approval| {
            let is_the_same = (own.id.is_some() && other.id == own.id)
                || (other.subject == own.subject
                    && (other.id.is_none() || own.id.is_none() || own.subject.is_some()));
            is_the_same && other.state != Decision::Requested
        };
        let before = &approvals[..approvals.partition_point(|it| it.time <= Some(start))];
        let last =
            before.iter().copied().rev().take_while(|it| it.time >= own.time).find(is_answer);
        last.unwrap_or(own).state == Decision::Granted
    }
}
