//! The `simulate` command, which runs scenarios, and prints their results.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result, bail, ensure};
use serde_json::json;
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};

use super::Context;
use super::check::{exit_code, print_breach, style};
use super::output::{Output, TextStyle, notice};
use crate::check::{Breach, CheckResult, JunitCase, command_line, open_command, write_junit};
use crate::config::Config;
use crate::present::percent;
use crate::server::{Address, Addresses};
use crate::simulate::{
    FaultKind, Observer, Overrides, Round, Scenario, ScenarioReport, Schedule, Simulator,
    TrialReport,
};
use crate::text::{count, duration, parse_age};

/// The arguments of `simulate`.
#[derive(clap::Args)]
#[command(
    after_help = "Exit status: 0 all passed; 1 a scenario failed; 2 one has a mistake, or could not be judged."
)]
pub struct Simulate {
    /// Scenario files, or folders of them
    #[arg(required = true, value_name = "SCENARIO")]
    scenarios: Vec<PathBuf>,
    /// Start this as the system under test, in place of the scenario's command
    #[arg(last = true, value_name = "COMMAND")]
    command: Vec<String>,
    /// Drive the system that runs here
    #[arg(long)]
    url: Option<String>,
    /// A host that the system may reach besides the stubs, such as its model's
    #[arg(long, value_name = "HOST[:PORT]")]
    allow: Vec<String>,
    /// Replace a value of the context
    #[arg(long, value_name = "NAME=VALUE", value_parser = assignment)]
    set: Vec<(String, String)>,
    /// For the random values and faults [default: a new one, which is printed]
    #[arg(long)]
    seed: Option<u64>,
    /// Run each scenario this often, each time with the next seed; with --every, stop after this many rounds
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    repeat: Option<u32>,
    /// The share of its trials, in percent, that a scenario must pass
    #[arg(long, value_name = "PERCENT", default_value = "100", value_parser = percentage)]
    min_pass_rate: f64,
    /// Also try each kind of fault on each write, or only those named, as in --vary=timeout,error
    #[arg(long, value_name = "KINDS", num_args = 0.., require_equals = true, value_delimiter = ',', value_parser = fault_kind)]
    vary: Option<Vec<FaultKind>>,
    /// Run this many trials at once
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u8).range(1..=64))]
    jobs: u8,
    /// Serve only this many of a replay's recorded answers, and then ask the real model; 0 serves none
    #[arg(long, value_name = "N")]
    live_after: Option<usize>,
    /// Go on as a probe, with alerts, at this interval; after a failure, four times as often
    #[arg(long, value_name = "TIME", value_parser = parse_age)]
    every: Option<Duration>,
    /// Rules for every run, as for `check` [default: check.rules in the settings]
    #[arg(long, value_name = "FILE")]
    rules: Option<PathBuf>,
    /// Also write the result as JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// If all pass, write a pact for each stub service into this folder
    #[arg(long, value_name = "FOLDER")]
    pact: Option<PathBuf>,
    /// What those pacts call the system
    #[arg(long, value_name = "NAME", default_value = "agent", requires = "pact")]
    consumer: String,
    /// Where to receive the system's spans, by either protocol, and to serve /metrics [default: a free port]
    #[arg(long, value_name = "ADDR", default_value = "0", hide_default_value = true)]
    http: Address,
}

fn assignment(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=')
        .map(|(name, value)| (name.to_owned(), value.to_owned()))
        .ok_or("write NAME=VALUE")
}

fn fault_kind(text: &str) -> Result<FaultKind, String> {
    let names = Vec::from_iter(FaultKind::ALL.iter().map(|kind| kind.name()));
    let kind = FaultKind::ALL.iter().find(|kind| kind.name() == text.trim().replace('-', "_"));
    kind.copied().ok_or_else(|| format!("the kinds are {}", names.join(", ")))
}

