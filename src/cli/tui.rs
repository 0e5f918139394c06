//! The `tui` command, which opens the investigation UI.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};

use super::Context;
use crate::audit::{BundledRuns, Runs};
use crate::tui;

/// The arguments of `tui`.
#[derive(Default, clap::Args)]
pub struct Tui {
    /// Open this run: a correlation id, a trace id, or an unambiguous prefix of either
    run: Option<String>,
    /// Review a bundle instead of the store
    #[arg(long, value_name = "FILE")]
    bundle: Option<PathBuf>,
    /// Hide card numbers, addresses and other sensitive text
    #[arg(long)]
    mask: bool,
}

impl Tui {
    pub fn run(self, context: &mut Context) -> Result<ExitCode> {
        ensure!(
            tui::has_terminal() && !context.global.json,
            "the UI needs a terminal; `runproof runs` and `runproof show RUN` print the same as text or JSON"
        );
        let masker = context.masker(self.mask)?;
        let objectives = context.rules(None)?.objectives;
        let (runs, open): (Box<dyn Runs>, _) = match (&self.bundle, self.run) {
            (Some(bundle), run) => (Box::new(BundledRuns::open(bundle)?), run),
            (None, name) => match (context.remote()?, name) {
                (None, None) => (Box::new(context.open_as_indexed()?), None),
                (Some(mut remote), name) => {
                    let id = name
                        .map(|name| remote.run(&name))
                        .transpose()?
                        .map(|run| run.correlation_id);
                    (Box::new(remote), id)
                }
                (None, Some(name)) => {
                    let mut log = context.open_as_indexed()?;
                    log.refresh_for(&name)?;
                    let id = log.resolve(&name)?;
                    (Box::new(log), Some(id))
                }
            },
        };
        let last_look = context.last_look().filter(|_| self.bundle.is_none());
        tui::run(
            runs,
            tui::Options { last_look, open, masker, objectives, ..tui::Options::default() },
        )?;
        Ok(ExitCode::SUCCESS)
    }
}
