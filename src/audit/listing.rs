//! Finding and listing runs, in the same way for a store, a bundle and a server.

use anyhow::Result;

use super::{Anchors, AuditLog, Duplicates, ListedCause, Mentions, Scope};
use crate::chain::{Checkpoint, Position, Problems};
use crate::index::{Field, Hit, Query, RunNumber, Search, Sizes, Snippet, Texts, View};
use crate::mask::{Masker, Recipient};
use crate::model::{NewNote, Run, Status, Summary};

/// A line of a list.
#[derive(Clone, Debug)]
pub struct Listed {
    /// The id to load the run by. The summary's may be masked.
    pub id: String,
    pub summary: Summary,
    /// Where the search's words stand in the run.
    pub snippet: Option<Snippet>,
}

/// Somewhere to review runs.
pub trait Runs: Send {
    /// Takes in new records. The number that it gives changes whenever any run may have.
    fn advance(&mut self, interrupted: &dyn Fn() -> bool) -> Result<i64>;

    /// Newest first.
    fn find(&mut self, search: &Search) -> Result<Vec<Hit>>;

    /// `None` if the run has gone since it was found.
    fn listed(&mut self, run: RunNumber, query: &Query) -> Result<Option<Listed>>;

    /// The lines of those of these runs that are still there, with no snippets.
    fn all_listed(&mut self, hits: &[Hit]) -> Result<Vec<Listed>> {
        hits.iter().filter_map(|hit| self.listed(hit.run, &Query::default()).transpose()).collect()
    }

    /// The run that a correlation id, a trace id or a prefix names.
    fn run(&mut self, name: &str) -> Result<Run>;

    /// The causes of the matching runs, the worst first.
    fn causes(&mut self, search: &Search) -> Result<Vec<ListedCause>>;

    /// The correlation ids of the matching runs, oldest first.
    fn ids(&mut self, search: &Search) -> Result<Vec<String>> {
        let hits = self.find(search)?;
        let rows = hits.iter().rev().map(|hit| self.listed(hit.run, &Query::default()));
        rows.filter_map(|row| row.map(|row| Some(row?.id)).transpose()).collect()
    }

    /// How many of the matching runs were erased. Of a query, only their ids can still match.
    fn count_erased(&mut self, search: &Search) -> Result<usize> {
        let erased = Query::any_of([(Field::Status, Status::Erased.name())]);
        let query = search.query.clone().and(erased);
        Ok(self.find(&Search { query, limit: None, ..search.clone() })?.len())
    }

    /// What to tell a user whose search found nothing.
    fn why_none(&mut self, search: &Search) -> Result<&'static str> {
        let probes = search.query.clone().and(Query::any_of([(Field::Is, Field::HEALTH_CHECK)]));
        let probes = self.find(&Search { query: probes, limit: Some(1), ..search.clone() })?;
        Ok(if self.count_erased(search)? > 0 {
            "the runs that match were erased"
        } else if probes.is_empty() {
            "no run matches"
        } else {
            "all the runs are health checks, which only `is:health-check` lists"
        })
    }

    /// The run with this id, with the findings that it would have if nothing more came.
    fn run_as_ended(&mut self, id: &str) -> Result<Run> {
        self.run(id)
    }

    /// The same for the first of these runs, and for as many of the next as are quick to read with it.
    fn some_as_ended(&mut self, ids: &[String]) -> Result<Vec<Run>> {
        ids.iter().take(1).map(|id| self.run_as_ended(id)).collect()
    }

    /// The ids of the last runs of its sessions that began before a run, oldest first.
    fn turns_before(&mut self, run: &Run, most: usize) -> Result<Vec<String>> {
        let search = Search {
            query: Query::any_of(
                run.facets.sessions.iter().map(|id| (Field::Session, id.as_str())),
            ),
            until: run.timestamps.start,
            limit: Some(most + 1),
            ..Search::default()
        };
        Ok(self.ids(&search)?.into_iter().filter(|id| *id != run.correlation_id).collect())
    }

    /// Reads a query in which a run's whole id stands for that run alone.
    fn select(&mut self, text: &str) -> Result<Query> {
        Query::parse(text)?.checked()
    }

    /// Takes in all that was acknowledged, and seals what has been quiet, if it can.
    fn settle(&mut self) -> Result<()> {
        Ok(())
    }

    fn takes_notes(&mut self) -> bool {
        false
    }

    /// The reviewer's own name, as an assignee.
    fn reviewer(&self) -> String {
        super::actor()
    }

    /// Chains a note on each of the runs with these ids, and gives the position of the last.
    fn note(&mut self, _ids: &[String], _note: &NewNote) -> Result<Position> {
        anyhow::bail!("a bundle can only be read")
    }

    /// Something that differs whenever the run with this id does.
    fn stamp(&mut self, _id: &str) -> Result<Option<(usize, Summary)>> {
        Ok(None)
    }

    /// Whether it gives only masked runs, whatever is asked.
    fn is_masked(&self) -> bool {
        false
    }

    fn source(&mut self) -> Source<'_>;
}