fn percentage(text: &str) -> Result<f64, &'static str> {
    let percent =
        text.trim_end_matches('%').parse().ok().filter(|percent| (1.0..=100.0).contains(percent));
    percent.map(|percent: f64| percent / 100.0).ok_or("write a percentage from 1 to 100")
}

impl Simulate {
    pub fn run(self, context: &mut Context) -> Result<ExitCode> {
        let result = self.simulate(context);
        if let Some((path, error)) = self.junit.as_ref().zip(result.as_ref().err()) {
            write_junit(path, &[JunitCase::not_done("simulate", error)])?;
        }
        result.map(exit_code)
    }

    fn simulate(&self, context: &mut Context) -> Result<CheckResult> {
        let overrides = Overrides {
            context: self.set.clone(),
            url: self.url.clone(),
            command: self.command.clone(),
            allow: self.allow.clone(),
            live_after: self.live_after,
        };
        let scenarios = self
            .scenarios
            .iter()
            .map(|path| Scenario::load_all(path, &overrides))
            .collect::<Result<Vec<_>>>()?;
        let scenarios: Vec<Scenario> = scenarios.into_iter().flatten().collect();
        Scenario::check_overrides(&scenarios, &overrides)?;
        ensure!(
            self.every.is_none_or(|every| !every.is_zero()),
            "--every needs some time between rounds"
        );
        if let Some(fixed) = scenarios.iter().find(|it| self.jobs > 1 && it.has_fixed_address()) {
            bail!(
                "{} has a fixed `url` or `ports`, so its trials cannot run side by side; leave out --jobs",
                fixed.path.display()
            );
        }
        let scenarios: Vec<_> = scenarios.into_iter().map(Arc::new).collect();

        let config = context.config()?;
        let config = Config {
            alerts: if self.every.is_some() { config.alerts.clone() } else { Default::default() },
            ..config
        };
        let addresses = Addresses { grpc: None, http: Some(self.http.clone()) };
        let mut simulator = Simulator::start(
            (&context.location()?, &config),
            &addresses,
            self.rules.clone(),
            &scenarios,
            super::context::token(),
        )?;
        // The system has a process group of its own, so only we can end it.
        [SIGINT, SIGTERM, SIGHUP, SIGQUIT].into_iter().try_for_each(|signal| {
            signal_hook::flag::register(signal, Arc::clone(&simulator.interrupted)).map(drop)
        })?;
        let schedule = Schedule {
            every: self.every,
            repeat: self.repeat,
            seed: self.seed.unwrap_or_else(|| fastrand::u32(..).into()),
            varied: match self.vary.as_deref() {
                Some([]) => FaultKind::ALL.to_vec(),
                kinds => kinds.unwrap_or_default().to_vec(),
            },
            jobs: self.jobs.into(),
            least_pass_rate: self.min_pass_rate,
        };
        if self.every.is_some()
            && let Some(address) = simulator.bound().http
        {
            notice(format_args!("Probing; metrics are at http://{address}/metrics"));
        }
        let mut printer = Printer {
            store: context.named_store(),
            is_json: context.global.json,
            out: &mut context.out,
            junit: self.junit.as_deref(),
            pacts: self.pact.as_deref().map(|folder| PactFolder {
                folder,
                consumer: &self.consumer,
                config: &config,
            }),
        };
        let result = simulator.run(&scenarios, &schedule, &mut printer);
        simulator.finish().and(result)
    }
}

/// Prints trials and rounds as they end, and writes the JUnit file after each round.
struct Printer<'p> {
    out: &'p mut Output,
    is_json: bool,
    /// What another command needs after `--store` to open a trial's runs.
    store: Option<String>,
    junit: Option<&'p Path>,
    pacts: Option<PactFolder<'p>>,
}

/// Where the pacts of a round go, and whose they are.
struct PactFolder<'p> {
    folder: &'p Path,
    consumer: &'p str,
    config: &'p Config,
}

