//! The `replay` command, which writes scenarios that play recorded runs again.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context as _, Result, ensure};
use serde_json::json;

use super::Context;
use super::output::notice;
use super::selection::{QUERY_HELP, Selection};
use crate::audit::{Runs, earlier_in_session};
use crate::index::Search;
use crate::mask::Masker;
use crate::model::Run;
use crate::simulate;
use crate::text::{count, words};

/// The runs of other sessions that are played with one.
const MOST_NAMED: usize = 20;
/// The characters of a run's id in the name of its file.
const MOST_NAME: usize = 80;

/// The arguments of `replay`.
#[derive(clap::Args)]
#[command(after_help = format!("Name one run by its id, or a prefix of it, and give a file; or give a query and a folder.\n\n{QUERY_HELP}"))]
pub struct Replay {
    #[command(flatten)]
    selection: Selection,
    /// The scenario file to write, or a folder for a file for each run
    #[arg(long, value_name = "PATH")]
    out: PathBuf,
    /// The scenario in whose trial a model played the user; what it said is then saved as a script
    #[arg(long, value_name = "SCENARIO")]
    from: Option<PathBuf>,
    /// Replace files that exist
    #[arg(long)]
    force: bool,
}

/// Writes the scenarios of one store's runs.
struct Writer<'w> {
    runs: Box<dyn Runs>,
    masker: Masker,
    context: &'w mut Context,
    may_replace: bool,
    services: simulate::ServiceNames,
}

impl Replay {
    pub fn run(self, context: &mut Context) -> Result<ExitCode> {
        if let Some(scenario) = &self.from {
            return self.save_conversation(scenario, context);
        }
        let (runs, masker) = (context.runs()?, Masker::for_display(&context.config()?)?);
        let services = simulate::ServiceNames::new();
        let mut writer = Writer { runs, masker, context, may_replace: self.force, services };
        let (named, out) = (self.selection.text(), &self.out);
        let is_folder = out.is_dir()
            || out.to_string_lossy().ends_with('/')
            || (out.extension().is_none()
                && (named.is_empty() || writer.runs.run(&named).is_err()));
        if is_folder {
            let search = self.selection.search(writer.runs.select(&named)?)?;
            writer.all(&search, out)
        } else {
            ensure!(!named.is_empty(), "name a run, or give a folder to --out");
            writer.one(&named, out)
        }
    }

    fn save_conversation(&self, scenario: &Path, context: &mut Context) -> Result<ExitCode> {
        let (named, mut store) = (self.selection.text(), context.runs()?);
        ensure!(!named.is_empty(), "name a run of the trial");
        let ids = simulate::sibling_runs(&store.run(&named)?)?;
        let runs = ids.iter().map(|id| store.run(id)).collect::<Result<Vec<_>>>()?;
        runs.iter().try_for_each(require_verified)?;
        let (config, location) = (context.config()?, context.location()?);
        let file = self.out.display();
        ensure!(!location.owns(&self.out), "{file} is one of the store's own files; name another");
        simulate::Author::of(scenario, (&config, &location.dir), self.force)?
            .script(&runs, &self.out)?;
        context.tell(
            &json!({"out": self.out}),
            format_args!("Wrote {file}. Run it with: runproof simulate {file}"),
        )
    }
}

