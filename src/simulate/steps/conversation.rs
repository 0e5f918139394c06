//! The steps in which a user talks to the system, by a script or played by a model.

use anyhow::{Context, Result};
use serde_json::json;

use super::StepRunner;
use crate::analysis::{SIMULATOR, admits_trouble};
use crate::otlp::outgoing::{Place, Span};
use crate::simulate::model_user::{Role, Turn};
use crate::simulate::scenario::syntax::answer_pattern;
use crate::simulate::scenario::text::AnswerText;
use crate::simulate::{locked, template};
use crate::text::json::plain;
use crate::text::{Time, count};

const DEFAULT_TURNS: usize = 8;

/// Whether a reply waits for an answer. "Anything else?" does not.
fn asks_something(reply: &str) -> bool {
    let mut questions = reply.split_inclusive(['.', '!', '?', '\n']).filter(|it| it.ends_with('?'));
    questions.any(|question| !question.contains(" else"))
}

impl StepRunner<'_> {
    pub(super) fn converse(&mut self, place: Place) -> Result<()> {
        match &self.step.goal {
            Some(goal) => self.pursue(place, goal),
            None => self.follow_script(place),
        }
    }

    fn follow_script(&mut self, place: Place) -> Result<()> {
        let step = self.step;
        let mut unsaid = Vec::from_iter(&step.answers);
        let mut next = step.say.as_ref().map(|say| (say, None));
        while let Some((say, answer)) = next {
            let reply = self.say(place, &template::text(say, &self.variables)?, answer)?;
            let fitting = unsaid.iter().position(|answer| {
                answer_pattern(&answer.when).is_ok_and(|it| it.is_match(&reply))
            });
            next = fitting.map(|at| unsaid.remove(at)).map(|answer| (&answer.say, Some(answer)));
        }
        self.unsaid =
            unsaid.iter().find(|answer| !answer.optional).map(|answer| answer.when.as_str());
        Ok(())
    }

    /// Lets a model talk until it is done, or has had its turns.
    fn pursue(&mut self, place: Place, goal: &str) -> Result<()> {
        let (step, first) = (self.step, self.history.len());
        let user = self.environment.user.as_ref().context("there is no model to play the user")?;
        let fill = |text: &str| template::text(text, &self.variables);
        let role =
            Role { goal: fill(goal)?, persona: step.persona.as_deref().map(fill).transpose()? };
        let mut opening = step.say.as_deref().map(fill).transpose()?;
        let most = step.max_turns.unwrap_or(DEFAULT_TURNS);
        let mut is_asked = false;
        for sent in 0..=most {
            let turn = match opening.take() {
                message @ Some(_) => Ok(Turn { message, is_done: false }),
                None => user.take_turn(&role, &self.history, sent == 0),
            };
            self.has_lost_its_user = turn.is_err();
            let Turn { message, is_done } = turn?;
            let Some(message) = message.filter(|_| sent < most) else {
                if !is_done {
                    user.note_cut_short(&format!("was not done after {}", count(most, "turn")));
                } else if is_asked {
                    user.note_cut_short("left the system's last question unanswered");
                }
                break;
            };
            is_asked = asks_something(&self.say(place, &message, None)?);
            if is_done && !is_asked {
                break;
            }
        }
        user.compare(&role, &self.history[first..]);
        Ok(())
    }

    /// Sends one message, and gives the reply.
    fn say(&mut self, place: Place, message: &str, answer: Option<&AnswerText>) -> Result<String> {
        let (step, chat) = (self.step, &self.environment.scenario.system.text.chat);
        let user =
            step.user.as_ref().map(|user| template::text(user, &self.variables)).transpose()?;
        let headers = chat.headers.clone().into_iter().chain(step.headers.clone()).collect();
        self.history.push(json!({"role": "user", "content": message}));
        let mut turn = place.begin_turn("turn", message);
        if let Some(answer) = answer {
            self.announce(answer, &mut turn)?;
        }
        let own = self.variables.clone();
        let of_chat =
            [("message", json!(message)), ("user", json!(user)), ("history", json!(self.history))];
        self.variables.extend(of_chat.map(|(name, it)| (name.to_owned(), it)));
        let exchanged = self.exchange(turn.place, &chat.request, Some(&chat.body), &headers);
        // The context may have a `user` or a `message` of its own.
        self.variables.extend(
            own.into_iter()
                .filter(|(name, _)| ["message", "user", "history"].contains(&name.as_str())),
        );
        let reply = exchanged
            .and_then(|()| self.check_status())
            .and_then(|()| template::evaluate(&chat.reply, &self.variables));
        let reply =
            reply.map(|reply| plain(&reply).into_owned()).inspect(|reply| turn.replied(reply));
        self.environment.recorder.end(SIMULATOR, turn);
        let reply = reply?;
        self.history.push(json!({"role": "assistant", "content": reply}));
        if admits_trouble(&reply) {
            locked(&self.environment.shortfalls.admissions).push(reply.clone());
        }
        self.variables.insert("reply".to_owned(), reply.clone().into());
        Ok(reply)
    }

    /// Says in the run what the user's words mean, so that the findings need not read them.
    fn announce(&self, answer: &AnswerText, turn: &mut Span) -> Result<()> {
        if let Some(subject) = &answer.cancels {
            let subject = template::text(subject, &self.variables)?;
            turn.event("user.cancel", Time::now(), json!({"cancel.subject": subject}));
        }
        if let Some(subject) = &answer.denies {
            let subject = template::text(subject, &self.variables)?;
            turn.event("approval", Time::now(), json!({"approval.subject": subject, "approval.state": "denied", "approval.by": "the user"}));
        }
        Ok(())
    }
}
