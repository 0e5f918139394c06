//! Hides sensitive text everywhere in a run. Its findings stay those of the unmasked records.
//!
//! Each type is taken apart in full, so that a new member does not compile until it is considered.

use std::borrow::Cow;

use serde_json::{Map, Value};

use super::{
    Action, Approval, Effect, Erasure, Facets, Finding, Message, Net, Note, Part, PassedOver, Run,
    Stake, Step, StepEvent, StepId,
};
use crate::mask::{Clues, Masker, NUMBERED_PLACEHOLDER};
use crate::text::{lost_words, without};

pub const READS_MASKED: &str = "reads a masked value, which needs the role `audit`";

impl Run {
    /// Masks the run in place. Gives the mask that was applied, which also knows this run's
    /// sensitive values.
    pub fn mask(&mut self, masker: &Masker) -> Masker {
        let data = self.recorded();
        self.mask_knowing(masker.knowing(&data, None), &data)
    }

    /// All that senders recorded of it, for a mask to learn from.
    pub fn recorded(&self) -> Value {
        serde_json::to_value((&self.steps, &self.resources)).expect("a run is plain data")
    }

    /// What shows which of its values are its user's own.
    pub fn clues(&self) -> Clues<'_> {
        let steps = || self.steps.iter();
        let prompts = self.steps_of(super::StepKind::Prompt);
        Clues {
            attributes: steps().map(|step| &step.attributes).chain(&self.resources).collect(),
            said: prompts.filter_map(|step| step.text.as_deref()).collect(),
            results: steps().filter_map(|it| Some((&*it.name, it.response.as_ref()?))).collect(),
        }
    }

    /// The same with a mask that has learned from `data`, which has this run's steps among others.
    pub(super) fn mask_knowing(&mut self, knowing: Masker, data: &Value) -> Masker {
        // With the rest of the prompt in view, its hash would confirm a guess at what is hidden.
        let is_open = self
            .prompt
            .as_ref()
            .is_some_and(|prompt| knowing.placeholders_in(&knowing.text(prompt)).next().is_none());
        let hidden_hash = if is_open { None } else { self.prompt_hash.take() };
        let masker = match hidden_hash {
            Some(hash) => {
                knowing.knowing(data, hash.rsplit(':').next().filter(|hex| !hex.is_empty()))
            }
            None => knowing,
        };
        MaskingPass(&masker).run(self);
        masker
    }

    /// Takes out the names of those who reviewed or erased it, which no mask can tell from words.
    pub fn without_reviewers(&mut self) {
        let notes = self.notes.iter_mut();
        let names = notes.flat_map(|note| [&mut note.author].into_iter().chain(&mut note.assignee));
        let names =
            names.chain(&mut self.assignee).chain(self.erasure.iter_mut().map(|it| &mut it.by));
        names.for_each(|name| "[name]".clone_into(name));
    }

    /// The words of notes that also stand outside them: verdicts, and the assignee.
    pub fn labels(&mut self) -> impl Iterator<Item = &mut String> {
        let given = self.findings.iter_mut().filter_map(|it| Some(&mut it.verdict.as_mut()?.word));
        given.chain(&mut self.verdict).chain(&mut self.assignee)
    }

    /// Whether a server has hidden some of this part of the run.
    pub fn withholds(&self, part: &impl serde::Serialize) -> bool {
        self.came_masked
            && serde_json::to_string(part).is_ok_and(|it| NUMBERED_PLACEHOLDER.is_match(&it))
    }

    /// Fails if a server has hidden some of this part, since a result computed from it would be a
    /// guess.
    pub fn require_open(&self, part: &impl serde::Serialize) -> anyhow::Result<()> {
        anyhow::ensure!(!self.withholds(part), "it {READS_MASKED}");
        Ok(())
    }
}

/// One walk over a run that applies a mask to every text in it.
struct MaskingPass<'m>(&'m Masker);

