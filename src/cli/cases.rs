//! The `cases` command, which writes variants of a scenario for a person to review.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};

use super::{Context, FAILED};
use crate::config::read_text;
use crate::simulate::{Author, Authored};
use crate::text::count;

/// The arguments of `cases`.
#[derive(clap::Args)]
pub struct Cases {
    /// The scenario to vary
    scenario: PathBuf,
    /// The folder for the cases, each of which is a file
    #[arg(long, value_name = "FOLDER")]
    out: PathBuf,
    /// Have the scenario's `author_model` write them from the requirements in this text file [default: edge cases by rule]
    #[arg(long, value_name = "FILE")]
    requirements: Option<PathBuf>,
    /// Replace files that exist
    #[arg(long)]
    force: bool,
}

impl Cases {
    pub fn run(self, context: &mut Context) -> Result<ExitCode> {
        let (config, state) = (context.config()?, context.location()?.dir);
        let mut author = Author::of(&self.scenario, (&config, &state), self.force)?;
        let outcome = match &self.requirements {
            Some(file) => {
                let requirements = read_text(file)?.replace("\r\n", "\n");
                ensure!(!requirements.trim().is_empty(), "{} is empty", file.display());
                author.cases_for(&requirements, &self.out)?
            }
            None => author.edge_cases(&self.out)?,
        };
        if context.global.json {
            context.out.json(&outcome)?;
        } else {
            self.print(&outcome, context)?;
        }
        Ok(if outcome.written.is_empty() { ExitCode::from(FAILED) } else { ExitCode::SUCCESS })
    }

    fn print(&self, outcome: &Authored, context: &mut Context) -> Result<()> {
        let out = &mut context.out;
        for case in &outcome.written {
            out.line(format_args!("wrote    {}  {}", case.file.display(), case.why))?;
        }
        outcome.refused.iter().try_for_each(|why| out.line(format_args!("unsound  {why}")))?;
        outcome
            .not_applicable
            .iter()
            .try_for_each(|why| out.line(format_args!("no case  {why}")))?;
        if outcome.written.is_empty() {
            return out.line("No case was written.");
        }
        let (cases, folder) = (count(outcome.written.len(), "case"), self.out.display());
        out.line(format_args!(
            "Wrote {cases}. Review what each expects, and then run: runproof simulate {folder}"
        ))
    }
}
