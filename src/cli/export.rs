//! The `export` command, which writes runs to a file.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use indicatif::HumanBytes;

use super::Context;
use super::choices::one_of;
use super::output::{notice, run_progress};
use super::selection::{QUERY_HELP, Selection};
use crate::audit::{Anchors, Duplicates, Mentions};
use crate::export::{Exported, Format, Request, export, masking};
use crate::mask::Recipient;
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
    /// Also export the other run of each duplicate if it is another user's, or nobody's for sure
    #[arg(long, conflicts_with = "for_user")]
    duplicates: bool,
    /// Answer this user's request for access: only her runs, with other people masked
    #[arg(long, value_name = "ID", conflicts_with_all = ["mask", "mentions"])]
    for_user: Option<String>,
    /// A name, an address or another detail that is hers, though no record ties it to her id
    #[arg(long, value_name = "TEXT", requires = "for_user")]
    own: Vec<String>,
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
            duplicates: if self.duplicates { Duplicates::All } else { Duplicates::OfSameUser },
            recipient: self.for_user.map(|user| Recipient { user, own: self.own }),
            overwrite: self.force,
            is_one_file: false,
            checkpoints,
        };
        let exported = export(&mut *runs, &request, &run_progress())?;
        let out = request.out.display();
        exported.warnings.iter().for_each(|warning| notice(format_args!("warning: {warning}")));
        if exported.set_apart > 0 && request.recipient.is_none() {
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
        let masked = masking(&request);
        let (runs, bytes) = (count(exported.runs, "run"), HumanBytes(exported.bytes));
        context.tell(&exported, format_args!("Exported {runs} to {out} ({bytes}, {masked})."))?;
        if !context.global.json {
            remarks(&exported).try_for_each(|remark| context.out.line(remark))?;
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// What the recipient will be told, so that it is no surprise.
fn remarks(exported: &Exported) -> impl Iterator<Item = String> {
    let brought = (exported.brought_along > 0).then(|| {
        format!("It has {} that a duplicate repeats.", count(exported.brought_along, "further run"))
    });
    let omitted = exported.omitted.filter(|&runs| runs > 0);
    let omitted = omitted
        .map(|runs| format!("It says that it leaves out {} of its period.", count(runs, "run")));
    let proof = exported.proof_bytes.map(|bytes| {
        format!("It proves that no run is left out; that proof takes {}.", HumanBytes(bytes))
    });
    let pages = exported.pages.first().map(|second| {
        format!(
            "It goes on in {}, from {} on.",
            count(exported.pages.len(), "more file"),
            second.display()
        )
    });
    [brought, omitted, proof, pages].into_iter().flatten()
}
