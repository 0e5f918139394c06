//! The `erase` command, which erases the content of runs for good, after asking.

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context as _, Result, ensure};
use serde_json::json;

use super::Context;
use super::output::notice;
use super::selection;
use crate::audit::{AuditLog, Match, Mentions, Order, Plan, Selection};
use crate::export::Staged;
use crate::text::{count, one_line};

/// Runs that the question names one by one.
const MOST_NAMED: usize = 200;
const MATCH_COLUMNS: usize = 70;

/// The arguments of `erase`.
#[derive(clap::Args)]
#[command(
    after_help = "The query must match exactly: accents and punctuation count, and a word is not found inside a longer one."
)]
pub struct Erase {
    #[command(flatten)]
    selection: selection::Selection,
    /// Why; it is kept in the chain
    #[arg(long, value_name = "TEXT", required_unless_present_any = ["expired", "trust_clock"])]
    reason: Option<String>,
    /// Do not ask first
    #[arg(long)]
    yes: bool,
    /// Erase what is older than retention.max_age, as `serve` does by itself
    #[arg(long, conflicts_with_all = ["query", "since", "until", "reason", "forget", "mentions"])]
    expired: bool,
    /// Erase the rest even if a hold or the minimum retention keeps some runs
    #[arg(long)]
    skip_blocked: bool,
    /// Keep not even the runs' ids, also of runs that were erased before
    #[arg(long)]
    forget: bool,
    /// Also erase other people's runs that mention the person
    #[arg(long)]
    mentions: bool,
    /// Write the signed receipt to this new file, and do not print it
    #[arg(long, value_name = "FILE")]
    receipt: Option<PathBuf>,
    /// Confirm that the long gaps in the chain's times really passed, so that ages count them
    #[arg(long)]
    trust_clock: bool,
}

impl Erase {
    pub fn run(self, context: &mut Context) -> Result<ExitCode> {
        let mut log = context.open()?;
        if self.trust_clock {
            log.trust_clock()?;
            if self.reason.is_none() && !self.expired && self.selection.text().is_empty() {
                return context
                    .tell(&json!({"trusted": true}), "Ages now count the gaps in time so far.");
            }
        } else if self.expired {
            log.tick()?;
        }
        let order = self.order(&mut log)?;
        let plan = log.plan_erasure(&order)?;
        let checked = plan.check(&order);
        let asks = !self.yes && !plan.is_empty() && checked.is_ok();
        if asks {
            preview(&plan);
            if self.expired {
                notice("Whatever else has expired goes too, in further batches.");
            }
        }
        list(
            &plan.set_apart,
            "Set apart, as other people's or nobody's for sure; --mentions erases them too:",
        );
        list(&plan.near, "Near matches, which stay; to erase one, give its id:");
        checked?;
        log.require_writable()?;
        // An erasure cannot be made again, so a file that cannot be written is found out first.
        let file = self.receipt.as_deref().map(|path| {
            ensure!(!path.exists(), "{} exists; name a new file for the receipt", path.display());
            Staged::new(path, false)
        });
        let file = file.transpose()?;
        if asks {
            confirm()?;
        }
        let erased = log.erase_in_full(&order, &plan)?;
        erased.blocked.iter().for_each(|why| notice(format_args!("kept: {why}")));
        if let Some(why) = &erased.waiting {
            notice(format_args!("expiry waits: {why}"));
        }
        let runs = count(erased.runs.len(), "run");
        let records = count(erased.records, "record");
        context.tell(&erased, format_args!("Erased {runs} ({records})."))?;
        if !context.global.json {
            for copy in &erased.copies {
                context.out.line(format_args!("A copy remains in {}.", copy.description))?;
            }
        }
        let Some(receipt) = &erased.receipt else { return Ok(ExitCode::SUCCESS) };
        let saved = file.map(|file| file.publish_bytes(receipt.as_bytes()));
        if !context.global.json && !matches!(saved, Some(Ok(()))) {
            std::iter::once("")
                .chain(receipt.lines())
                .try_for_each(|line| context.out.line(line))?;
        }
        saved.transpose().context("the runs were erased, but the receipt is only printed")?;
        erased.require_finished()?;
        Ok(ExitCode::SUCCESS)
    }

    fn order(&self, log: &mut AuditLog) -> Result<Order> {
        let Some(reason) = self.reason.clone() else {
            ensure!(self.expired, "an erasure needs its --reason");
            return Order::expiry(log.config())
                .context("the settings have no retention.max_age, so nothing expires");
        };
        ensure!(
            !self.selection.text().trim().is_empty(),
            "the query is empty; erase by a run's id, a word, or a field such as user:ID"
        );
        let search = self.selection.search(log.narrow(&self.selection.text())?.checked()?)?;
        Ok(Order {
            selection: Selection::Matching(search),
            reason,
            skip_blocked: self.skip_blocked,
            forget: self.forget,
            mentions: if self.mentions { Mentions::Included } else { Mentions::SetApart },
        })
    }
}

fn preview(plan: &Plan) {
    let strays = if plan.strays.is_empty() {
        String::new()
    } else {
        format!(", and {} in no run", count(plan.strays.len(), "record"))
    };
    let heading =
        format!("This would erase {}{strays}. It cannot be undone.", count(plan.runs.len(), "run"));
    if plan.matches.is_empty() {
        notice(heading);
        plan.runs.iter().take(MOST_NAMED).for_each(|run| notice(format_args!("  {run}")));
        name_the_rest(plan.runs.len());
    } else {
        list(&plan.matches, &heading);
    }
}

/// Each run with its user, its date and what in it matches.
fn list(matches: &[Match], heading: &str) {
    if matches.is_empty() {
        return;
    }
    notice(heading);
    for Match { id, users, start, how, .. } in matches.iter().take(MOST_NAMED) {
        let users = if users.is_empty() { "no user".to_owned() } else { users.join(", ") };
        notice(format_args!(
            "  {id}  {users}  {}Z  {}",
            start.to_seconds(),
            one_line(how, MATCH_COLUMNS)
        ));
    }
    name_the_rest(matches.len());
}

fn name_the_rest(all: usize) {
    if all > MOST_NAMED {
        notice(format_args!("  and {} more", all - MOST_NAMED));
    }
}

fn confirm() -> Result<()> {
    ensure!(
        io::stdin().is_terminal(),
        "nothing was erased, since there is no terminal to ask in; --yes goes ahead"
    );
    write!(io::stderr(), "Erase? [y/N] ")?;
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    ensure!(["y", "yes"].contains(&answer.trim().to_lowercase().as_str()), "nothing was erased");
    Ok(())
}
