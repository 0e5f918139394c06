//! Failed and doubtful runs, grouped by their causes.

mod leanings;
mod listed;
mod tally;

use anyhow::{Result, bail};
use rustc_hash::FxHashSet;

pub use listed::{Leaning, ListedCause};
pub use tally::Tally;

use super::{AuditLog, Mistake};
use crate::index::{Hit, Search};
use crate::mask::Masker;
use crate::model::{Run, Setup};

impl AuditLog {
    /// The causes of the runs within the search's period, or of only these hits if there are any
    /// given. It reads the index alone.
    pub(super) fn tally_causes(
        &mut self,
        search: &Search,
        hits: Option<Vec<Hit>>,
    ) -> Result<Vec<ListedCause>> {
        let hits: Option<FxHashSet<_>> = hits.map(|hits| hits.iter().map(|hit| hit.run).collect());
        self.read(|view, _, _| {
            let mut tally = Tally::default();
            view.each_setup(|row| {
                let matches = hits.as_ref().is_none_or(|hits| hits.contains(&row.run));
                tally.add(row, search, matches);
            })?;
            Ok(tally.finish())
        })
    }
}

impl ListedCause {
    /// Hides what its latest run shows to be sensitive.
    pub fn mask(&mut self, mut run: Run, masker: &Masker) {
        let own = run.findings.iter().position(|finding| finding.has_cause(&self.id));
        let knowing = run.mask(masker);
        let words = self.owner.iter_mut().chain(&mut self.tool).chain([&mut self.summary]);
        words.for_each(|text| *text = knowing.text(text).into_owned());
        if let Some(cause) = own.and_then(|at| run.findings[at].cause.as_ref()) {
            (self.id, self.summary) = (cause.id.clone(), cause.summary.clone());
        }
        // Reviewers chose these, and could test a guess with a mask that knows the run.
        for label in self.assignees.iter_mut().chain(&mut self.verdict) {
            *label = masker.text(label).into_owned();
        }
        // The hash of a prompt would confirm a guess at what is hidden in it.
        let prompt = run.system_prompt().unwrap_or_default();
        let hides_prompt = knowing.placeholders_in(&prompt).next().is_some();
        self.over_represented.retain(|Leaning { of, value, .. }| {
            let is_hash = of == Setup::PROMPT && value.starts_with("sha256:");
            !(is_hash && hides_prompt) && [of, value].iter().all(|it| knowing.text(it) == **it)
        });
        self.latest_run = run.correlation_id;
    }

    /// The one among them whose id starts so.
    pub fn named(causes: Vec<Self>, name: &str) -> Result<Self> {
        let start = name.trim().trim_start_matches("cause:").to_lowercase();
        let mut fitting = causes.into_iter().filter(|it| it.id.starts_with(&start));
        match (fitting.next(), fitting.next()) {
            (Some(only), None) if !start.is_empty() => Ok(only),
            (None, _) => bail!(Mistake::new(format!(
                "no run has the cause `{name}`; `runproof causes` lists them"
            ))),
            _ => bail!(Mistake::new(format!("`{name}` fits several causes; give the whole id"))),
        }
    }
}
