//! The commands `causes`, which groups failed and doubtful runs, and `affected`, which lists whom
//! one cause has affected.

use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;

use super::Context;
use super::output::{Output, TextStyle, notice};
use super::selection::{QUERY_HELP, Selection};
use crate::audit::{self, ListedCause};
use crate::export::write_affected;
use crate::index::Search;
use crate::present;
use crate::text::{count, visible, wrap};

/// The arguments of `causes`.
#[derive(clap::Args)]
#[command(after_help = QUERY_HELP)]
pub struct Causes {
    #[command(flatten)]
    selection: Selection,
    /// Hide card numbers, addresses and other sensitive text
    #[arg(long)]
    mask: bool,
}

/// The arguments of `affected`.
#[derive(clap::Args)]
#[command(after_help = QUERY_HELP)]
pub struct Affected {
    /// A cause's id, as `runproof causes` prints it, or its start
    cause: String,
    #[command(flatten)]
    selection: Selection,
    /// Hide card numbers, addresses and other sensitive text
    #[arg(long)]
    mask: bool,
}

impl Causes {
    pub fn run(self, context: &mut Context) -> Result<ExitCode> {
        let masker = context.masker(self.mask)?;
        let mut runs = context.runs()?;
        let search = self.selection.search(runs.select(&self.selection.text())?)?;
        let causes = audit::causes(&mut *runs, &search, masker.as_ref())?;
        for cause in &causes {
            if context.global.json {
                context.out.json(cause)?;
            } else {
                print(&mut context.out, cause)?;
            }
        }
        context.out.flush()?;
        if let (false, Some(worst)) = (context.global.json, causes.first()) {
            let id = &worst.id;
            notice(format_args!(
                "Next, for one of {}: runproof runs cause:{id}; affected {id}; note --cause {id} --verdict resolved",
                count(causes.len(), "cause")
            ));
        } else if !context.global.json {
            let has_runs = !runs.find(&Search { limit: Some(1), ..search })?.is_empty();
            notice(if has_runs { "No run has failed, or is in doubt." } else { "No run matches." });
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn print(out: &mut Output, cause: &ListedCause) -> Result<()> {
    const LABEL: usize = 12;
    let style = match (cause.open, cause.doubt) {
        (0, _) => TextStyle::Plain,
        (_, true) => TextStyle::Doubtful,
        (_, false) => TextStyle::Bad,
    };
    let rule = format!("{}{}", cause.rule, if cause.doubt { " (doubt)" } else { "" });
    let open = format!("  {} of {} open  {}  ", cause.open, cause.runs, present::trend(cause));
    out.styled(&[
        (TextStyle::Bold, &format!("{:LABEL$}", cause.id)),
        (style, &rule),
        (TextStyle::Plain, &open),
        (TextStyle::Bold, present::cause_state(cause)),
    ])?;
    let facts = [("What", present::cause_sentence(cause))]
        .into_iter()
        .chain((!cause.at_stake.is_empty()).then(|| ("At stake", present::at_stake(cause))))
        .chain(cause.owner.clone().map(|owner| ("Owner", owner)))
        .chain(present::cause_facts(cause));
    let room = out.width.map_or(usize::MAX, |width| width.saturating_sub(LABEL).max(20));
    for (label, text) in facts {
        for (at, line) in wrap(&visible(&text), room).into_iter().enumerate() {
            out.line(format_args!("  {:10}{line}", if at == 0 { label } else { "" }))?;
        }
    }
    out.line("")
}

impl Affected {
    pub fn run(self, context: &mut Context) -> Result<ExitCode> {
        anyhow::ensure!(
            !context.global.json,
            "`affected` prints CSV; `runproof runs cause:ID --json` has the same as JSON"
        );
        let masker = context.masker(self.mask)?;
        let mut runs = context.runs()?;
        let cause = ListedCause::named(runs.causes(&Search::default())?, &self.cause)?;
        let search = self.selection.search(runs.select(&self.selection.text())?)?;
        write_affected(&mut *runs, (&cause.id, search), masker.as_ref(), &mut context.out)?;
        Ok(ExitCode::SUCCESS)
    }
}
