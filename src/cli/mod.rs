//! The command line: flags and printing, with a file for each command.

mod anchor;
mod backup;
mod cases;
mod causes;
mod check;
mod choices;
mod compare;
mod context;
mod demo;
mod diff;
mod erase;
mod example_agent;
mod example_model;
mod export;
mod history;
mod hold;
mod import;
mod keys;
mod ledger;
mod logging;
mod mcp;
mod metrics;
mod note;
mod output;
mod replay;
mod runs;
mod selection;
mod serve;
mod show;
mod simulate;
mod status;
mod token;
mod tui;
mod verify;

use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};

use crate::audit;
use context::{Context, Global};
use output::Output;

/// The exit status when what was checked is bad.
const BAD: u8 = 1;
/// The exit status when the job could not be done.
const FAILED: u8 = 2;

/// A tamper-evident audit log of what AI agents really did, built from their OpenTelemetry spans.
///
/// With no command, it opens the investigation UI.
#[derive(Parser)]
#[command(
    version,
    max_term_width = 100,
    after_help = "Try it with `runproof demo`.\n\nExit status: 0 fine; 1 what was checked is bad; 2 the job could not be done."
)]
struct Arguments {
    #[command(flatten)]
    global: Global,
    #[command(subcommand)]
    command: Option<Command>,
}

/// The subcommands. Each variant's comment is its line in the help.
#[derive(Subcommand)]
enum Command {
    /// Send a day of example runs through a real receiver, and open them
    Demo,
    /// Receive spans and logs over OTLP
    Serve(serve::Serve),
    /// Read trace and log files
    Import(import::Import),
    /// Compare runs with a system of record
    #[command(subcommand)]
    Ledger(ledger::Ledger),
    /// Open the investigation UI
    Tui(tui::Tui),
    /// List and search runs, newest first
    #[command(visible_alias = "search")]
    Runs(runs::Runs),
    /// Walk one run from its prompt to its final ledger state
    Show(show::Show),
    /// Group failed and doubtful runs by cause, with the money at stake, the worst first
    Causes(causes::Causes),
    /// List the users, subjects, entries and amounts that a cause has affected, as CSV
    Affected(causes::Affected),
    /// Chain a comment, a verdict or an assignment on a run, a selection or a cause
    Note(note::Note),
    /// Let a coding agent search and read runs, as an MCP server on standard input and output
    Mcp(mcp::Mcp),
    /// Gate a release: fail on error findings, broken rules and missed objectives
    Check(check::Check),
    /// Show rates and times, by period and by group
    Metrics(metrics::Metrics),
    /// Show what differs between two runs
    Diff(diff::Diff),
    /// Tell whether a candidate's runs are worse than a baseline's
    Compare(compare::Compare),
    /// Drive a system through scenarios, with faulty stubs around it, and judge the runs
    Simulate(simulate::Simulate),
    /// Write masked scenarios that play recorded runs again
    Replay(replay::Replay),
    /// Write edge cases of a scenario by rule, or cases from requirements with a model
    Cases(cases::Cases),
    /// Be an MCP server on standard input and output that passes all on to a scenario's stub
    McpStub {
        /// The stub's address, which the system under test gets as NAME_URL
        url: String,
    },
    /// Evaluate Rego policies for another runproof, which can then limit and end this one
    #[command(name = crate::check::WORKER_COMMAND, hide = true)]
    EvaluatePolicy,
    /// Be the small scripted agent that the example scenarios drive
    ExampleAgent(example_agent::ExampleAgent),
    /// Run another command beside the scripted model that the examples ask
    ExampleModel(example_model::ExampleModel),
    /// Write runs to a file, by default as evidence that can be verified
    Export(export::Export),
    /// Check the store, a bundle, or the receipt of an erasure
    Verify(verify::Verify),
    /// Have the head cosigned by the witnesses and timestamped now, as `serve` does on a timer
    Anchor,
    /// Print the signed head, to keep elsewhere
    Checkpoint,
    /// Print the public keys, to keep elsewhere
    Key(keys::Key),
    /// Erase the content of runs for good
    Erase(erase::Erase),
    /// Keep runs from being erased
    #[command(subcommand)]
    Hold(hold::Hold),
    /// Give and take away access to a server
    #[command(subcommand)]
    Token(token::Token),
    /// Make a consistent copy that opens as a store
    Backup(backup::Backup),
    /// Count what the store holds
    Status,
    /// List starts, stops, refusals, remote reads, exports, holds, erasures, backups and tokens
    History,
    /// Rebuild the index from the chain
    Reindex,
    /// Pack every record now and shrink the files, as `serve` and `import` mostly do by themselves
    Pack,
    /// Print completions for a shell
    Completions { shell: clap_complete::Shell },
}

