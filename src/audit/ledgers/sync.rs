//! Reads the `[[ledger]]` sources of the settings, each from where it was last left.
//!
//! That place is a bookmark in the chain, so a restart or another server goes on from it. A read
//! that fails chains nothing, and so declares nothing complete.

use std::io::Read;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde::Serialize;

use super::import::Staged;
use crate::analysis::normal_kind;
use crate::audit::AuditLog;
use crate::chain::Kind;
use crate::chain::format::{Bookmark, Closing, LedgerImport};
use crate::config::{Database, LedgerSource, Origin};
use crate::ingest::ledger::source::command;
use crate::ingest::ledger::source::database::{self, Cursor};
use crate::ingest::ledger::source::folder::{self, Dropped};
use crate::ingest::ledger::{self, Ledger, Options};
use crate::mask::Masker;
use crate::text::Time;

/// How far back a command is first asked, if the settings do not say.
const FIRST_LOOK: Duration = Duration::from_secs(30 * 86_400);
/// A file that changed more recently may still be being written.
const FILE_QUIET: Duration = Duration::from_secs(5);

/// What one read of a source came to.
#[derive(Default, Serialize)]
pub struct Synced {
    pub ledger: String,
    /// The rows that were new.
    pub rows: u64,
    /// The ids of the imports that it made. There is none if nothing was new.
    pub imports: Vec<String>,
    /// The end of the period that they declare complete.
    pub complete_to: Option<Time>,
    pub notices: Vec<String>,
    /// Why it, or some of its files, could not be read.
    pub errors: Vec<String>,
}

/// One read of one source.
struct Round<'r> {
    log: &'r mut AuditLog,
    source: &'r LedgerSource,
    /// From before the source is asked, so that its answer has all that was settled by then.
    began: Time,
    outcome: Synced,
}

impl AuditLog {
    pub fn sync_ledger(&mut self, source: &LedgerSource) -> Synced {
        let outcome = Synced { ledger: source.name.clone(), ..Synced::default() };
        let mut round = Round { log: self, source, began: Time::now(), outcome };
        let failure = round.run().err();
        round.outcome.errors.extend(failure.map(|error| format!("{error:#}")));
        round.outcome
    }
}