/// What is behind some runs, for the work that each does in its own way.
pub enum Source<'s> {
    Store(&'s mut AuditLog),
    Server(&'s mut dyn Downloads),
    Bundle,
}

/// A server, as something that writes exports.
pub trait Downloads {
    /// The keys and the checkpoint that this client holds the server to.
    fn anchors(&self) -> Result<Anchors>;

    fn download(&mut self, wanted: &Download, file: &std::fs::File) -> Result<Downloaded>;
}

/// An export that a server is asked for.
pub struct Download<'r> {
    pub search: &'r Search,
    pub format: &'static str,
    pub mask: bool,
    pub mentions: Mentions,
    pub duplicates: Duplicates,
    pub recipient: Option<&'r Recipient>,
    /// A bundle proves that it extends these.
    pub checkpoints: &'r [Checkpoint],
}

/// How many runs a server exported, and how many of other people's it left out.
pub struct Downloaded {
    pub runs: u64,
    pub set_apart: u64,
    /// That outsiders did not sign.
    pub warnings: Vec<String>,
}

/// A run's line, masked if there is a mask. Only the whole run tells all that must be hidden in it.
pub fn listed(
    runs: &mut dyn Runs,
    run: RunNumber,
    query: &Query,
    masker: Option<&Masker>,
) -> Result<Option<Listed>> {
    let Some(masker) = masker else { return runs.listed(run, query) };
    let Some(Listed { id, .. }) = runs.listed(run, &Query::default())? else { return Ok(None) };
    let mut run = runs.run(&id)?;
    run.mask(masker);
    Ok(Some(Listed { id, ..Listed::of(&run, query) }))
}

/// The causes of the matching runs, masked if there is a mask.
pub fn causes(
    runs: &mut dyn Runs,
    search: &Search,
    masker: Option<&Masker>,
) -> Result<Vec<ListedCause>> {
    let mut causes = runs.causes(search)?;
    if let Some(masker) = masker.filter(|_| !runs.is_masked()) {
        for cause in &mut causes {
            cause.mask(runs.run(&cause.latest_run)?, masker);
        }
    }
    Ok(causes)
}

impl Listed {
    pub(super) fn of(run: &Run, query: &Query) -> Self {
        let snippet =
            query.has_words().then(|| snippet(query, run.prompt.as_deref(), &Texts::of_run(run)));
        Self {
            id: run.correlation_id.clone(),
            summary: run.to_summary(),
            snippet: snippet.flatten(),
        }
    }
}

/// Prose says more to a reader than the JSON that repeats it, so it is tried first.
fn snippet(query: &Query, prompt: Option<&str>, texts: &Texts) -> Option<Snippet> {
    let prose = texts.readable().filter(|text| !text.starts_with(['{', '[']));
    query
        .snippet(prompt.map(Into::into).into_iter().chain(prose))
        .or_else(|| query.snippet(texts.readable()))
}

impl Runs for AuditLog {
    fn advance(&mut self, interrupted: &dyn Fn() -> bool) -> Result<i64> {
        if self.help_index(interrupted)? {
            self.read_deferred(interrupted)?;
        }
        self.seen_clock = self.clock()?;
        Ok(self.seen_clock)
    }

    fn stamp(&mut self, id: &str) -> Result<Option<(usize, Summary)>> {
        self.read(|view, _, _| {
            let Some(run) = view.number(id)? else { return Ok(None) };
            Ok(Some(view.positions(run)?.members.len()).zip(view.summary(run)?))
        })
    }

