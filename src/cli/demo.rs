//! The `demo` command, which fills a store with example runs, and opens them.

use std::process::ExitCode;

use anyhow::{Context as _, Result};

use super::output::notice;
use super::{Context, runs};
use crate::audit::Location;
use crate::config::Config;
use crate::example::demo;
use crate::index::Search;
use crate::tui;

pub fn run(context: &mut Context) -> Result<ExitCode> {
    let scratch = context
        .global
        .store
        .is_none()
        .then(|| tempfile::Builder::new().prefix("runproof-demo-").tempdir())
        .transpose();
    let scratch = scratch.context("cannot make a temporary store; name a folder with --store")?;
    let location = scratch
        .as_ref()
        .map_or_else(|| context.location(), |dir| Ok(Location::new(dir.path().to_owned(), None)))?;
    let config = Config::load(context.global.config.as_deref(), &location.dir)?;
    let mut log = demo::fill(&location, &config, super::context::token())?;
    if context.global.json || !tui::has_terminal() {
        notice(demo::ORIGINS);
        return runs::list(context, &mut log, &Search::default(), None);
    }
    tui::run(
        Box::new(log),
        tui::Options {
            select: Some(demo::FEATURED.to_owned()),
            greeting: Some(demo::GREETING),
            ..tui::Options::default()
        },
    )?;
    notice(demo::ORIGINS);
    if scratch.is_some() {
        notice(
            "That store was temporary. `runproof demo --store DIR` keeps it; `runproof serve` receives your own runs.",
        );
    }
    Ok(ExitCode::SUCCESS)
}
