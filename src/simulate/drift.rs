//! How a trial differs from the recorded run that it replays.

use super::scenario::text::RecordedText;
use crate::model::{Effect, Run};

impl RecordedText {
    /// What some runs did, one after another. `run` is the one that is replayed.
    pub fn of(run: &str, runs: &[Run]) -> Self {
        let mut actions = Vec::from_iter(runs.iter().flat_map(|run| &run.actions));
        actions.retain(|action| !action.waits);
        let standing = runs.iter().flat_map(|run| &run.ledger).filter(|effect| effect.persists());
        let describe = |effect: &Effect| {
            Effect { subject: effect.given_subject().map(str::to_owned), ..effect.clone() }
                .describe()
        };
        Self {
            run: run.to_owned(),
            tools: actions.iter().map(|action| action.name.clone()).collect(),
            effects: standing.map(describe).collect(),
        }
    }

    /// A sentence for each difference. Tools are compared only if the system `is_traced`.
    pub fn drift(&self, runs: &[Run], is_traced: bool) -> Vec<String> {
        let now = Self::of("", runs);
        let mut drift = Vec::new();
        let shared =
            self.tools.iter().zip(&now.tools).take_while(|(then, now)| then == now).count();
        if is_traced && self.tools != now.tools {
            let [then, now] = [&self.tools, &now.tools]
                .map(|tools| tools.get(shared).map_or("nothing", String::as_str));
            drift.push(format!("call {} was {then}, and is now {now}", shared + 1));
        }
        let mut gone = self.effects.clone();
        for effect in now.effects {
            match gone.iter().position(|it| *it == effect) {
                Some(at) => _ = gone.remove(at),
                None => drift.push(format!("it makes one more {effect}")),
            }
        }
        drift.extend(gone.iter().map(|effect| format!("it makes one less {effect}")));
        drift
    }
}
