//! The steps for what the user and the agent said.

use super::{Builder, Detail};
use crate::analysis::conversation::Utterance;
use crate::model::{Outcome, Step, StepId, StepKind};
use crate::text::{Time, brief};

impl Builder<'_, '_> {
    pub(super) fn conversation(&mut self) {
        let (tree, conversation) = (self.run.tree, self.run.conversation);
        for (number, said) in conversation.prompts.iter().enumerate() {
            self.utterance(conversation.prompt_step(tree, number), StepKind::Prompt, said);
        }
        for (number, said) in conversation.replies.iter().enumerate() {
            self.utterance(conversation.reply_step(tree, number), StepKind::Reply, said);
        }
    }

    fn utterance(&mut self, id: StepId, kind: StepKind, said: &Utterance) {
        let node = &self.run.tree.nodes[said.node];
        // The run's own prompt and reply frame it. The others stand among the steps of their turn.
        let frames_run = [Step::PROMPT, Step::REPLY].contains(&id.as_str());
        let parent = if frames_run { None } else { self.outside_call(said.node) };
        let text = (self.run.detail == Detail::Full).then(|| said.text.clone());
        let step = Step {
            id,
            kind,
            name: kind.name().to_owned(),
            service: node.origin.service.clone(),
            start: Time::known(said.time),
            end: Time::known(said.time),
            result: Outcome::Ok,
            summary: text.as_deref().map(brief).unwrap_or_default(),
            text,
            record: node.record,
            ..Step::default()
        };
        self.add(step, parent);
    }
}
