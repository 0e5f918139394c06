//! A comparison as two columns of text, which the command and the UI both show.

use super::{CallPair, Comparison};
use crate::model::Outcome;
use crate::text::{json, padded, visible_lines, wrap};

/// A longer value is cut; the JSON has it whole.
const MOST_LINES: usize = 12;

/// The kind of a line in the two columns, which decides its colour.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mark {
    Heading,
    Same,
    /// Shown, and not counted.
    Aside,
    Different,
}

/// A comparison laid out as lines of two columns.
pub struct SideBySide {
    pub lines: Vec<(Mark, String)>,
    column: usize,
}

impl SideBySide {
    fn heading(&mut self, text: &str) {
        self.lines.extend([(Mark::Same, String::new()), (Mark::Heading, text.to_owned())]);
    }

    /// Adds a row, with the sign that `sdiff` would put between its columns.
    fn row(&mut self, mark: Mark, sides: [Option<String>; 2]) {
        let sign = match (mark, &sides) {
            (Mark::Different, [_, None]) => '<',
            (Mark::Different, [None, _]) => '>',
            (Mark::Different, _) => '|',
            _ => ' ',
        };
        let [left, right] = sides.map(|side| {
            let lines = visible_lines(&side.unwrap_or_default());
            let mut parts: Vec<String> = lines
                .iter()
                .flat_map(|line| wrap(line, self.column))
                .take(MOST_LINES + 1)
                .map(str::to_owned)
                .collect();
            parts.iter_mut().skip(MOST_LINES).for_each(|last| *last = "…".to_owned());
            parts
        });
        for at in 0..left.len().max(right.len()) {
            let [left, right] = [&left, &right].map(|side| side.get(at).map_or("", String::as_str));
            self.lines.push((
                mark,
                format!("{} {sign} {right}", padded(left, self.column)).trim_end().to_owned(),
            ));
        }
    }

    fn step(&mut self, pair: &CallPair) {
        let is_told_below = !pair.arguments.is_empty();
        let calls = pair.calls.each_ref().map(|call| {
            let call = call.as_ref()?;
            let result = if call.result == Outcome::Ok {
                let verdict = call.verdict.as_ref().filter(|_| !pair.same);
                verdict.map(|verdict| format!(" ({verdict})")).unwrap_or_default()
            } else {
                format!(" ({})", call.result)
            };
            Some(format!(
                "{}{result} {}",
                call.name,
                if is_told_below { "" } else { &call.summary }
            ))
        });
        self.row(if pair.same { Mark::Same } else { Mark::Different }, calls);
        for change in &pair.arguments {
            let told = |value: &serde_json::Value| {
                (!value.is_null()).then(|| format!("· {} = {}", change.path, json::plain(value)))
            };
            self.row(Mark::Different, change.values.each_ref().map(told));
        }
    }
}

/// Of a text with several lines, only those that the other does not have.
fn own_lines(values: &[Option<String>; 2]) -> [Option<String>; 2] {
    let [Some(a), Some(b)] = values else { return values.clone() };
    let only_in = |own: &str, other: &str| {
        let others: std::collections::HashSet<&str> =
            other.split_inclusive(['\n', '.']).map(str::trim).collect();
        let parts =
            own.split_inclusive(['\n', '.']).map(str::trim).filter(|part| !others.contains(part));
        Some(format!("… {}", parts.collect::<Vec<_>>().join(" … ")))
    };
    if a.len().max(b.len()) < 200 { values.clone() } else { [only_in(a, b), only_in(b, a)] }
}

impl Comparison {
    /// One sentence: whether the runs differ, and where they part.
    pub fn conclusion(&self) -> String {
        let parted = self.first_difference.map(|at| {
            let name = self.steps[at].calls.iter().flatten().next().map_or("", |call| &call.name);
            format!("their steps, from step {} ({name})", at + 1)
        });
        let parts = [
            (!self.configuration.is_empty()).then(|| "their configuration".to_owned()),
            parted,
            self.ledger
                .iter()
                .any(|entry| !entry.same)
                .then(|| "their final ledger state".to_owned()),
            (self.outcomes[0] != self.outcomes[1]).then(|| "their outcome".to_owned()),
        ];
        let parts =
            crate::text::non_empty(&parts.into_iter().flatten().collect::<Vec<_>>().join("; "));
        let same = if self.masked {
            "The runs may differ in masked values, which only the role `audit` can compare."
        } else {
            "The runs do the same."
        };
        parts.map_or(same.to_owned(), |parts| format!("The runs differ in {parts}."))
    }

    pub fn side_by_side(&self, width: usize) -> SideBySide {
        let mut view =
            SideBySide { lines: Vec::new(), column: (width.saturating_sub(3) / 2).max(8) };
        let marked = |is_same| if is_same { Mark::Same } else { Mark::Different };
        view.row(Mark::Heading, self.runs.clone().map(Some));
        view.row(
            marked(self.outcomes[0] == self.outcomes[1]),
            self.outcomes.each_ref().map(|it| Some(it.join(", "))),
        );
        for setting in &self.configuration {
            view.heading(&format!("Configuration: {}", crate::text::visible(&setting.name)));
            view.row(Mark::Different, own_lines(&setting.values));
        }
        view.heading("Steps");
        self.steps.iter().for_each(|pair| view.step(pair));
        view.heading("Final ledger state");
        self.ledger.iter().for_each(|entry| view.row(marked(entry.same), entry.effects.clone()));
        if self.ledger.is_empty() {
            view.row(Mark::Same, [(); 2].map(|()| Some("no effect".to_owned())));
        }
        for (heading, texts) in [("Prompt", &self.prompts), ("Reply", &self.replies)] {
            if texts[0] != texts[1] {
                view.heading(&format!("{heading} (wording is not counted)"));
                view.row(Mark::Aside, texts.clone());
            }
        }
        view
    }
}
