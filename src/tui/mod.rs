//! The investigation UI. Screens change state and return work as data; only this loop touches the
//! terminal, and only the worker touches the store.

mod app;
mod app_view;
mod causes;
mod causes_view;
mod columns;
mod cursor;
mod document;
mod frame;
mod histogram;
mod keys;
mod last_look;
mod ledger_pane;
mod list;
mod list_view;
mod notes;
mod opened;
mod pages;
mod reader;
mod reports;
mod run;
mod run_view;
mod screen;
mod terminal;
mod terminal_request;
mod theme;
mod worker;

use std::sync::mpsc;

use anyhow::Result;
use signal_hook::consts::{SIGCONT, SIGHUP, SIGINT, SIGTERM, SIGTSTP};
use signal_hook::iterator::Signals;

pub use terminal::has_terminal;

use crate::audit::{Runs, Source};
use crate::check::Objective;
use crate::mask::Masker;
use app::{App, Origin};
use terminal::Terminal;
use terminal_request::TerminalRequest;
use worker::{Worker, WorkerMessage};

/// The settings with which the UI starts.
#[derive(Default)]
pub struct Options {
    /// A run to open at once.
    pub open: Option<String>,
    /// A run to start the list's selection on.
    pub select: Option<String>,
    /// Stands in place of the hints until a key is pressed.
    pub greeting: Option<&'static str>,
    /// The file that remembers how far the reviewer has looked.
    pub last_look: Option<std::path::PathBuf>,
    pub masker: Option<Masker>,
    pub objectives: Vec<Objective>,
}

/// Anything that wakes the main loop.
enum Event {
    Input(std::io::Result<crossterm::event::Event>),
    Signal(i32),
    Worker(WorkerMessage),
}

pub fn run(mut runs: Box<dyn Runs>, options: Options) -> Result<()> {
    let (events, arriving) = mpsc::channel();
    forward_signals(events.clone())?;
    let origin =
        if matches!(runs.source(), Source::Bundle) { Origin::Bundle } else { Origin::Store };
    let memory = options.last_look.clone();
    let last_look = memory.as_deref().map(last_look::read).transpose()?.flatten();
    let mut app = App::new(&options, origin, runs.reviewer(), last_look);
    app.is_reviewer = runs.is_masked();
    app.is_masked |= app.is_reviewer;
    let worker = Worker::start(runs, options, events.clone());
    let mut terminal = Terminal::enter()?;
    let next_input = forward_input(events);
    let mut was_paging = false;
    loop {
        terminal.draw(|frame| app.view(frame))?;
        app.requests().into_iter().for_each(|request| worker.ask(request));
        let event = arriving.recv()?;
        let is_input = matches!(event, Event::Input(_));
        let request = match event {
            Event::Input(input) => app.input(input?),
            Event::Worker(answer) => app.answer(answer),
            // Ctrl-C and Ctrl-Z in the pager reach us too.
            Event::Signal(SIGINT | SIGTSTP) if was_paging => None,
            Event::Signal(SIGTSTP) => Some(TerminalRequest::Suspend),
            Event::Signal(SIGCONT) => Some(TerminalRequest::Redraw),
            Event::Signal(_) => Some(TerminalRequest::Quit),
        };
        was_paging &= !is_input;
        match request {
            None => {}
            Some(TerminalRequest::Quit) => break,
            Some(TerminalRequest::Redraw) => terminal.resume()?,
            Some(TerminalRequest::Suspend) => worker.paused(|| terminal.suspend())?,
            Some(TerminalRequest::Copy(text)) => app.say(terminal.copy(&text)),
            Some(TerminalRequest::Page(text)) => {
                was_paging = true;
                if let Err(error) = worker.paused(|| terminal.page(&text))? {
                    app.say(Err(error));
                }
            }
        }
        if is_input {
            _ = next_input.send(());
        }
    }
    drop(terminal);
    worker.finish();
    let remembered = memory.zip(app.looked_to).map(|(path, to)| last_look::write(&path, to));
    if let Some(Err(error)) = remembered {
        eprintln!("warning: {error:#}");
    }
    // The process ends now, and freeing a large run first would only delay that.
    std::mem::forget(app);
    Ok(())
}

fn forward_signals(events: mpsc::Sender<Event>) -> Result<()> {
    let mut signals = Signals::new([SIGINT, SIGTERM, SIGHUP, SIGTSTP, SIGCONT])?;
    std::thread::spawn(move || {
        signals.forever().try_for_each(|signal| events.send(Event::Signal(signal)).map_err(drop))
    });
    Ok(())
}

/// Reads one input, and the next only when told to, so that a pager gets the keys meant for it.
fn forward_input(events: mpsc::Sender<Event>) -> mpsc::Sender<()> {
    let (next, wanted) = mpsc::channel();
    std::thread::spawn(move || {
        while events.send(Event::Input(crossterm::event::read())).is_ok() && wanted.recv().is_ok() {
        }
    });
    next
}
