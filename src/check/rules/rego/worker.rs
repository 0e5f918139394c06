//! The process in which a policy is evaluated.
//!
//! One built-in call, such as `numbers.range`, can take any time and memory, and cannot be stopped
//! from within. So the evaluator is a second runproof, which can be limited and killed. It reads the
//! policy from its first line of input and a run from each later one, and answers each with a line.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdin, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};

use anyhow::{Context, Result, bail};
use rustix::process::{Resource, Rlimit, setrlimit};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::evaluator::{Evaluator, Policy};
use super::reading::Reading;
use crate::config::limits;
use crate::text::duration;

/// The hidden subcommand that calls [`serve_policy`].
pub const WORKER_COMMAND: &str = "evaluate-policy";

/// An answer, or the policy's fault in words.
type Outcome<T> = Result<T, String>;

/// A running evaluator that has loaded its policy. It is killed when it is dropped.
pub(super) struct Worker {
    process: Child,
    input: ChildStdin,
    answers: Receiver<String>,
}

impl Worker {
    /// Also gives what the policy reads.
    pub fn start(policy: &Policy) -> Result<(Self, Reading)> {
        let mut process = Command::new(std::env::current_exe()?)
            .arg(WORKER_COMMAND)
            .env_clear()
            // The allocator would otherwise take the whole limit at its start.
            .env("MIMALLOC_ARENA_RESERVE", "32MiB")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .context("the process that evaluates policies cannot be started")?;
        let (input, output) =
            process.stdin.take().zip(process.stdout.take()).context("it has no pipes")?;
        let (sender, answers) = mpsc::sync_channel(1);
        std::thread::spawn(move || {
            BufReader::new(output)
                .lines()
                .map_while(Result::ok)
                // regorus prints a line of its own when it cannot order a rule's statements.
                .filter(|line| line.starts_with('{'))
                .try_for_each(|line| sender.send(line))
        });
        let mut worker = Self { process, input, answers };
        let reading = worker.ask(&serde_json::to_string(policy)?)?.map_err(anyhow::Error::msg)?;
        Ok((worker, reading))
    }

    /// The value of each rule that denies. Fails if the process has passed a limit, and is then of
    /// no more use.
    pub fn evaluate(&mut self, run: &str) -> Result<Outcome<Vec<Value>>> {
        self.ask(run)
    }

    fn ask<T: DeserializeOwned>(&mut self, line: &str) -> Result<Outcome<T>> {
        let sent = self.input.write_all(format!("{line}\n").as_bytes());
        match sent.map(|()| self.answers.recv_timeout(limits::POLICY_TIME)) {
            Ok(Ok(answer)) => Ok(serde_json::from_str(&answer)?),
            Ok(Err(RecvTimeoutError::Timeout)) => {
                bail!("the policy took longer than the limit of {}", duration(limits::POLICY_TIME))
            }
            _ => bail!(
                "the policy needed more than the limit of {} bytes of memory, or nests too deeply",
                limits::POLICY_MEMORY_BYTES
            ),
        }
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}

/// Is the evaluator, until its standard input ends.
pub fn serve_policy() -> Result<()> {
    for (resource, most) in [(Resource::Data, limits::POLICY_MEMORY_BYTES), (Resource::Core, 0)] {
        let allowed = rustix::process::getrlimit(resource).maximum;
        let most = Some(allowed.map_or(most, |allowed| allowed.min(most)));
        setrlimit(resource, Rlimit { current: most, maximum: most })?;
    }
    let mut lines = std::io::stdin().lines();
    let policy: Policy = serde_json::from_str(&lines.next().context("no policy was given")??)?;
    let mut evaluator = match Evaluator::new(&policy) {
        Ok(evaluator) => evaluator,
        Err(error) => return answer::<()>(Err(error)),
    };
    answer(Ok(&evaluator.reading))?;
    lines.try_for_each(|run| answer(evaluator.evaluate(&run?)))
}

fn answer<T: Serialize>(outcome: Result<T>) -> Result<()> {
    let outcome: Outcome<T> = outcome.map_err(|error| in_one_line(&format!("{error:#}")));
    Ok(writeln!(std::io::stdout(), "{}", serde_json::to_string(&outcome)?)?)
}

/// The place and the cause from one of regorus's errors, which draw the source over several lines.
fn in_one_line(error: &str) -> String {
    let last = |start| error.lines().rev().find_map(|line| line.trim().strip_prefix(start));
    match last("-->").zip(last("error:")) {
        Some((place, cause)) => format!("{}: {}", place.trim(), cause.trim()),
        None => error.split_whitespace().collect::<Vec<_>>().join(" "),
    }
}