impl MaskingPass<'_> {
    fn texts<'t>(&self, texts: impl IntoIterator<Item = &'t mut String>) {
        for text in texts {
            if let Cow::Owned(masked) = self.0.text(text) {
                *text = masked;
            }
        }
    }

    fn known<const N: usize>(&self, texts: [&mut Option<String>; N]) {
        self.texts(texts.into_iter().flatten());
    }

    fn step_ids<'t>(&self, ids: impl IntoIterator<Item = &'t mut StepId>) {
        self.texts(ids.into_iter().map(|id| &mut id.0));
    }

    fn object(&self, members: &mut Map<String, Value>) {
        let mut object = Value::Object(std::mem::take(members));
        self.0.json(&mut object);
        if let Value::Object(masked) = object {
            *members = masked;
        }
    }

    fn run(&self, run: &mut Run) {
        #[rustfmt::skip]
        let Run {
            correlation_id, problems, prompt, reply, llm_model, facets, actions, ledger, net, findings,
            approvals, passed_over, notes, erasure, steps, resources, verdict, assignee, open: _,
            status: _, sealed: _, verified: _, timestamps: _, prompt_hash: _, llm_calls: _,
            input_tokens: _, output_tokens: _, spans: _, logs: _, came_masked: _, chained: _,
        } = run;
        self.known([prompt, reply, llm_model, verdict, assignee]);
        self.texts(problems.iter_mut().chain([correlation_id]));
        let Facets { services, models, tools, users, sessions, subjects, traces: _ } = facets;
        self.texts([services, models, tools, users, sessions, subjects].into_iter().flatten());
        for Action {
            name,
            params,
            response,
            step,
            retry_of,
            basis,
            result: _,
            waits: _,
            confirmed: _,
        } in actions
        {
            self.texts([name, &mut step.0, basis]);
            self.known([response]);
            self.step_ids(retry_of);
            self.0.json(params);
        }
        ledger.iter_mut().for_each(|effect| self.effect(effect));
        for Net { subject, kind, currency, amount: _, entries: _ } in net {
            self.texts([kind]);
            self.known([subject, currency]);
        }
        for Approval { id, subject, tool, step, run, state: _, amount: _, time: _ } in approvals {
            self.known([id, subject, tool, run]);
            self.step_ids(step);
        }
        findings.iter_mut().for_each(|finding| self.finding(finding));
        for PassedOver { step, call, reason } in passed_over {
            self.texts([&mut step.0, call, reason]);
        }
        for Note { author, text, verdict, assignee, time: _ } in notes {
            self.texts([author, text]);
            self.known([verdict, assignee]);
        }
        if let Some(Erasure { by, reason, time: _ }) = erasure {
            self.texts([by, reason]);
        }
        steps.iter_mut().for_each(|step| self.step(step));
        resources.iter_mut().for_each(|resource| self.object(resource));
    }

    fn finding(&self, finding: &mut Finding) {
        #[rustfmt::skip]
        let Finding {
            summary, owner, steps, runs, cause, at_stake, verdict, rule: _, severity: _, doubt: _,
        } = finding;
        let whole = summary.clone();
        self.step_ids(steps);
        self.texts(runs.iter_mut().chain(owner).chain([&mut *summary]));
        self.texts(verdict.iter_mut().map(|verdict| &mut verdict.word));
        for Stake { kind, subject, entry, currency, step, amount: _ } in at_stake {
            self.texts([kind]);
            self.known([subject, entry, currency]);
            self.step_ids(step);
        }
        // The id is a hash of these words, and would confirm a guess at any that is hidden.
        if let Some(mut cause) = cause.take() {
            self.texts(cause.tool.iter_mut().chain([&mut cause.summary]));
            // A mask may not know a value that has lost its numbers, so the finding shows what to hide.
            let summary = without(&cause.summary, &lost_words(&whole, summary));
            finding.set_cause(cause.tool, summary);
        }
    }

    fn effect(&self, effect: &mut Effect) {
        #[rustfmt::skip]
        let Effect {
            id, kind, subject, currency, step, idempotency_key, service, repeated_in, history,
            basis, ledger, traits, amount: _, state: _, evidence: _, time: _, replayed: _, absent: _,
            handover: _,
        } = effect;
        self.known([id, subject, currency, idempotency_key, service, ledger]);
        self.texts(history.iter_mut().map(|change| &mut change.step.0).chain(repeated_in).chain([
            kind,
            &mut step.0,
            basis,
        ]));
        traits.particulars.clear();
    }

    fn step(&self, step: &mut Step) {
        #[rustfmt::skip]
        let Step {
            id, name, parent, service, error, summary, retry_of, peer, text, call, params, response,
            attributes, events, kind: _, start: _, end: _, result: _, guess: _, folded: _,
            trace_id: _, span_id: _, links: _, resource: _, record: _,
        } = step;
        self.texts([&mut id.0, name, summary]);
        self.step_ids(parent);
        self.known([service, error]);
        self.step_ids(retry_of);
        self.known([peer, text]);
        params.iter_mut().chain(response).for_each(|value| _ = self.0.json(value));
        self.object(attributes);
        for StepEvent { name, attributes, time: _ } in events {
            self.texts([name]);
            self.object(attributes);
        }
        if let Some(call) = call {
            self.known([&mut call.model]);
            call.input.iter_mut().chain(&mut call.output).for_each(|message| self.message(message));
        }
    }

    fn message(&self, Message { role, parts }: &mut Message) {
        self.texts([role]);
        for part in parts {
            match part {
                Part::Text { content }
                | Part::Reasoning { content }
                | Part::Other { kind: content } => self.texts([content]),
                Part::ToolCall { id, name, arguments } => {
                    self.texts(id.iter_mut().chain([name]));
                    self.0.json(arguments);
                }
                Part::ToolResult { id, name, response } => {
                    self.known([id, name]);
                    self.0.json(response);
                }
            }
        }
    }
}