impl Round<'_> {
    fn run(&mut self) -> Result<()> {
        self.log.await_index()?;
        match self.source.origin()? {
            Origin::Database(database, query) => self.ask_database(&database, query),
            Origin::Command(command) => self.ask_command(command),
            Origin::Folder(path) => self.look_into(path),
        }
    }

    /// Names the source in a bookmark, with its database or one of its files as `part`. With other
    /// settings it is read anew.
    fn identity(&self, part: &str) -> Result<Vec<u8>> {
        let LedgerSource { name, query, cursor, command, since, kinds, rows, .. } = self.source;
        let settings =
            (name, query, cursor, command, since, kinds, rows, self.source.is_complete(), part);
        Ok(blake3::hash(&serde_json::to_vec(&settings)?).as_bytes()[..16].to_vec())
    }

    /// That of the latest import in force, so that what a withdrawn one had is read again.
    fn bookmark(&mut self, identity: &[u8]) -> Result<Option<Bookmark>> {
        self.log.read(|view, chain, _| {
            let Some(position) = view.latest_import_from(identity)? else { return Ok(None) };
            let record = chain.record(position)?;
            chain.check([&record])?.pop().map_or(Ok(()), Err)?;
            Ok(record
                .message::<LedgerImport>(Kind::LedgerImport)
                .and_then(|it| it.closing?.bookmark))
        })
    }

    fn understand(&self, content: &mut dyn Read, file: &str) -> Result<Ledger> {
        let mut settings = self.source.rows.clone();
        if let [only] = &self.source.kinds[..] {
            settings.kind.get_or_insert_with(|| only.clone());
        }
        let read = ledger::read(
            content,
            &Options::new(&settings)?,
            &Masker::for_ingest(&self.log.config)?,
        );
        let mut ledger = read.map_err(as_settings)?;
        ledger.name.clone_from(&self.source.name);
        file.clone_into(&mut ledger.file);
        ledger.other_kinds.extend(self.source.kinds.iter().map(|kind| normal_kind(kind)));
        Ok(ledger)
    }

    /// A row may be committed long after it was given its cursor's value, and so below the highest
    /// that was seen. So reading starts from what was seen a whole settling delay ago.
    fn ask_database(&mut self, database: &Database, query: &str) -> Result<()> {
        let identity = self.identity(&database::address(database)?)?;
        let last = self.bookmark(&identity)?;
        let mut next =
            last.clone().unwrap_or(Bookmark { source: identity.into(), ..Bookmark::default() });
        let is_due = Time(next.seen_at).plus(self.source.settle.0) <= self.began;
        // Until anything has settled, all rows would be read again and again.
        let takes_only_news = next.settled.is_empty() && !next.seen.is_empty() && !is_due;
        let from = Some(if takes_only_news { &next.seen } else { &next.settled })
            .filter(|it| !it.is_empty());
        let cursor = self
            .source
            .cursor
            .as_deref()
            .map(|column| Cursor { column, from: from.map(String::as_str) });
        let (mut rows, highest) = database::read(database, query, cursor)?;
        if is_due {
            let highest = highest.unwrap_or_else(|| next.seen.clone());
            next.settled = std::mem::replace(&mut next.seen, highest);
            next.seen_at = self.began.0;
        }
        let ledger = self.understand(&mut rows, "query")?;
        self.take(ledger, (last, next), takes_only_news)
    }

    fn ask_command(&mut self, command: &[String]) -> Result<()> {
        let identity = self.identity("")?;
        let last = self.bookmark(&identity)?;
        let next =
            last.clone().unwrap_or(Bookmark { source: identity.into(), ..Bookmark::default() });
        let since = match &last {
            Some(last) => Time(last.covered_to).minus(self.source.settle.0),
            None => self.source.since()?.unwrap_or(self.began.minus(FIRST_LOOK)),
        };
        let mut output = command::run(command, since)?;
        // A script that has failed without saying so prints nothing too.
        ensure!(
            output.metadata()?.len() > 0,
            "the command printed nothing; for no entries, print []"
        );
        let ledger = self.understand(&mut output, "command")?;
        self.take(ledger, (last, next), false)
    }

    /// Imports what a query or a command gave, if it has any news.
    fn take(
        &mut self,
        mut ledger: Ledger,
        (last, mut next): (Option<Bookmark>, Bookmark),
        is_partial: bool,
    ) -> Result<()> {
        let to = self.began.minus(self.source.settle.0);
        let from = match &last {
            Some(last) => Time(last.covered_to),
            None => self
                .source
                .since()?
                .or(ledger.times().map(|(oldest, _)| oldest.min(to)))
                .unwrap_or(to),
        };
        ledger.other_kinds.append(&mut next.kinds);
        next.kinds = ledger.complete_kinds().into_iter().collect();
        if self.source.is_complete() && !is_partial {
            ledger
                .declare_between(from, to, ledger.format.lag.unwrap_or_default())
                .map_err(as_settings)?;
        }
        let has_moved_on = ledger.coverage.is_some() || !self.source.is_complete();
        next.covered_to = if has_moved_on { to.max(from) } else { from }.0;
        // Once the unit is known, a hundred times the traced amount is a finding, and no misreading.
        ledger.format.is_unit_known |= next.is_unit_known;
        let staged = self.log.stage(&mut ledger).map_err(as_settings)?;
        next.is_unit_known = !ledger.may_count_cents();
        // A period in which no run did anything is left for a later import to declare.
        let has_news = self.log.read(|view, _, _| {
            let lag = ledger.format.lag.unwrap_or_default();
            let mut has_news =
                ledger.coverage.is_some() && view.has_effects_between(from.minus(lag), to)?;
            for rows in staged.closing.rows() {
                has_news = has_news || !view.all_count(rows)?;
            }
            Ok(has_news)
        })?;
        if has_news || last.as_ref().is_none_or(|last| last.settled != next.settled) {
            self.outcome.notices.extend(ledger.notices.drain(..).filter(|_| last.is_none()));
            self.close(&ledger, staged, next)?;
        }
        Ok(())
    }

    fn close(
        &mut self,
        ledger: &Ledger,
        Staged { stored, closing }: Staged,
        bookmark: Bookmark,
    ) -> Result<()> {
        let id = self.log.close(ledger, Closing { bookmark: Some(bookmark), ..closing })?;
        self.outcome.rows += stored.rows;
        self.outcome.imports.push(id.to_string());
        self.outcome.complete_to =
            self.outcome.complete_to.max(ledger.coverage.as_ref().map(|it| Time(it.to)));
        Ok(())
    }

    /// A file that cannot be read does not hold up the others.
    fn look_into(&mut self, path: &Path) -> Result<()> {
        for file in folder::files(path)? {
            let failure = self.take_file(&file).err();
            self.outcome.errors.extend(failure.map(|error| format!("{}: {error:#}", file.name)));
        }
        Ok(())
    }

    fn take_file(&mut self, file: &Dropped) -> Result<()> {
        let changed = Time::from(jiff::Timestamp::try_from(file.changed)?);
        let identity = self.identity(&format!("{} {} {changed}", file.name, file.bytes))?;
        if self.log.read(|view, _, _| view.has_imported(&identity))? {
            return Ok(());
        } else if changed.apart(Time::now()) < FILE_QUIET.min(self.source.settle.0) {
            self.outcome.notices.push(format!(
                "{} has only just changed, and is left for the next read",
                file.name
            ));
            return Ok(());
        }
        let mut content = std::fs::File::open(&file.path).context("it cannot be read")?;
        let mut ledger = self.understand(&mut content, &file.name)?;
        // Only its rows say which time it is of.
        if let Some((oldest, newest)) = ledger.times().filter(|_| self.source.is_complete()) {
            let (from, to) = (
                self.source.since()?.map_or(oldest, |since| since.max(oldest)),
                newest.min(changed.minus(self.source.settle.0)),
            );
            ledger
                .declare_between(from, to, ledger.format.lag.unwrap_or_default())
                .map_err(as_settings)?;
        }
        let staged = self.log.stage(&mut ledger).map_err(as_settings)?;
        self.outcome
            .notices
            .extend(ledger.notices.drain(..).map(|notice| format!("{}: {notice}", file.name)));
        self.close(&ledger, staged, Bookmark { source: identity.into(), ..Bookmark::default() })
    }
}

/// The readers' messages name the flags of `ledger import`.
fn as_settings(error: anyhow::Error) -> anyhow::Error {
    match format!("{error:#}") {
        text if text.contains(" --") => anyhow::anyhow!(
            "{text}. In the settings, such a flag is a key of [ledger.rows], with _ for -"
        ),
        _ => error,
    }
}
