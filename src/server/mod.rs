//! The OTLP receiver, its other routes, and the timers that seal, pack, expire, alert, read ledgers,
//! and hand out checkpoints or have them signed.
//!
//! A reply of success means on disk, chained and signed. Whatever may pass is answered so that the
//! sender tries again, because any other error makes it drop the batch.

mod alerts;
mod anchoring;
mod api;
mod auth;
mod background;
mod body;
mod checkpoints;
mod client;
mod grpc;
mod grpc_health;
mod health;
mod http;
mod ledgers;
mod listen;
mod maintenance;
mod pool;
mod program;
mod prometheus;
mod receiver;
mod refusals;
mod response;
mod routes;
mod stopping;

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use tokio::runtime::Runtime;
use tokio::sync::watch;
use tokio::task::JoinHandle;

pub use auth::Strangers;
pub use client::Client;
pub use listen::Address;

use crate::audit::{AuditLog, ChainOnly, Location, Outsiders};
use crate::chain::format::Admin;
use crate::chain::format::admin::Action;
use crate::check::{Objective, Rules};
use crate::config::{Config, LedgerSource};
use auth::Authenticator;
use background::Background;
use checkpoints::CheckpointSender;
use health::{Health, Timings};
use ledgers::LedgerReaders;
use listen::Listeners;
use maintenance::Maintenance;
use receiver::Receiver;
use refusals::Refusals;
use routes::Routes;
use stopping::Stoppable;

/// Where to listen. `None` leaves a transport off.
pub struct Addresses {
    pub grpc: Option<Address>,
    pub http: Option<Address>,
}

/// How a server treats those who connect, and what it watches for.
#[derive(Default)]
pub struct Options {
    pub rules: Rules,
    pub tls: Option<rustls::ServerConfig>,
    pub strangers: Strangers,
    /// The sources that it reads.
    pub ledgers: Vec<LedgerSource>,
}

/// Where the receiver listens, once it does.
#[derive(Clone, Copy, Serialize)]
pub struct Bound {
    pub grpc: Option<SocketAddr>,
    pub http: Option<SocketAddr>,
}

/// The threads that listen and decode.
struct Network {
    bound: Bound,
    runtime: Runtime,
    stop: watch::Sender<bool>,
    serving: JoinHandle<()>,
}

impl Network {
    fn start(
        listeners: Listeners,
        routes: Routes,
        tls: Option<rustls::ServerConfig>,
    ) -> Result<Self> {
        let bound = listeners.bound;
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(cores.min(4))
            .max_blocking_threads(cores)
            .enable_all()
            .build()
            .context("cannot start the receiver's threads")?;
        let (stop, stopping) = watch::channel(false);
        let serving = {
            let _inside = runtime.enter();
            runtime.spawn(listeners.serve(
                Arc::new(routes),
                tls.map(|tls| Arc::new(tls).into()),
                stopping,
            )?)
        };
        Ok(Self { bound, runtime, stop, serving })
    }

    /// Takes no more requests, and answers those that it has.
    fn stop(self) -> Result<()> {
        self.stop.send_replace(true);
        Ok(self.runtime.block_on(self.serving)?)
    }
}

/// What all of a server's threads share.
struct ServerState {
    location: Location,
    config: Config,
    objectives: Vec<Objective>,
    health: Health,
    timings: Timings,
    refusals: Refusals,
    /// Of all servers on the chain, this is the one that seals, expires and alerts.
    leads: AtomicBool,
}

/// A running server.
pub struct Server {
    network: Network,
    maintenance: Maintenance,
    background: Background,
    checkpoints: Option<CheckpointSender>,
    alerts: Vec<Stoppable>,
    anchoring: Option<Stoppable>,
    ledgers: LedgerReaders,
}

impl Server {
    /// Makes the store if there is none. Returns once requests are accepted.
    pub fn start(
        location: &Location,
        config: &Config,
        addresses: &Addresses,
        Options { rules, tls, strangers, ledgers }: Options,
    ) -> Result<Self> {
        let mut exposed =
            addresses.grpc.iter().chain(&addresses.http).filter(|address| !address.is_loopback());
        if strangers == Strangers::Refused
            && let Some(address) = exposed.next()
        {
            ensure!(
                ChainOnly::has_had_tokens(location)?,
                "anyone who can reach {address} could add records; make a token with `runproof token add NAME --role ingest`, \
                 or if the network is trusted, say so with --allow-unauthenticated"
            );
        }
        let outsiders = Outsiders::of(config)?;
        // First, so that a port in use is found before a store is made.
        let listeners = Listeners::bind(addresses)?;
        let state = Arc::new(ServerState {
            location: location.clone(),
            config: config.clone(),
            objectives: rules.objectives.clone(),
            health: Health::default(),
            timings: Timings::default(),
            refusals: Refusals::default(),
            leads: AtomicBool::new(false),
        });
        let mut log = AuditLog::create(location, config)?;
        let checkpoints = CheckpointSender::start(Arc::clone(&state))?;
        let alerts = alerts::start(&state, rules)?;
        log.record(Action::Start, Admin { why: crate::RELEASE.to_owned(), ..Admin::default() })?;
        let authenticator = Authenticator::start(ChainOnly::open(location)?, strangers);
        let queue = log.ingest_queue()?;
        let masker = log.ingest_mask()?;
        let maintenance = Maintenance::start(log, Arc::clone(&state));
        let background = Background::start(&state)?;
        let ledgers = LedgerReaders::start(&state, ledgers)?;
        let anchoring = anchoring::start(&state, outsiders)?;
        let receiver = Receiver::new(queue, masker, Arc::clone(&state), maintenance.waker());
        let network = Network::start(listeners, Routes::new(receiver, state, authenticator), tls)?;
        Ok(Self { network, maintenance, background, checkpoints, alerts, anchoring, ledgers })
    }

    pub fn bound(&self) -> Bound {
        self.network.bound
    }

    /// Finishes what was accepted, seals the runs that are complete, and records the stop.
    pub fn stop(self) -> Result<()> {
        drop(self.ledgers);
        self.network.stop()?;
        let finished = self.background.finish(|| self.maintenance.finish());
        self.alerts.into_iter().chain(self.anchoring).for_each(Stoppable::finish);
        self.checkpoints.into_iter().for_each(CheckpointSender::finish);
        finished
    }
}
