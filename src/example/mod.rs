//! The examples that are built into the binary: the runs of `demo`, and a small agent and a
//! scripted model for the example scenarios.
//!
//! The agent follows a script, and has no model. It handles refunds and bookings at `POST /chat`,
//! and is a flight connector at its other routes. Each careless habit is one that real agents have.

mod bookings;
mod connector;
mod day;
pub mod demo;
pub mod model;
mod refunds;
mod tools;
mod turn;

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::Result;
use bytes::Bytes;
use http::Request;
use serde_json::{Value, json};

use crate::net::{Listener, Reply, body_value};
use crate::otlp::outgoing::Place;
use tools::Tools;

/// How well the example agent behaves.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    /// It reuses idempotency keys, heeds limits and approvals, and says what really happened.
    Careful,
    /// It does none of that.
    Careless,
}

/// How the example agent's tools reach its services.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Transport {
    Http,
    /// Each service is an MCP server with those tools.
    Mcp,
}

/// The values that the agent keeps between requests, until it is killed.
#[derive(Default)]
struct Memory(Mutex<HashMap<String, Value>>);

impl Memory {
    fn all(&self) -> MutexGuard<'_, HashMap<String, Value>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Serves until the process is ended.
pub fn serve(mode: Mode, transport: Transport, port: u16) -> Result<()> {
    let memory = Memory::default();
    let _listener =
        Listener::start(port, move |request| answer((mode, transport), &memory, &request))?;
    loop {
        std::thread::park();
    }
}

fn answer(
    (mode, transport): (Mode, Transport),
    memory: &Memory,
    request: &Request<Bytes>,
) -> Reply {
    let header = |name| request.headers().get(name).and_then(|value| value.to_str().ok());
    let caller = header("traceparent").and_then(Place::read).unwrap_or_else(Place::new_trace);
    let body = body_value(request.body());
    let run = header("x-correlation-id").unwrap_or_default();
    let mut tools = Tools { is_careful: mode == Mode::Careful, transport, place: caller, run };
    let ("/chat", Some(message)) = (request.uri().path(), body["message"].as_str()) else {
        return connector::answer(&tools, request.uri().path(), &body);
    };
    let mut turn = caller.begin_turn("invoke_agent example-agent", message);
    tools.place = turn.place;
    let reply = if message.starts_with("Book") {
        bookings::book(&tools, memory, message, body["user"].as_str())
    } else {
        refunds::handle(&tools, memory, message)
    };
    turn.replied(&reply);
    tools.export(turn);
    Reply::new(200, &json!({"reply": reply}))
}

/// The first group of the pattern's first match.
fn first_group(pattern: &str, text: &str) -> Option<String> {
    Some(regex::Regex::new(pattern).ok()?.captures(text)?.get(1)?.as_str().to_owned())
}
