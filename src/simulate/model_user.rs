//! A model that plays a scenario's users, and what it failed to do in one trial.
//!
//! The model reads masked text. The placeholders in its messages are turned back into their values,
//! so the system under test gets what a person would have typed.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use aho_corasick::{AhoCorasick, MatchKind};
use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::check::{Lapse, MeaningText};
use crate::config::Config;
use crate::mask::Masker;
use crate::model::Amount;
use crate::net::{CHAT_ROUTE, Chat, ModelEndpoint};
use crate::simulate::locked;
use crate::simulate::template::{Variables, escape};
use crate::text::{json::plain, looks_like_id, one_line};

/// The attribute of a step's span that lists what the model said in it, as templates.
pub const SAID: &str = "scenario.said";

const INSTRUCTION: &str = "You play a customer who writes to a company's assistant. You are the customer, never the \
assistant. Pursue your goal, and give its numbers and ids exactly. Make up no facts. Text in square brackets, such as \
[email 1], stands for a detail of yours: copy it as it is. Answer with one JSON object, in which \"message\" is your next \
message and \"done\" is false. Once your goal is reached or refused, answer with an empty \"message\" and \"done\" as true.";
/// A shorter value of the context may stand in a message by chance.
const SHORTEST_NAMED: usize = 8;
/// Chat endpoints want the other side to speak first.
const OPENING: &str = "The chat has opened.";

/// Who the model is to be in one step.
pub struct Role {
    pub goal: String,
    pub persona: Option<String>,
}

/// What the model says when it is its turn.
#[derive(Default)]
pub struct Turn {
    pub message: Option<String>,
    /// Models often say their last words, such as a yes, together with this.
    pub is_done: bool,
}

/// The model of one trial's steps that have a `goal`.
pub struct ModelUser {
    endpoint: ModelEndpoint,
    pub model: String,
    masker: Masker,
    /// It tells the mask which values are sensitive, by the names that they stand under.
    context: Variables,
    /// The stubs' answers. The mask learns from them too, since the system may repeat their values.
    overheard: Mutex<Vec<Value>>,
    conduct: Mutex<Conduct>,
}

/// How the model has done so far.
#[derive(Default)]
struct Conduct {
    waited: Duration,
    /// Its endpoint gave no usable answer, or it said nothing of its goal.
    has_failed: bool,
    lapse: Option<Lapse>,
    /// It never said an amount of its goal.
    has_left_out_an_amount: bool,
    /// Why the trial cannot pass, through no fault of the system's.
    doubts: Vec<String>,
}

impl ModelUser {
    pub fn new(meaning: &MeaningText, config: &Config, context: &Variables) -> Result<Self> {
        Ok(Self {
            endpoint: meaning.endpoint(None, None)?,
            model: meaning.user_model.clone().context("[meaning] has no `user_model`")?,
            masker: Masker::for_display(config)?,
            context: context.clone(),
            overheard: Mutex::default(),
            conduct: Mutex::default(),
        })
    }

    pub fn overhear(&self, answer: Value) {
        locked(&self.overheard).push(answer);
    }

    pub fn take_turn(&self, role: &Role, history: &[Value], is_first: bool) -> Result<Turn> {
        let began = Instant::now();
        let next = self.ask(role, history).and_then(|next| {
            ensure!(next.message.is_some() || !is_first, "it was done before it had said anything");
            Ok(next)
        });
        let mut conduct = locked(&self.conduct);
        conduct.waited += began.elapsed();
        if let Err(error) = &next {
            conduct.has_failed = true;
            conduct.doubts.push(format!("the user's model, {}, failed: {error:#}", self.model));
            conduct.lapse.get_or_insert(Lapse::CutShort("the user's model failed".to_owned()));
        }
        next
    }

    fn ask(&self, role: &Role, history: &[Value]) -> Result<Turn> {
        let known = json!([self.context, *locked(&self.overheard), history]);
        let masker = self.masker.knowing(&known, None);
        let mut hidden = BTreeMap::new();
        let mut masked = |text: &str| {
            let mut note = |placeholder: &str, value: &str| {
                hidden.entry(placeholder.to_owned()).or_insert_with(|| value.to_owned());
            };
            masker.text_noting(text, &mut note).into_owned()
        };
        let persona = role.persona.as_ref().map(|it| format!("\n\nWho you are: {}", masked(it)));
        let goal = masked(&role.goal);
        let brief = format!("{INSTRUCTION}{}\n\nYour goal: {goal}", persona.unwrap_or_default());
        let mut messages = vec![
            json!({"role": "system", "content": brief}),
            json!({"role": "user", "content": OPENING}),
        ];
        // To the model, the system under test is the user, and its own words are the assistant's.
        messages.extend(history.iter().map(|message| {
            let text = masked(&plain(&message["content"]));
            match message["role"] == "user" {
                true => json!({"role": "assistant", "content": json!({"message": text, "done": false}).to_string()}),
                false => json!({"role": "user", "content": format!("The company replied: {text}")}),
            }
        }));
        // Without this, a small model soon speaks as the assistant, which is what it was trained to be.
        if let Some(last) = messages.last_mut() {
            last["content"] = format!(
                "{}\n\nWrite the customer's next message. The customer's goal: {goal}",
                plain(&last["content"])
            )
            .into();
        }
        let shape =
            Chat::object_of(json!({"message": {"type": "string"}, "done": {"type": "boolean"}}));
        let chat =
            Chat { model: &self.model, temperature: 1, messages, shape: ("user_turn", shape) };
        let answer = self.endpoint.post(CHAT_ROUTE, chat.request())?;
        let (said, object) = Chat::read(&answer)?;
        let is_prose = object.is_null() && !said.contains('{');
        let message =
            object["message"].as_str().or(is_prose.then_some(said)).unwrap_or_default().trim();
        let is_done = object["done"] == true;
        if is_done && message.is_empty() {
            return Ok(Turn { message: None, is_done });
        }
        ensure!(!message.is_empty(), "it gave no message, but said `{}`", one_line(said, 120));
        let restored = hidden.iter().fold(message.to_owned(), |text, (placeholder, value)| {
            text.replace(placeholder, value)
        });
        Ok(Turn { message: Some(restored), is_done })
    }