pub fn main() -> ExitCode {
    let Arguments { global, command } = Arguments::parse_from(selection::with_negations_last(
        std::env::args_os(),
        &Arguments::command(),
    ));
    let mut context = Context { global, out: Output::new() };
    let outcome = run(command, &mut context);
    match outcome.and_then(|code| Ok(context.out.flush().map(|()| code)?)) {
        Ok(code) => code,
        Err(error) if error.is::<output::Closed>() => ExitCode::SUCCESS,
        Err(error) => {
            _ = context.out.flush();
            output::notice(format_args!("error: {error:#}"));
            ExitCode::from(if audit::is_tampering(&error) { BAD } else { FAILED })
        }
    }
}

fn run(command: Option<Command>, context: &mut Context) -> Result<ExitCode> {
    let command = command.unwrap_or(Command::Tui(tui::Tui::default()));
    match &command {
        // A line on standard error would spoil the screen.
        Command::Tui(_) | Command::Demo => {}
        Command::Serve(serve) => serve.logging.start(),
        _ => logging::Logging::USUAL.start(),
    }
    match command {
        Command::Demo => demo::run(context),
        Command::Serve(serve) => serve.run(context),
        Command::Import(import) => import.run(context),
        Command::Ledger(ledger) => ledger.run(context),
        Command::Tui(tui) => tui.run(context),
        Command::Runs(runs) => runs.run(context),
        Command::Show(show) => show.run(context),
        Command::Causes(causes) => causes.run(context),
        Command::Affected(affected) => affected.run(context),
        Command::Mcp(mcp) => mcp.run(context),
        Command::Note(note) => note.run(context),
        Command::Check(check) => check.run(context),
        Command::Metrics(metrics) => metrics.run(context),
        Command::Diff(diff) => diff.run(context),
        Command::Compare(compare) => compare.run(context),
        Command::Simulate(simulate) => simulate.run(context),
        Command::Replay(replay) => replay.run(context),
        Command::ExampleAgent(agent) => agent.run(),
        Command::ExampleModel(model) => model.run(),
        Command::Cases(cases) => cases.run(context),
        Command::McpStub { url } => {
            crate::simulate::bridge_to_mcp_stub(&url).map(|()| ExitCode::SUCCESS)
        }
        Command::EvaluatePolicy => crate::check::serve_policy().map(|()| ExitCode::SUCCESS),
        Command::Export(export) => export.run(context),
        Command::Verify(verify) => verify.run(context),
        Command::Anchor => anchor::run(context),
        Command::Checkpoint => keys::checkpoint(context),
        Command::Key(key) => key.run(context),
        Command::Erase(erase) => erase.run(context),
        Command::Hold(hold) => hold.run(context),
        Command::Token(token) => token.run(context),
        Command::Backup(backup) => backup.run(context),
        Command::Status => status::run(context),
        Command::History => history::run(context),
        Command::Reindex => status::reindex(context),
        Command::Pack => status::pack(context),
        Command::Completions { shell } => {
            clap_complete::generate(shell, &mut Arguments::command(), "runproof", &mut context.out);
            Ok(ExitCode::SUCCESS)
        }
    }
}
