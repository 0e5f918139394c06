//! The `review` role's view. No answer to it may depend on what a mask hides.

use anyhow::{Result, anyhow};

use super::Access;
use crate::audit::{Loaded, Mistake, Runs, Scope, Token, is_mistake, is_tampering};
use crate::chain::{Position, Problem};
use crate::index::{FacetSet, Hit, Query, Search, Texts};
use crate::mask::Masker;
use crate::model::Note;

impl Access<'_> {
    /// For the `review` role, `run` is masked. Its records are not, and must not be told.
    pub(super) fn load(&mut self, id: &str, scope: Scope) -> Result<Loaded> {
        let mut loaded = self.log.load(id, scope).map_err(|error| self.without_id(id, error))?;
        if self.is_masked() {
            self.mask(&mut loaded)?;
        }
        Ok(loaded)
    }

    fn mask(&self, Loaded { run, members, erasure, .. }: &mut Loaded) -> Result<()> {
        // A reviewer who wrote guesses into a note would see which got the run's own placeholder.
        let is_guess = |note: &Note| {
            Token::role_of_actor(&note.author).is_some_and(|role| !role.reads_unmasked())
        };
        let (mut guesses, others) =
            std::mem::take(&mut run.notes).into_iter().partition::<Vec<_>, _>(is_guess);
        let apart = Masker::for_display(self.log.config())?.bare();
        for Note { text, verdict, assignee, .. } in &mut guesses {
            for text in verdict.iter_mut().chain(assignee).chain([text]) {
                *text = apart.text(text).into_owned();
            }
        }
        let labels: Vec<String> = run.labels().map(|it| apart.text(it).into_owned()).collect();
        run.notes = others;
        run.mask(&Masker::for_display(self.log.config())?);
        run.labels().zip(labels).for_each(|(label, masked)| *label = masked);
        run.notes.extend(guesses);
        run.notes.sort_by_key(|note| note.time);
        if run.correlation_id != members.id {
            let first = members.records.first().or(erasure.as_ref());
            run.correlation_id +=
                &format!(" #{}", first.map_or(Position::ZERO, |record| record.position));
        }
        Ok(())
    }

    /// The run's masked id, if that id or one of the run's trace ids begins with `typed`. A guess at
    /// the hidden part of an id thus finds nothing.
    pub(super) fn masked_name(&mut self, id: &str, typed: &str) -> Result<Option<String>> {
        let run = self.load(id, Scope::default())?.run;
        let is_trace =
            run.facets.traces.iter().any(|trace| trace.starts_with(&typed.to_lowercase()));
        Ok((is_trace || run.correlation_id.starts_with(typed)).then_some(run.correlation_id))
    }

    /// The index knows the hidden text too, so each run that it offers is read and tested again.
    pub(super) fn masked_search(&mut self, search: &Search, only: Query) -> Result<Vec<Hit>> {
        let wider = Search {
            query: only.and(search.query.without_exclusions()),
            limit: None,
            ..search.clone()
        };
        let mut hits = Vec::new();
        for hit in self.log.find(&wider)? {
            if search.limit.is_some_and(|limit| hits.len() >= limit) {
                break;
            }
            let (id, facets) =
                self.log.read(|view, _, _| Ok((view.id(hit.run)?, view.facets(hit.run)?)))?;
            let Loaded { run, members, .. } = self.load(&id, Scope::default())?;
            let [whole, masked] = if search.query.has_words() {
                [Texts::of(&members), Texts::of_run(&run)]
            } else {
                Default::default()
            };
            hits.extend(
                search
                    .query
                    .matches_both([(&facets, &whole), (&FacetSet::of_run(&run), &masked)])
                    .then_some(hit),
            );
        }
        Ok(hits)
    }

    /// The same error without the run's id, which this token may not be allowed to see.
    pub(super) fn without_id(&self, id: &str, error: anyhow::Error) -> anyhow::Error {
        let told = format!("{error:#}");
        if self.is_masked() && told.contains(id) {
            let told = told.replace(id, "…");
            return if is_mistake(&error) {
                Mistake::new(told).into()
            } else if is_tampering(&error) {
                Problem::new("run", told).into()
            } else {
                anyhow!(told)
            };
        }
        error
    }
}
