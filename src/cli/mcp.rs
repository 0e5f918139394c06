//! The `mcp` command, which lets a coding agent read runs.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;

use super::Context;
use crate::audit::{BundledRuns, Runs};

/// The arguments of `mcp`.
#[derive(clap::Args)]
pub struct Mcp {
    /// Read a bundle instead of the store
    #[arg(long, value_name = "FILE")]
    bundle: Option<PathBuf>,
    /// Give the client sensitive text too, which it may send to its model's provider
    #[arg(long)]
    unmasked: bool,
}

impl Mcp {
    pub fn run(self, context: &mut Context) -> Result<ExitCode> {
        let runs: Box<dyn Runs> = match &self.bundle {
            Some(bundle) => Box::new(BundledRuns::open(bundle)?),
            None => context.runs()?,
        };
        crate::mcp::serve(runs, context.masker(!self.unmasked)?)?;
        Ok(ExitCode::SUCCESS)
    }
}
