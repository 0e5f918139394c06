//! Runs a source's command, and gives what it prints.

use std::fs::File;
use std::io::{Read, Seek};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};

use crate::config::limits;
use crate::ingest::ledger::spool::NO_SCRATCH;
use crate::text::{Time, one_line};

/// How much of a failed command's complaint is passed on.
const COMPLAINT_BYTES: u64 = 300;

/// No shell reads the command. It is asked for the entries `since` a time.
pub fn run(command: &[String], since: Time) -> Result<File> {
    let (program, arguments) = command.split_first().context("the command is empty")?;
    let mut output = tempfile::tempfile().context(NO_SCRATCH)?;
    let mut errors = tempfile::tempfile().context(NO_SCRATCH)?;
    let mut child = Command::new(program)
        .args(arguments)
        .env("RUNPROOF_SINCE", format!("{}Z", since.to_seconds().replace(' ', "T")))
        .env("RUNPROOF_SINCE_UNIX", since.since(Time(0)).as_secs().to_string())
        .stdin(Stdio::null())
        .stdout(output.try_clone()?)
        .stderr(errors.try_clone()?)
        .spawn()
        .with_context(|| format!("cannot run `{program}`"))?;
    let began = Instant::now();
    let status = loop {
        if let Some(status) = child.try_wait()? {
            break status;
        }
        let (time, bytes) = (limits::LEDGER_SOURCE_TIME, limits::LEDGER_FILE_BYTES);
        if began.elapsed() > time || output.metadata()?.len() + errors.metadata()?.len() > bytes {
            child.kill().and_then(|()| child.wait())?;
            bail!("`{program}` did not end within {} seconds and {bytes} bytes", time.as_secs());
        }
        std::thread::sleep(Duration::from_millis(10));
    };
    let mut complaint = Vec::new();
    errors.rewind()?;
    errors.take(COMPLAINT_BYTES).read_to_end(&mut complaint)?;
    let complaint = one_line(String::from_utf8_lossy(&complaint).trim(), COMPLAINT_BYTES as usize);
    ensure!(
        status.success(),
        "`{program}` ended with {status}{}{complaint}",
        if complaint.is_empty() { "" } else { ": " }
    );
    output.rewind()?;
    Ok(output)
}
