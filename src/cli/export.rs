//! The `export` command, which writes runs to a file.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use indicatif::HumanBytes;

use super::Context;
use super::choices::one_of;
use super::output::{notice, run_progress};
use super::selection::{QUERY_HELP, Selection};
use crate::audit::{Anchors, Mentions};
use crate::export::{Format, Request, export};
use crate::text::count;

/// The arguments of `export`.
#[derive(clap::Args)]
#[command(after_help = QUERY_HELP)]
pub struct Export {
    #[command(flatten)]
    selection: Selection,
    /// The file to write
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    #[arg(long, default_value_t, value_parser = one_of(Format::ALL, Format::name, Format::description))]
    format: Format,
    /// Hide card numbers, addresses and other sensitive text; a bundle still verifies
    #[arg(long)]
    mask: bool,
    /// When the query is about a person, also export other people's runs that mention her
    #[arg(long)]
    mentions: bool,
    /// Saved checkpoints, which the bundle then proves that it extends
    #[arg(long, value_name = "FILE")]
    checkpoint: Option<PathBuf>,
    /// Replace the file if it exists
    #[arg(long)]
    force: bool,
}

impl Export {
    pub fn run(self, context: &mut Context) -> Result<ExitCode> {
        let checkpoints = Anchors::read(None, self.checkpoint.as_deref())?.checkpoints;
        let mut runs = context.runs()?;
        let search = self.selection.search(runs.select(&self.selection.text())?)?;
        let request = Request {
            search,
            out: self.out,
            format: self.format,
            mask: self.mask,
            mentions: if self.mentions { Mentions::Included } else { Mentions::SetApart },
            overwrite: self.force,
            checkpoints,
        };
        let exported = export(&mut *runs, &request, &run_progress());
        let exported = exported?;
        let out = request.out.display();
        if exported.set_apart > 0 {
            let runs = count(exported.set_apart, "run");
            notice(format_args!(
                "Left out: {runs} of other people that mention the person; --mentions exports those too."
            ));
        }
        if !exported.recorded {
            notice(
                "warning: this store cannot be written, so the export is not recorded in its chain",
            );
        }
        let extension = request.out.extension().and_then(|extension| extension.to_str());
        if let Some(other @ ("csv" | "html" | "jsonl" | "sqlite")) = extension
            && self.format == Format::Bundle
        {
            notice(format_args!(
                "warning: {out} is a zip bundle despite its name; --format {other} writes that format"
            ));
        }
        let masked = if exported.masked { "masked" } else { "not masked" };
        context.tell(
            &exported,
            format_args!(
                "Exported {} to {out} ({}, {masked}).",
                count(exported.runs, "run"),
                HumanBytes(exported.bytes)
            ),
        )
    }
}