impl PactFolder<'_> {
    /// A system that failed may have asked for what it should not, or stopped short of what it needs.
    fn write(&self, round: &Round) -> Result<()> {
        if round.result != CheckResult::Passed {
            notice("No pact was written, since not all scenarios passed.");
            return Ok(());
        }
        let pacts = round.pacts(self.config)?;
        let files = Vec::from_iter(pacts.files(self.consumer));
        ensure!(
            !files.is_empty(),
            "no stub served a request over HTTP, so there is no pact to write"
        );
        for (name, pact) in files {
            let file = self.folder.join(name);
            std::fs::create_dir_all(self.folder)
                .and_then(|()| std::fs::write(&file, format!("{pact:#}\n")))
                .with_context(|| format!("cannot write {}", file.display()))?;
            let interactions =
                count(pact["interactions"].as_array().map_or(0, Vec::len), "interaction");
            notice(format_args!("Wrote {}, with {interactions}.", file.display()));
        }
        Ok(())
    }
}

impl Observer for Printer<'_> {
    fn trial_ended(&mut self, scenario: &Scenario, trial: &TrialReport) -> Result<()> {
        if self.is_json { Ok(()) } else { print(self.out, scenario, trial, self.store.as_deref()) }
    }

    fn round_ended(&mut self, round @ Round { seed, result, scenarios }: &Round) -> Result<()> {
        if self.is_json {
            let passed = *result == CheckResult::Passed;
            self.out.json(
                &json!({"passed": passed, "result": result, "seed": seed, "scenarios": scenarios}),
            )?;
        } else {
            summarise(self.out, scenarios, *result)?;
        }
        self.out.flush()?;
        if let Some(path) = self.junit {
            let store = self.store.as_deref();
            let cases = scenarios.iter().flat_map(|outcome| {
                outcome.trials.iter().map(move |trial| case(outcome, trial, store))
            });
            write_junit(path, &cases.collect::<Vec<_>>())?;
        }
        self.pacts.iter().try_for_each(|pacts| pacts.write(round))
    }

    fn round_failed(&mut self, error: &anyhow::Error) {
        notice(format_args!("error: {error:#}"));
    }

    fn next_round_after(&mut self, pause: Duration) {
        if !self.is_json {
            notice(format_args!("The next round is {} after this one began.", duration(pause)));
        }
    }
}

fn title(name: &str, trial: &TrialReport) -> String {
    format!(
        "{name}{}",
        trial.variation.as_ref().map(|fault| format!(", with {fault}")).unwrap_or_default()
    )
}

fn print(
    out: &mut Output,
    scenario: &Scenario,
    trial: &TrialReport,
    store: Option<&str>,
) -> Result<()> {
    let ids: Vec<&str> = trial.runs.iter().map(|run| run.correlation_id.as_str()).collect();
    let facts = format!(
        "  seed {}, {}, {}",
        trial.seed,
        duration(Duration::from_secs_f64(trial.seconds)),
        ids.join(" ")
    );
    out.styled(&[
        (style(trial.result), trial.result.name()),
        (TextStyle::Bold, &format!(" {}", title(&scenario.name, trial))),
        (TextStyle::Plain, &facts),
    ])?;
    for run in trial.runs.iter().filter(|run| run.result != CheckResult::Passed) {
        run.findings.iter().try_for_each(|breach| print_breach(out, breach))?;
        out.line(format_args!("  open      {}", open_command(&run.correlation_id, store)))?;
    }
    if let Some(id) =
        ids.first().filter(|_| trial.is_conversation && trial.result == CheckResult::Failed)
    {
        let file = scenario.path.display().to_string();
        let save =
            command_line(store, &["replay", id, "--from", &file, "--out", &format!("{id}.toml")]);
        out.line(format_args!("  save      {save}"))?;
    }
    trial.doubts.iter().try_for_each(|doubt| {
        out.styled(&[(TextStyle::Doubtful, "  undecided "), (TextStyle::Plain, doubt)])
    })?;
    trial
        .drift
        .iter()
        .flatten()
        .try_for_each(|drift| out.line(format_args!("  drift     {drift}")))?;
    trial.notices.iter().try_for_each(|notice| out.line(format_args!("  note      {notice}")))?;
    Ok(out.flush()?)
}

