//! The captured runs that are built into the binary, and the way they and a generated day get into a
//! store.

use anyhow::{Context, Result};
use include_dir::{Dir, File, include_dir};

use super::day;
use crate::audit::AuditLog;
use crate::audit::Location;
use crate::audit::ledgers::Request;
use crate::config::Config;
use crate::ingest::Signal;
use crate::server::{Address, Addresses, Client, Server};
use crate::text::Time;

/// Runs whose service records its ledger entries, and two with stock instrumentation alone.
static CASES: [Dir; 3] = [
    include_dir!("$CARGO_MANIFEST_DIR/fixtures/corpus/matrix"),
    include_dir!("$CARGO_MANIFEST_DIR/fixtures/corpus/openai-agents-openinference"),
    include_dir!("$CARGO_MANIFEST_DIR/fixtures/corpus/openai-otel-v2"),
];

/// The run in which a timeout leads to a second refund.
pub const FEATURED: &str = "req-2001";

/// Says which runs are real.
pub const ORIGINS: &str =
    "The runs named req-… were captured from real frameworks. Those named gen-… are generated.";
/// The same in a line of the screen, with where to begin.
pub const GREETING: &str =
    "Enter opens a run, c the causes. req-… are captured; gen-… are generated.";
/// The generated day ends shortly after the runs were captured.
const END_OF_DAY: &str = "2026-12-25T11:20:00Z";

/// Sends the runs through a real receiver into the store, and seals them. `token` is for
/// a store that needs one.
pub fn fill(location: &Location, config: &Config, token: Option<String>) -> Result<AuditLog> {
    // Nobody is to be alerted of these runs.
    let quiet = Config { alerts: Default::default(), ..config.clone() };
    let addresses = Addresses { grpc: Some(Address::Loopback(0)), http: None };
    let server = Server::start(location, &quiet, &addresses, Default::default())?;
    let mut client =
        Client::connect(server.bound().grpc.context("the receiver has no address")?, None)?;
    client.token = token;
    for (signal, ending) in [(Signal::Traces, ".traces.pb"), (Signal::Logs, ".logs.pb")] {
        files(&CASES, ending)
            .try_for_each(|file| client.export(signal, file.contents().into()).map(drop))?;
    }
    let day = day::generate(Time::parse(END_OF_DAY).context("the day has no end")?);
    client.export(Signal::Traces, day.concat().into())?;
    drop(client);
    server.stop()?;

    let mut log = AuditLog::open(location, config)?;
    // The other cases get no ledger, to show what is inferred without one.
    for file in files(&CASES[..1], "ledger.csv") {
        let request = Request {
            ledger: Some("payments".to_owned()),
            file: "ledger.csv".to_owned(),
            ..Request::default()
        };
        log.import_ledger(request.read(&mut file.contents(), config)?)?;
    }
    // Nothing more will come for the run whose agent crashed. Others in the store are not ours.
    log.seal_where(|view, run| {
        Ok(view.summary(run)?.is_some_and(|summary| is_embedded(&summary.correlation_id)))
    })?;
    Ok(log)
}

fn files(folders: &'static [Dir], ending: &str) -> impl Iterator<Item = &'static File<'static>> {
    folders
        .iter()
        .flat_map(Dir::dirs)
        .flat_map(Dir::files)
        .filter(move |file| file.path().to_string_lossy().ends_with(ending))
}

fn is_embedded(id: &str) -> bool {
    id.starts_with(day::PREFIX)
        || files(&CASES, "truth.json").any(|truth| {
            truth.contents_utf8().is_some_and(|text| text.contains(&format!("\"{id}\"")))
        })
}
