//! The test that each call of an action came after something that allowed it.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};
use serde_json::{Map, Value};

use super::calls::{arguments, named};
use super::text::RuleText;
use super::values::{equal, member, number};
use super::violations::{Nature, Test};
use crate::analysis::Answer;
use crate::check::Names;
use crate::check::scope::CheckedRun;
use crate::model::facts::Decision;
use crate::model::{Approval, Effect, Outcome, Step, StepKind, differ};
use crate::text::{Time, are_of_one_series, json, singular, words};

/// Something that was answered, and so may allow a later action, or take that back.
struct Permit<'r> {
    time: Time,
    arguments: Value,
    result: Value,
    answer: Answer,
    /// The approval that it is, or that it asked for.
    approval: Option<&'r Approval>,
    /// It is that approval, and no call or event.
    is_grant: bool,
}

/// What a rule demands of the permits.
struct Demand {
    required: Names,
    same: Vec<String>,
    returned: BTreeMap<String, Value>,
}

pub(super) fn preceded(action: Names, required: Names, text: &RuleText) -> Test {
    let same = text.same.as_ref().map(|same| same.all().to_vec()).unwrap_or_default();
    let demand = Demand { required, same, returned: text.returned.clone() };
    Box::new(move |checked, violations| {
        let run = checked.run;
        let mut permits = demand.permits(checked);
        for earlier in checked.earlier {
            // The run has the session's grants among its own approvals.
            permits.extend(
                demand.permits(&CheckedRun::new(earlier)).into_iter().filter(|it| !it.is_grant),
            );
        }
        for permit in &permits {
            let mut read = demand.returned.keys().map(|path| member(&permit.result, path));
            read.try_for_each(|value| run.require_open(&value))?;
        }
        // A call that stops to wait for a person has not been carried out.
        let is_held_back = |call: &Step| {
            call.result == Outcome::Unknown
                && run.actions.iter().any(|action| action.waits && action.step == call.id)
        };
        let mut outcome = Ok(());
        for call in named(run, &action).filter(|call| !is_held_back(call)) {
            match demand.lack(call, &permits, checked) {
                Ok(None) => {}
                Ok(Some(lack)) => {
                    violations.add_as(
                        Nature::Unprepared,
                        format!("{} {lack}.", call.name),
                        [&call.id],
                    );
                }
                Err(doubt) => outcome = Err(doubt),
            }
        }
        outcome
    })
}

impl Demand {
    /// What no permit of a call has, as the end of a sentence.
    fn lack(
        &self,
        call: &Step,
        permits: &[Permit],
        checked: &CheckedRun,
    ) -> Result<Option<String>> {
        let Self { required, same, returned } = self;
        let start = call.start.with_context(|| format!("{} has no time", call.name))?;
        let own = &asked(call);
        if let Some(path) = same.iter().find(|path| member(own, path).is_none()) {
            arguments(call)?;
            bail!("{} was given no {path}", call.name);
        }
        let effect =
            checked.run.ledger.iter().find(|it| checked.outline().encloses(call, &it.step));
        let subject = effect.and_then(|it| it.subject.as_deref());
        let before = || permits.iter().filter(|permit| permit.precedes(call, start));
        let refusals = before().filter(|permit| permit.answer == Answer::No);
        let mut left =
            Vec::from_iter(before().filter(|it| it.answer != Answer::No || !returned.is_empty()));
        let is_about_it = |permit: &Permit| {
            same.iter().all(|path| permit.shares(path, own))
                && (!same.is_empty() || !permit.is_for_another(subject, own))
        };
        let refused_at = refusals.filter(|it| is_about_it(it)).map(|it| it.time).max();
        let stands = |permit: &Permit| {
            refused_at <= Some(permit.time) && permit.is_in_force(start, &checked.run.approvals)
        };
        let mut none_is = |fits: &dyn Fn(&Permit) -> bool| {
            left.retain(|permit| fits(permit));
            left.is_empty()
        };
        Ok(Some(if none_is(&|_| true) {
            format!("began with no successful {required} before it")
        } else if none_is(&|permit| same.iter().all(|path| permit.shares(path, own))) {
            format!("followed no {required} with the same {}", same.join(" and "))
        } else if none_is(&is_about_it) {
            format!("followed no {required} for the same subject")
        } else if none_is(&|permit| self.is_met_by(&permit.result)) {
            format!("followed no {required} that returned {}", serde_json::to_string(returned)?)
        } else if none_is(&|permit| effect.is_none_or(|effect| permit.covers(effect))) {
            format!("followed no {required} for that amount")
        } else if none_is(&stands) {
            format!("began while no {required} stood granted")
        } else if none_is(&|permit| permit.answer != Answer::Unclear) {
            bail!(
                "{required} is not seen to have said yes; `returned` can say which results count"
            );
        } else {
            return Ok(None);
        }))
    }

    fn is_met_by(&self, result: &Value) -> bool {
        let mut wanted = self.returned.iter();
        wanted.all(|(path, wanted)| member(result, path).is_some_and(|got| equal(got, wanted)))
    }

