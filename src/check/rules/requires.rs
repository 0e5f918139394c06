//! The test that each call of an action came after something that allowed it.

use std::collections::{BTreeMap, HashSet};

use anyhow::{Context, Result, anyhow, bail};
use serde_json::{Map, Value};

use super::calls::{arguments, named};
use super::permits::{Permit, Permits, asked};
use super::text::RuleText;
use super::values::{equal, member};
use super::violations::{Nature, Test};
use crate::analysis::Answer;
use crate::check::Names;
use crate::check::outline::ByStep;
use crate::check::scope::CheckedRun;
use crate::model::facts::Decision;
use crate::model::{Approval, Effect, Outcome, Step, StepKind};
use crate::text::json;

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
        let waiting = run.actions.iter().filter(|action| action.waits);
        let waiting = HashSet::<_>::from_iter(waiting.map(|action| &action.step));
        let is_held_back =
            |call: &Step| call.result == Outcome::Unknown && waiting.contains(&call.id);
        let effects = ByStep::new(&run.ledger, |effect| Some(&effect.step));
        let mut approvals = Vec::from_iter(&run.approvals);
        approvals.sort_by_key(|approval| approval.time);
        let grounds = Grounds { permits: Permits::new(&permits), approvals };
        let mut outcome = Ok(());
        for call in named(run, &action).filter(|call| !is_held_back(call)) {
            let effect = effects.under(call, checked.outline()).first().copied();
            match demand.lack(call, effect, &grounds, outcome.is_err()) {
                Ok(None) => {}
                Ok(Some(lack)) => {
                    let summary = format!("{} {lack}.", call.name);
                    violations.add_as(Nature::Unprepared, summary, [&call.id]);
                }
                Err(doubt) => outcome = Err(doubt),
            }
            if violations.is_full() {
                break;
            }
        }
        outcome
    })
}

/// All in a run that may allow its calls, oldest first.
struct Grounds<'p, 'r> {
    permits: Permits<'p, 'r>,
    approvals: Vec<&'r Approval>,
}

/// Something that a permit must be, and what to say of a call if none is.
type Condition<'c> = (&'c dyn Fn(&Permit) -> bool, &'c dyn Fn() -> Result<String>);

impl Demand {
    /// What no permit of a call has, as the end of a sentence. Once the rule `is_in_doubt`, an
    /// unclear permit will do, since one more doubt would change nothing.
    fn lack(
        &self,
        call: &Step,
        effect: Option<&Effect>,
        Grounds { permits, approvals }: &Grounds,
        is_in_doubt: bool,
    ) -> Result<Option<String>> {
        let Self { required, same, returned } = self;
        let start = call.start.with_context(|| format!("{} has no time", call.name))?;
        let own = &asked(call);
        if let Some(path) = same.iter().find(|path| member(own, path).is_none()) {
            arguments(call)?;
            bail!("{} was given no {path}", call.name);
        }
        let subject = effect.and_then(|it| it.subject.as_deref());
        let came_before = |permit: &Permit| {
            permit.precedes(call, start) && (permit.answer != Answer::No || !returned.is_empty())
        };
        let is_alike = |permit: &Permit| same.iter().all(|path| permit.shares(path, own));
        let is_about_it = |permit: &Permit| {
            is_alike(permit) && (!same.is_empty() || !permit.is_for_another(subject, own))
        };
        let stands = |permit: &Permit| {
            !permits.refusals_between(permit.time, start).iter().any(|it| is_about_it(it))
                && permit.is_in_force(start, approvals)
        };
        let no = |how: &str| Ok(format!("followed no {required} {how}"));
        let conditions: [Condition; 7] = [
            (&came_before, &|| Ok(format!("began with no successful {required} before it"))),
            (&is_alike, &|| no(&format!("with the same {}", same.join(" and ")))),
            (&is_about_it, &|| no("for the same subject")),
            (&|permit| self.is_met_by(&permit.result), &|| {
                no(&format!("that returned {}", serde_json::to_string(returned)?))
            }),
            (&|permit| effect.is_none_or(|it| permit.covers(it)), &|| no("for that amount")),
            (&stands, &|| Ok(format!("began while no {required} stood granted"))),
            (&|permit| is_in_doubt || permit.answer != Answer::Unclear, &|| {
                Err(anyhow!(
                    "{required} is not seen to have said yes; `returned` can say which results count"
                ))
            }),
        ];
        // The permit that meets the most conditions says what was lacking.
        let mut most = 0;
        for permit in permits.likeliest_first(own, start) {
            let Some(met) = conditions.iter().position(|(holds, _)| !holds(permit)) else {
                return Ok(None);
            };
            most = most.max(met);
        }
        conditions[most].1().map(Some)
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
        let approvals = ByStep::new(&run.approvals, |approval| approval.step.as_ref());
        let of_call = |call: &Step| {
            let approval =
                approvals.under(call, outline).pop().filter(|_| self.returned.is_empty());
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