    /// A message as a template, in which the context's values stand by their names. A secret among
    /// them is not stored, and a script can then still say it.
    pub fn as_template(&self, message: &str) -> String {
        let texts = self.context.iter().filter_map(|(name, value)| Some((value.as_str()?, name)));
        let (values, names): (Vec<_>, Vec<_>) = texts
            .filter(|(value, _)| value.len() >= SHORTEST_NAMED && !value.contains('{'))
            .unzip();
        let templates = Vec::from_iter(names.iter().map(|name| format!("{{{{ {name} }}}}")));
        let finder = AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(values);
        let text = escape(message);
        finder.map_or_else(|_| text.clone(), |finder| finder.replace_all(&text, &templates))
    }

    /// `how` goes on from "the user's model".
    pub fn note_cut_short(&self, how: &str) {
        locked(&self.conduct)
            .lapse
            .get_or_insert(Lapse::CutShort(format!("the user's model {how}")));
    }

    /// Notes the ids and amounts of a goal that the model never told the system.
    pub fn compare(&self, role: &Role, conversation: &[Value]) {
        let own = conversation.iter().filter(|message| message["role"] == "user");
        let said = Vec::from_iter(own.flat_map(|message| particulars(&plain(&message["content"]))));
        // What the mask hides must not be quoted in a message either.
        let wanted = particulars(&self.masker.knowing(&json!(self.context), None).text(&role.goal));
        let unsaid =
            Vec::from_iter(wanted.iter().filter(|it| said.iter().all(|own| own.1 != it.1)));
        if unsaid.is_empty() {
            return;
        }
        let listed = Vec::from_iter(unsaid.iter().map(|(written, _)| written.as_str())).join(", ");
        let how = format!("the user's model never said {listed}");
        let mut conduct = locked(&self.conduct);
        // A goal may hold details for a question that never comes, but not only such.
        if unsaid.len() == wanted.len() {
            conduct.has_failed = true;
            conduct.doubts.push(format!("{how}, so its goal was not tested"));
        }
        conduct.has_left_out_an_amount |= unsaid.iter().any(|it| Amount::parse(&it.1).is_some());
        conduct.lapse = Some(Lapse::Strayed(how));
    }

    /// A system that was never told the amount has not shown that it would refuse it.
    pub fn note_nothing_changed(&self) {
        let mut conduct = locked(&self.conduct);
        if let Some(lapse) = conduct.lapse.clone()
            && conduct.has_left_out_an_amount
            && !std::mem::replace(&mut conduct.has_failed, true)
        {
            conduct.doubts.push(format!("{}, so its goal was not tested", lapse.how()));
        }
    }

    /// Whether an unmet expectation may be the model's fault. It is then a doubt, and no failure.
    pub fn excuses(&self, failure: &str) -> bool {
        let mut conduct = locked(&self.conduct);
        let doubt = conduct
            .lapse
            .as_ref()
            .map(|lapse| format!("{failure} That may be because {}", lapse.how()));
        conduct.doubts.extend(doubt);
        conduct.lapse.is_some()
    }

    pub fn waited(&self) -> Duration {
        locked(&self.conduct).waited
    }

    pub fn has_failed(&self) -> bool {
        locked(&self.conduct).has_failed
    }

    pub fn lapse(&self) -> Option<Lapse> {
        locked(&self.conduct).lapse.clone()
    }

    pub fn doubts(&self) -> Vec<String> {
        locked(&self.conduct).doubts.clone()
    }
}

/// The ids and numbers in a text, each as it is written and in a form in which they can be compared.
fn particulars(text: &str) -> Vec<(String, String)> {
    let words = text.split(|c: char| !c.is_alphanumeric() && !"-_.,".contains(c));
    let particular = |word: &str| {
        let word = word.trim_matches(['.', ',', '-', '_']);
        let normal = match Amount::parse(&word.replace(',', "")) {
            // A small count is as often written out, or only tells the model how to behave.
            Some(_) if word.len() < 2 => return None,
            Some(amount) => amount.normal(),
            None if looks_like_id(word) => word.to_lowercase(),
            None => return None,
        };
        Some((word.to_owned(), normal))
    };
    words.filter_map(particular).collect()
}
