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
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::config::limits;
use crate::text::duration;

/// The hidden subcommand that calls [`serve_policy`].
pub const WORKER_COMMAND: &str = "evaluate-policy";

/// All that a rule's `rego` names.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Policy {
    /// Each file's name and text.
    pub modules: Vec<(String, String)>,
    pub data: Vec<Value>,
    /// The rules to evaluate, such as `data.refunds.deny`.
    pub denying: Vec<String>,
}

/// The value of each denying rule, or the policy's fault in words.
type Outcome = Result<Vec<Value>, String>;

/// A running evaluator that has loaded its policy. It is killed when it is dropped.
pub(super) struct Worker {
    process: Child,
    input: ChildStdin,
    answers: Receiver<String>,
}

impl Worker {
    pub fn start(policy: &Policy) -> Result<Self> {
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
                .try_for_each(|line| sender.send(line))
        });
        let mut worker = Self { process, input, answers };
        worker.evaluate(&serde_json::to_string(policy)?)?.map_err(anyhow::Error::msg)?;
        Ok(worker)
    }

    /// Fails if the process has passed a limit, and is then of no more use.
    pub fn evaluate(&mut self, line: &str) -> Result<Outcome> {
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
    let answer = |outcome: Result<Vec<Value>>| {
        let outcome: Outcome = outcome.map_err(|error| in_one_line(&format!("{error:#}")));
        anyhow::Ok(writeln!(std::io::stdout(), "{}", serde_json::to_string(&outcome)?)?)
    };
    let mut lines = std::io::stdin().lines();
    let policy: Policy = serde_json::from_str(&lines.next().context("no policy was given")??)?;
    let mut engine = match load(&policy) {
        Ok(engine) => engine,
        Err(error) => return answer(Err(error)),
    };
    answer(Ok(Vec::new()))?;
    lines.try_for_each(|run| answer(evaluate(&mut engine, &policy, &run?)))
}

fn load(policy: &Policy) -> Result<regorus::Engine> {
    let mut engine = regorus::Engine::new();
    // Otherwise a function that fails, as on a value of the wrong type, would silence its rule.
    engine.set_strict_builtin_errors(true);
    for (name, text) in &policy.modules {
        // OPA 1.0 changed the syntax, and teams have files from both sides of that.
        let mut add = |is_old| {
            engine.set_rego_v0(is_old);
            engine.add_policy(name.clone(), text.clone())
        };
        add(false).or_else(|fault| add(true).map_err(|_| fault))?;
    }
    policy.data.iter().try_for_each(|data| engine.add_data_json(&data.to_string()))?;
    // This finds the faults that need no input, such as a variable that nothing binds.
    engine.eval_query("true".to_owned(), false)?;
    Ok(engine)
}

fn evaluate(engine: &mut regorus::Engine, policy: &Policy, run: &str) -> Result<Vec<Value>> {
    engine.set_input_json(run)?;
    let value = |rule: &String| {
        let found = engine.eval_query(rule.clone(), false)?.result;
        let value =
            found.first().and_then(|it| it.expressions.first()).map(|it| it.value.to_json_str());
        value.map_or(Ok(Value::Null), |text| Ok(serde_json::from_str(&text?)?))
    };
    policy.denying.iter().map(value).collect()
}

/// The place and the cause from one of regorus's errors, which draw the source over several lines.
fn in_one_line(error: &str) -> String {
    let last = |start| error.lines().rev().find_map(|line| line.trim().strip_prefix(start));
    match last("-->").zip(last("error:")) {
        Some((place, cause)) => format!("{}: {}", place.trim(), cause.trim()),
        None => error.split_whitespace().collect::<Vec<_>>().join(" "),
    }
}
