//! A scenario's table of cases, each of which is a scenario with other values.

use anyhow::{Result, ensure};

use super::{Case, Located, Scenario};
use crate::text::json::plain;
use crate::text::nearest;

/// The key that names a case.
pub(super) const LABEL: &str = "label";

/// Cases count from 1.
pub(super) fn label(case: &Case, number: usize) -> String {
    case.get(LABEL).map_or(format!("case {number}"), |label| plain(label).into_owned())
}

impl Scenario {
    fn labels(&self) -> Vec<String> {
        self.cases.iter().zip(1..).map(|(case, number)| label(&case.text, number)).collect()
    }

    /// Fails on a key that would change nothing, and on a label that is used twice or never given.
    pub(super) fn check_cases(&self) -> Result<()> {
        let labels = self.labels();
        for (at, Located { text: case, place, .. }) in self.cases.iter().enumerate() {
            ensure!(
                !labels[..at].contains(&labels[at]),
                "{place}: an earlier case is called `{}` too",
                labels[at]
            );
            for name in case.keys().filter(|name| *name != LABEL) {
                let near = nearest(name, self.context.keys().map(String::as_str));
                ensure!(
                    self.context.contains_key(name)
                        || self.cases.iter().all(|it| it.text.contains_key(name)),
                    "{place}: `{name}` is neither in [context] nor in every case{}",
                    near.map(|near| format!("; did you mean `{near}`?")).unwrap_or_default()
                );
            }
        }
        for Located { text: fault, place, .. } in &self.faults {
            let is_unknown =
                fault.case.as_ref().filter(|it| !labels.iter().any(|label| it.has(label)));
            ensure!(is_unknown.is_none(), "{place}: no [[case]] has that label");
        }
        Ok(())
    }

    /// Makes it the scenario of one of its cases.
    pub(super) fn choose_case(&mut self, at: usize) {
        let label = self.labels().remove(at);
        let Located { text: values, place, file } = self.cases[at].clone();
        for (name, text) in values.into_iter().filter(|(name, _)| name != LABEL) {
            self.context.insert(name, Located { text, place: place.clone(), file: file.clone() });
        }
        self.faults.retain(|fault| fault.text.case.as_ref().is_none_or(|it| it.has(&label)));
        self.name = format!("{}, {label}", self.name);
    }
}