impl Writer<'_> {
    fn one(&mut self, name: &str, file: &Path) -> Result<ExitCode> {
        let run = self.runs.run(name)?;
        let simulate::Replay { text, routes, faults, answers, assumptions } = self.scenario(run)?;
        self.write(file, &text)?;
        if self.context.global.json {
            let told = json!({"out": file, "routes": routes, "faults": faults, "answers": answers, "assumptions": assumptions});
            return self.context.tell(&told, "");
        }
        let (out, file) = (&mut self.context.out, file.display());
        let [routes, faults, answers] =
            [(routes, "route"), (faults, "fault"), (answers, "model answer")]
                .map(|(it, noun)| count(it, noun));
        out.line(format_args!("Wrote {file}, with {routes}, {faults} and {answers}. It assumes:"))?;
        assumptions.iter().try_for_each(|assumption| out.line(format_args!("  - {assumption}")))?;
        out.line(format_args!("Run it with: runproof simulate {file} -- YOUR-AGENT"))?;
        Ok(ExitCode::SUCCESS)
    }

    /// A run that cannot be replayed is named, and holds up no other.
    fn all(&mut self, search: &Search, folder: &Path) -> Result<ExitCode> {
        let (mut written, mut left_out) = (Vec::new(), 0_usize);
        for id in self.runs.ids(search)? {
            let run = self.runs.run(&id)?;
            if run.is_health_check() {
                continue;
            }
            match self.scenario(run) {
                Ok(replay) => {
                    let file = folder.join(file_name(&self.masker.text(&id)));
                    std::fs::create_dir_all(folder)
                        .with_context(|| format!("cannot make {}", folder.display()))?;
                    self.write(&file, &replay.text)?;
                    written.push(file);
                }
                Err(error) if crate::audit::is_tampering(&error) => return Err(error),
                Err(error) => {
                    notice(format_args!("warning: run {id} is left out: {error:#}"));
                    left_out += 1;
                }
            }
        }
        ensure!(
            !written.is_empty(),
            "no run that matches can be replayed; `runproof runs` takes the same query"
        );
        let told = json!({"out": folder, "files": written, "left_out": left_out});
        let (folder, scenarios) = (folder.display(), count(written.len(), "scenario"));
        self.context.tell(&told, format_args!("Wrote {scenarios} to {folder}. To see how they drift, run: runproof simulate {folder} --jobs 4 -- YOUR-AGENT"))
    }

    fn scenario(&mut self, run: Run) -> Result<simulate::Replay> {
        let mut runs = self.leading_up_to(&run)?;
        runs.push(run);
        for run in &mut runs {
            require_verified(run)?;
            run.mask(&self.masker);
        }
        simulate::replay(&runs, &mut self.services)
    }

    /// The earlier runs of its session, and those that share a fault with it and began before it
    /// ended. Oldest first.
    fn leading_up_to(&mut self, run: &Run) -> Result<Vec<Run>> {
        let mut others = earlier_in_session(&mut *self.runs, run)?;
        let repeats = run.ledger.iter().flat_map(|effect| &effect.repeated_in);
        let mut named =
            BTreeSet::from_iter(run.findings.iter().flat_map(|it| &it.runs).chain(repeats));
        named.retain(|id| others.iter().all(|other| other.correlation_id != **id));
        // A finding may name a run that this reader may not see.
        others.extend(named.into_iter().take(MOST_NAMED).filter_map(|id| self.runs.run(id).ok()));
        others
            .retain(|other| other.prompt.is_some() && other.timestamps.start < run.timestamps.end);
        others.sort_by_key(|other| other.timestamps.start);
        Ok(others)
    }

    fn write(&self, file: &Path, text: &str) -> Result<()> {
        let shown = file.display();
        ensure!(
            self.may_replace || !file.exists(),
            "{shown} exists; name another file, or replace it with --force"
        );
        ensure!(
            self.context.location().ok().is_none_or(|store| !store.owns(file)),
            "{shown} is one of the store's own files; name another"
        );
        std::fs::write(file, text).with_context(|| format!("cannot write {shown}"))
    }
}

fn require_verified(run: &Run) -> Result<()> {
    match run.problems.first() {
        Some(problem) => Err(crate::chain::Problem::new("the run does not verify", problem).into()),
        None => Ok(()),
    }
}

/// An id may hold anything, so one that is no plain name gets a hash that tells it from like ones.
fn file_name(id: &str) -> String {
    let plain: String =
        words(id).join("-").chars().filter(char::is_ascii).take(MOST_NAME).collect();
    let is_plain = id.len() <= MOST_NAME
        && id.starts_with(char::is_alphanumeric)
        && id.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || "-_".contains(c));
    if is_plain {
        format!("{id}.toml")
    } else {
        format!("{plain}-{:.8}.toml", blake3::hash(id.as_bytes()).to_hex().as_str())
    }
}