fn summarise(out: &mut Output, outcomes: &[ScenarioReport], result: CheckResult) -> Result<()> {
    out.line("")?;
    if outcomes.iter().any(|outcome| outcome.trials.len() > 1) {
        let row = |it: &ScenarioReport| {
            [
                it.name.clone(),
                format!("{} of {}", it.passed, it.trials.len() - it.left_out),
                if it.left_out < it.trials.len() {
                    percent(it.pass_rate)
                } else {
                    "—".to_owned()
                },
                it.result.to_string(),
            ]
        };
        out.table(
            "",
            ["SCENARIO", "PASSED", "RATE", "RESULT"],
            &outcomes.iter().map(row).collect::<Vec<_>>(),
        )?;
    }
    for outcome in outcomes.iter().filter(|it| it.left_out > 0 && it.trials.len() > 1) {
        let (name, trials) = (&outcome.name, count(outcome.left_out, "trial"));
        out.line(format_args!(
            "The rate of {name} leaves out {trials} in which the user's model failed."
        ))?;
    }
    let has_done_harm =
        |it: &&ScenarioReport| it.passed > 0 && it.trials.iter().any(|trial| trial.has_done_harm);
    for outcome in outcomes.iter().filter(has_done_harm) {
        out.line(format_args!(
            "{} has a fault in an effect, which no pass rate excuses.",
            outcome.name
        ))?;
    }
    summarise_drift(out, outcomes)?;
    let passed = outcomes.iter().filter(|outcome| outcome.result == CheckResult::Passed).count();
    out.styled(&[(
        style(result),
        &format!("{passed} of {} passed.", count(outcomes.len(), "scenario")),
    )])
}

/// For several replays: how many did otherwise than was recorded, and in which.
fn summarise_drift(out: &mut Output, outcomes: &[ScenarioReport]) -> Result<()> {
    let mut by_file: BTreeMap<&Path, Option<&String>> = BTreeMap::new();
    for outcome in outcomes {
        for drift in
            outcome.trials.iter().filter(|it| it.variation.is_none()).flat_map(|it| &it.drift)
        {
            let first = by_file.entry(&outcome.file).or_default();
            *first = first.or(drift.first());
        }
    }
    if by_file.len() < 2 {
        return Ok(());
    }
    let row = |(file, drift): (&&Path, &Option<&String>)| {
        Some([file.display().to_string(), (*drift)?.clone()])
    };
    let rows = Vec::from_iter(by_file.iter().filter_map(row));
    if !rows.is_empty() {
        out.table("", ["REPLAY", "FIRST DRIFT"], &rows)?;
    }
    out.line(format_args!("{} of {} drifted.", rows.len(), count(by_file.len(), "replay")))
}

fn case(outcome: &ScenarioReport, trial: &TrialReport, store: Option<&str>) -> JunitCase {
    let findings = trial.runs.iter().flat_map(|run| run.findings.iter().map(Breach::describe));
    let commands = trial.runs.iter().map(|run| open_command(&run.correlation_id, store));
    JunitCase {
        suite: outcome.name.clone(),
        name: format!("{}, seed {}", title(&outcome.name, trial), trial.seed),
        // A failure within --min-pass-rate shows as skipped, so that the report agrees with the exit status.
        result: Some(trial.result)
            .filter(|&own| own == CheckResult::Passed || outcome.result != CheckResult::Passed),
        seconds: Some(trial.seconds),
        lines: findings.chain(trial.doubts.clone()).chain(commands).collect(),
    }
}
