//! Lets a client that starts its MCP server as a program reach a stub, which listens on HTTP.

use std::io::{BufRead, Read, Write};
use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::Value;

use super::error;
use crate::config::limits;
use crate::net::{Http, body_value};

/// The stub may hold an answer back for as long as the trial lasts.
const PATIENCE: Duration = Duration::from_secs(3_600);
/// Calls that are under way at once. The client's further ones wait.
const MOST_CALLS: usize = 64;
/// The code that MCP's libraries give to a closed connection.
const CONNECTION_CLOSED: i32 = -32_000;

/// Passes each line of standard input on to the stub at `url`, and prints each answer as a line.
pub fn bridge(url: &str) -> Result<()> {
    let http = Http::to(url, PATIENCE)?;
    let callers = rayon::ThreadPoolBuilder::new().num_threads(MOST_CALLS).build()?;
    let limit = limits::ANSWER_BYTES;
    loop {
        let mut line = Vec::new();
        if std::io::stdin().lock().take(limit as u64).read_until(b'\n', &mut line)? == 0 {
            return Ok(());
        }
        ensure!(line.len() < limit, "a message is longer than the limit of {limit} bytes");
        let (http, url) = (http.clone(), url.to_owned());
        // A call that is never answered must not hold up its retry.
        callers.spawn(move || {
            if let Some(answer) = pass_on(&http, &url, line) {
                _ = writeln!(std::io::stdout(), "{answer}");
            }
        });
    }
}

/// `None` for a notification, which gets no answer.
fn pass_on(http: &Http, url: &str, line: Vec<u8>) -> Option<Value> {
    let id = body_value(&line).get("id").cloned();
    let answer = http.post(url, None, ("application/json", line));
    let id = id?;
    Some(answer.map_or_else(
        |failure| error(&id, CONNECTION_CLOSED, &format!("{failure:#}")),
        |answer| body_value(&answer.body),
    ))
}
