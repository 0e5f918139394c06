//! The `verify` command, which checks the store, a bundle or a receipt, and says what it did not
//! check.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;

use super::output::{Output, TextStyle};
use super::{BAD, Context};
use crate::audit::{Anchors, Verdict, verify_file, verify_store};
use crate::present::{Coverage, coverage};
use crate::text::count;

/// The arguments of `verify`.
#[derive(clap::Args)]
pub struct Verify {
    /// A bundle, or the receipt of an erasure, to check instead of the store
    bundle: Option<PathBuf>,
    /// What `runproof checkpoint` printed earlier, once or many times; catches a rollback or a rewrite
    #[arg(long, value_name = "FILE")]
    checkpoint: Option<PathBuf>,
    /// What `runproof key` printed; catches a log that someone else made
    #[arg(long, value_name = "FILE")]
    key: Option<PathBuf>,
    /// Witnesses' public keys, of which one must have cosigned; catches a rewrite by the key's holder
    #[arg(long, value_name = "FILE")]
    witness: Option<PathBuf>,
    /// The certificate, in PEM, of the authority that must have timestamped it; dates the runs
    #[arg(long, value_name = "FILE")]
    timestamp_ca: Option<PathBuf>,
    /// Also compute the index's summaries and text again
    #[arg(long)]
    deep: bool,
}

impl Verify {
    pub fn run(self, context: &mut Context) -> Result<ExitCode> {
        let anchors = Anchors::read(self.key.as_deref(), self.checkpoint.as_deref())?
            .with_outsiders(self.witness.as_deref(), self.timestamp_ca.as_deref())?;
        let verdict = match &self.bundle {
            Some(bundle) => verify_file(bundle, &anchors)?,
            None => verify_store(&context.location()?, &context.config()?, &anchors, self.deep)?,
        };
        if context.global.json {
            context.out.json(&verdict)?;
        } else if verdict.intact {
            self.explain(&mut context.out, &verdict)?;
        } else {
            context.out.styled(&[
                (TextStyle::Bad, "NOT INTACT"),
                (TextStyle::Plain, &format!(": {}", count(verdict.problems.len(), "problem"))),
            ])?;
            verdict
                .problems
                .iter()
                .try_for_each(|problem| context.out.line(format_args!("  {problem}")))?;
        }
        Ok(if verdict.intact { ExitCode::SUCCESS } else { ExitCode::from(BAD) })
    }

    fn explain(&self, out: &mut Output, verdict: &Verdict) -> Result<()> {
        let origin = verdict.origin.as_deref().unwrap_or_default();
        let what =
            if verdict.receipt { "a receipt".to_owned() } else { count(verdict.records, "record") };
        out.styled(&[
            (TextStyle::Good, "Intact"),
            (TextStyle::Plain, &format!(": {what} of the log {origin}")),
        ])?;
        for (coverage, what) in coverage(verdict, self.deep) {
            let style =
                if coverage == Coverage::Note { TextStyle::Doubtful } else { TextStyle::Plain };
            out.styled(&[
                (style, &format!("  {:13}", coverage.name())),
                (TextStyle::Plain, &what),
            ])?;
        }
        Ok(())
    }
}