    fn find(&mut self, search: &Search) -> Result<Vec<Hit>> {
        self.read_for(&search.query, |view, chain, _| view.search(search, chain))
    }

    fn listed(&mut self, run: RunNumber, query: &Query) -> Result<Option<Listed>> {
        self.read(|view, chain, _| {
            let Some(summary) = view.summary(run)? else { return Ok(None) };
            let mut found = query.snippet([summary.title.as_str().into()].into_iter());
            if found.is_none() && query.has_words() {
                let members = view.positions(run)?.load(chain, &mut Problems::default())?;
                found = snippet(query, None, &Texts::of(&members));
            }
            Ok(Some(Listed { id: summary.correlation_id.clone(), summary, snippet: found }))
        })
    }

    fn all_listed(&mut self, hits: &[Hit]) -> Result<Vec<Listed>> {
        self.read(|view, _, _| {
            let line = |summary: Summary| Listed {
                id: summary.correlation_id.clone(),
                summary,
                snippet: None,
            };
            hits.iter()
                .filter_map(|hit| view.summary(hit.run).map(|it| it.map(line)).transpose())
                .collect()
        })
    }

    fn run(&mut self, name: &str) -> Result<Run> {
        let id = self.resolve(name)?;
        Ok(self.load(&id, Scope::default())?.run)
    }

    fn ids(&mut self, search: &Search) -> Result<Vec<String>> {
        self.find_ids(search)
    }

    fn run_as_ended(&mut self, id: &str) -> Result<Run> {
        Ok(self.load(id, Scope { as_ended: true, ..Scope::default() })?.run)
    }

    fn some_as_ended(&mut self, ids: &[String]) -> Result<Vec<Run>> {
        self.load_some(ids, Scope { as_ended: true, ..Scope::default() })
    }

    fn turns_before(&mut self, run: &Run, most: usize) -> Result<Vec<String>> {
        let turns = |view: &View| {
            view.number(&run.correlation_id)?
                .map_or(Ok(Vec::new()), |run| view.turns_before(run, most))
        };
        // The chain, which may be a trip away, is needed only to mend a damaged index.
        let found = self.index.view().and_then(|view| turns(&view));
        found.or_else(|_| self.read(|view, _, _| turns(view)))
    }

    fn select(&mut self, text: &str) -> Result<Query> {
        self.narrow_or_name(text)?.checked()
    }

    fn settle(&mut self) -> Result<()> {
        self.refresh()?;
        if self.writer().is_ok() && self.seal_quiet(Sizes::All, &|| false)? > 0 {
            self.refresh()?;
        }
        Ok(())
    }

    fn takes_notes(&mut self) -> bool {
        self.writer().is_ok()
    }

    fn note(&mut self, ids: &[String], note: &NewNote) -> Result<Position> {
        self.add_notes(ids, note)
    }

    fn causes(&mut self, search: &Search) -> Result<Vec<ListedCause>> {
        let hits = (!search.query.is_empty()).then(|| self.find(search)).transpose()?;
        self.tally_causes(search, hits)
    }

    fn source(&mut self) -> Source<'_> {
        Source::Store(self)
    }
}

impl AuditLog {
    /// A number that changes whenever the index does.
    fn clock(&mut self) -> Result<i64> {
        self.read(|view, _, _| Ok(view.state()?.generation))
    }

    /// Takes in new records, and says so, unless the index has moved by itself since the last call.
    /// Then `serve` is at work on it, and needs no rival.
    pub fn help_index(&mut self, interrupted: &dyn Fn() -> bool) -> Result<bool> {
        let is_needed = self.clock()? == self.seen_clock;
        if is_needed {
            self.keep_up(interrupted)?;
        }
        self.seen_clock = self.clock()?;
        Ok(is_needed)
    }

    /// The correlation ids of the matching runs, oldest first.
    pub fn find_ids(&mut self, search: &Search) -> Result<Vec<String>> {
        self.read_for(&search.query, |view, chain, _| {
            view.search(search, chain)?.iter().rev().map(|hit| view.id(hit.run)).collect()
        })
    }
}
