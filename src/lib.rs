//! The inside of the `runproof` binary, shown only to its tests and benchmarks.
//!
//! **Unstable.** There is no public Rust API: anything here may change in any release.
//! `docs/architecture.md` is the tour.

#![doc(hidden)]
#![forbid(unsafe_code)]

pub mod analysis;
pub mod audit;
pub mod bundle;
pub mod chain;
pub mod check;
pub mod cli;
pub mod config;
pub mod example;
pub mod export;
pub mod files;
pub mod index;
pub mod ingest;
pub mod mask;
pub mod mcp;
pub mod model;
pub mod net;
pub mod otlp;
pub mod present;
pub mod remote;
pub mod server;
pub mod simulate;
pub mod store;
pub mod text;
pub mod tui;

/// How seals, bundles and reports name the build that made them.
pub const RELEASE: &str = concat!("runproof ", env!("CARGO_PKG_VERSION"));
