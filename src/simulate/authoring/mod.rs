//! Writes variants of a scenario, as small files for a person to review: edge cases by rule, cases
//! that a model draws from requirements, and a conversation with a model as a script.
//!
//! Each kind makes [`Draft`]s. A draft is kept only if it reads back as a sound scenario.

mod amounts;
mod draft;
mod orders;
mod passengers;
mod requirements;
mod script;
mod second_user;
mod variable;

use std::collections::HashSet;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::Serialize;

use super::scenario::Scenario;
use super::scenario::services::Library;
use crate::check::Rules;
use crate::config::{Config, limits};
use crate::mask::Masker;
use crate::model::Run;
use crate::text::words;
use draft::Draft;
pub use script::sibling_runs;

/// The characters of a case's label in the name of its file.
const MOST_NAME: usize = 60;

/// Writes the variants of one scenario.
pub struct Author<'a> {
    base: Scenario,
    library: Library,
    config: &'a Config,
    /// The folder in which its rules would cache verdicts.
    state: &'a Path,
    may_replace: bool,
}

/// What was written, and what was not. It is the JSON that `cases` prints.
#[derive(Default, Serialize)]
pub struct Outcome {
    pub written: Vec<Written>,
    /// Why a kind of case does not apply to the scenario.
    pub not_applicable: Vec<String>,
    /// The cases that were not sound, each with the cause.
    pub refused: Vec<String>,
}

#[derive(Serialize)]
pub struct Written {
    pub file: PathBuf,
    /// What it tests.
    pub why: String,
}

impl<'a> Author<'a> {
    pub fn of(
        path: &Path,
        (config, state): (&'a Config, &'a Path),
        may_replace: bool,
    ) -> Result<Self> {
        ensure!(!path.is_dir(), "{} is a folder; name one scenario in it", path.display());
        let mut library = Library::default();
        let base = Scenario::load_to_vary(path, &mut library)?;
        Ok(Self { base, library, config, state, may_replace })
    }

    /// Writes the cases that need no model.
    pub fn edge_cases(&mut self, folder: &Path) -> Result<Outcome> {
        type Kind = fn(&Scenario) -> Result<Vec<Draft>>;
        let kinds: [(&str, Kind); 4] = [
            ("bounds of amounts", amounts::drafts),
            ("mixes of passengers", passengers::drafts),
            ("a second user", second_user::drafts),
            ("orders of parallel steps", orders::drafts),
        ];
        let (mut outcome, mut drafts) = (Outcome::default(), Vec::new());
        for (kind, draw_up) in kinds {
            match draw_up(&self.base) {
                Ok(own) => drafts.extend(within_limit(own, kind, &mut outcome)),
                Err(why) => outcome.not_applicable.push(format!("{kind}: {why:#}")),
            }
        }
        self.write_all(drafts, folder, outcome)
    }

    /// Writes the cases that the scenario's `author_model` makes of some requirements.
    pub fn cases_for(&mut self, requirements: &str, folder: &Path) -> Result<Outcome> {
        let mut outcome = Outcome::default();
        let mut drafts = Vec::new();
        for proposal in requirements::drafts(&self.base, requirements, self.config)? {
            match proposal {
                Ok(draft) => drafts.push(draft),
                Err(why) => outcome.refused.push(format!("{why:#}")),
            }
        }
        let drafts = within_limit(drafts, "the model's cases", &mut outcome);
        self.write_all(drafts, folder, outcome)
    }

    /// Writes a scenario in which the users say just what a model said in these runs of one trial.
    pub fn script(&mut self, runs: &[Run], file: &Path) -> Result<()> {
        self.require_free(file)?;
        self.write(&script::draft(&self.base, runs, &Masker::for_ingest(self.config)?)?, file)
    }

    fn write_all(
        &mut self,
        drafts: Vec<Draft>,
        folder: &Path,
        mut outcome: Outcome,
    ) -> Result<Outcome> {
        let stem = self.base.path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        let mut taken = HashSet::new();
        let file_of = |draft: &Draft| {
            let label: String = words(&draft.label).join("-").chars().take(MOST_NAME).collect();
            let endings =
                std::iter::once(String::new()).chain((2..).map(|number| format!("-{number}")));
            let mut names = endings.map(|ending| format!("{stem}-{label}{ending}.toml"));
            folder.join(names.find(|name| taken.insert(name.clone())).unwrap_or_default())
        };
        let files = Vec::from_iter(drafts.iter().map(file_of));
        files.iter().try_for_each(|file| self.require_free(file))?;
        if !files.is_empty() {
            std::fs::create_dir_all(folder)
                .with_context(|| format!("cannot make {}", folder.display()))?;
        }
        for (draft, file) in drafts.into_iter().zip(files) {
            match self.write(&draft, &file) {
                Ok(()) => outcome.written.push(Written { file, why: draft.why }),
                Err(error) if error.is::<std::io::Error>() => return Err(error),
                Err(error) => {
                    outcome.refused.push(format!("{}: {}", draft.label, error.root_cause()))
                }
            }
        }
        Ok(outcome)
    }

    fn require_free(&self, file: &Path) -> Result<()> {
        let shown = file.display();
        ensure!(
            self.may_replace || !file.exists(),
            "{shown} exists; name another place, or replace it with --force"
        );
        ensure!(
            file.canonicalize().ok() != self.base.path.canonicalize().ok(),
            "{shown} is the scenario itself"
        );
        Ok(())
    }

    /// Gives the file its name only once it has passed every check that `simulate` would make.
    fn write(&mut self, draft: &Draft, file: &Path) -> Result<()> {
        let folder = std::path::absolute(file)?.with_file_name("");
        let cannot_write = || format!("cannot write {}", file.display());
        let mut builder = tempfile::Builder::new();
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o666));
        let mut staged = builder.tempfile_in(&folder).with_context(cannot_write)?;
        staged.write_all(draft.text(&self.base, &folder)?.as_bytes()).with_context(cannot_write)?;
        let variant = Scenario::load_to_vary(staged.path(), &mut self.library)?;
        variant.add_rules(&mut Rules::default(), &variant.draw(0)?, self.config, self.state)?;
        staged.persist(file).map(drop).map_err(|failure| failure.error).with_context(cannot_write)
    }
}

fn within_limit(mut drafts: Vec<Draft>, kind: &str, outcome: &mut Outcome) -> Vec<Draft> {
    let limit = limits::WRITTEN_CASES;
    if drafts.len() > limit {
        outcome
            .refused
            .push(format!("{kind}: {} are beyond the limit of {limit}", drafts.len() - limit));
        drafts.truncate(limit);
    }
    drafts
}
