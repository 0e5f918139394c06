//! What a model, or several, said of a run when a rule asked.

use serde::{Deserialize, Serialize};

/// The answer to whether a run meets a rule about meaning.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Opinion {
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub rule: String,
    /// As the endpoint named it. For a vote, the judges' names.
    pub model: String,
    pub passed: bool,
    pub similarity: Option<f64>,
    pub reason: Option<String>,
    /// What each judge said, if there were several.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub votes: Vec<Vote>,
}

/// What one of several judges said.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Vote {
    pub judge: String,
    pub model: String,
    /// Null if it gave no verdict. `reason` then says why.
    pub passed: Option<bool>,
    pub reason: Option<String>,
}

const NO_REASON: &str = "it gave no reason";

impl Opinion {
    /// `similarity 0.912`, the judge's reason, or each vote.
    pub fn describe(&self) -> String {
        if !self.votes.is_empty() {
            return format!("by {}", Vote::describe_all(&self.votes));
        }
        let said =
            self.similarity.map(|cosine| format!("similarity {cosine:.3}")).or(self.reason.clone());
        format!("by {}: {}", self.model, said.as_deref().unwrap_or(NO_REASON))
    }

    /// The texts that may quote the run.
    pub fn reasons(&mut self) -> impl Iterator<Item = &mut String> {
        self.votes.iter_mut().filter_map(|vote| vote.reason.as_mut()).chain(&mut self.reason)
    }
}

impl Vote {
    pub(super) fn count(votes: &[Self], passed: bool) -> usize {
        votes.iter().filter(|vote| vote.passed == Some(passed)).count()
    }

    pub(super) fn describe_all(votes: &[Self]) -> String {
        let describe = |Self { judge, model, passed, reason }: &Self| {
            let who = if judge == model { judge.clone() } else { format!("{judge} ({model})") };
            let verdict =
                passed.map_or("no verdict", |passed| if passed { "pass" } else { "fail" });
            format!("{who}: {verdict}, {:?}", reason.as_deref().unwrap_or(NO_REASON))
        };
        let [passes, fails] = [true, false].map(|passed| Self::count(votes, passed));
        let each = Vec::from_iter(votes.iter().map(describe)).join("; ");
        format!("a vote of {passes} for and {fails} against: {each}")
    }
}