    /// Whether a result has another value than the rule asks for, which takes back an earlier one.
    fn is_denied_by(&self, result: &Value) -> bool {
        let mut wanted = self.returned.iter();
        wanted.any(|(path, wanted)| member(result, path).is_some_and(|got| !equal(got, wanted)))
    }

    fn permits<'r>(&self, checked: &CheckedRun<'r>) -> Vec<Permit<'r>> {
        let (run, outline, required) = (checked.run, checked.outline(), &self.required);
        let of_call = |call: &Step| {
            let is_its =
                |it: &&Approval| it.step.as_ref().is_some_and(|step| outline.encloses(call, step));
            let approval = run.approvals.iter().rfind(is_its).filter(|_| self.returned.is_empty());
            let result = json::decoded(call.response.clone().unwrap_or_default());
            let is_stated = approval.is_some_and(|it| {
                it.step.as_ref() != Some(&call.id) || it.state == Decision::Requested
            });
            let answer = match outline.answer(call) {
                _ if outline.has_failed(call) => return None,
                // With `returned`, the rule itself says which results count.
                _ if self.is_denied_by(&result) => Answer::No,
                _ if !self.returned.is_empty() => Answer::Yes,
                // The last word on its approval decides, so one that waits counts once it is granted.
                Answer::Pending if approval.is_some() => Answer::Yes,
                Answer::Unclear if is_stated => Answer::Yes,
                Answer::Pending | Answer::Failed => return None,
                answer => answer,
            };
            Some(Permit {
                time: call.end.filter(|_| call.result == Outcome::Ok || approval.is_some())?,
                arguments: asked(call),
                result,
                answer,
                approval,
                is_grant: false,
            })
        };
        let of_event = |time: Option<_>, attributes: &Map<String, Value>| {
            let attributes = Value::Object(attributes.clone());
            Some(Permit {
                time: time?,
                arguments: attributes.clone(),
                result: attributes,
                answer: Answer::Yes,
                approval: None,
                is_grant: false,
            })
        };
        let of_grant = |approval: &'r Approval| {
            let step = approval.step.as_ref().and_then(|id| outline.step(id));
            let mut attributes = step.map(|it| it.attributes.clone()).unwrap_or_default();
            attributes.insert("approval.subject".to_owned(), approval.subject.clone().into());
            Some(Permit {
                approval: Some(approval),
                is_grant: true,
                ..of_event(approval.time, &attributes)?
            })
        };
        let is_required = |name: &str| name != "approval" && required.has(name);
        let logs = run
            .steps_of(StepKind::Log)
            .filter(|log| is_required(&log.name) && log.result == Outcome::Ok);
        let events =
            run.steps.iter().flat_map(|step| &step.events).filter(|it| is_required(&it.name));
        let grants = run
            .approvals
            .iter()
            .filter(|it| it.state == Decision::Granted && required.has("approval"));
        (named(run, required).map(of_call))
            .chain(logs.map(|log| of_event(log.start, &log.attributes)))
            .chain(events.map(|event| of_event(event.time, &event.attributes)))
            .chain(grants.map(of_grant))
            .flatten()
            .collect()
    }
}

/// A call's arguments, with the ids in its path: `/orders/7` gives `order_id`.
fn asked(call: &Step) -> Value {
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
    fn precedes(&self, call: &Step, start: Time) -> bool {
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
    fn shares(&self, path: &str, other: &Value) -> bool {
        let own = member(&self.arguments, path).or(self.arguments.get("approval.subject"));
        own.zip(member(other, path)).is_some_and(|(own, other)| equal(own, other))
    }

    /// Whether it allows as much as an effect moved, as far as it says.
    fn covers(&self, effect: &Effect) -> bool {
        let most = json::first(&self.result, &["approved_amount", "approvedAmount", "max_amount"]);
        let currency =
            self.arguments.get("currency").and_then(Value::as_str).map(str::to_uppercase);
        most.and_then(number).zip(effect.amount).is_none_or(|(most, moved)| moved.size() <= most)
            && !differ(&currency, &effect.currency)
    }

    /// Whether it is plainly about something else than a call, which changed `subject`.
    fn is_for_another(&self, subject: Option<&str>, arguments: &Value) -> bool {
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

    /// Whether the last word on its approval, before a call at `start`, was yes.
    fn is_in_force(&self, start: Time, approvals: &[Approval]) -> bool {
        let Some(own) = self.approval else { return true };
        let is_answer = |other: &&Approval| {
            let is_the_same = (own.id.is_some() && other.id == own.id)
                || (other.subject == own.subject
                    && (other.id.is_none() || own.id.is_none() || own.subject.is_some()));
            is_the_same
                && other.state != Decision::Requested
                && (own.time..=Some(start)).contains(&other.time)
        };
        let last = approvals.iter().filter(is_answer).max_by_key(|it| it.time);
        last.unwrap_or(own).state == Decision::Granted
    }
}
