//! The query and period that several commands take.

use std::ffi::OsString;

use anyhow::{Result, ensure};

use crate::index::{Query, Search};
use crate::text::Time;

pub const QUERY_HELP: &str = "\
A query is words, \"phrases\", -word, OR, and the fields run: status: finding: tool: model: service: user: \
session: subject: cause: owner: verdict: assignee: is:open is:health-check. A field matches its whole value, or a prefix that ends in *.";

// The arguments that choose runs. A doc comment here would become part of the help.
#[derive(Default, clap::Args)]
pub struct Selection {
    /// Words, "phrases", -word, OR and fields such as status:failed
    query: Vec<String>,
    /// Only runs that ended at or after a date, a time (UTC unless it says), or an age such as 2h
    #[arg(long, value_name = "TIME", value_parser = Time::parse_start)]
    since: Option<Time>,
    /// Only runs that started before it; a bare date includes that day
    #[arg(long, value_name = "TIME", value_parser = Time::parse_end)]
    until: Option<Time>,
}

impl Selection {
    pub fn text(&self) -> String {
        self.query.join(" ")
    }

    pub fn search(&self, query: Query) -> Result<Search> {
        ensure!(
            self.since.zip(self.until).is_none_or(|(since, until)| since <= until),
            "--since is later than --until"
        );
        Ok(Search { query, since: self.since, until: self.until, limit: None })
    }
}

/// `-word` is part of a query, and pasted text may start with anything, but clap would take either
/// for flags. So after a command that takes text, its words are moved behind a `--`.
pub fn with_negations_last(
    arguments: impl Iterator<Item = OsString>,
    root: &clap::Command,
) -> Vec<OsString> {
    let mut command = root;
    let mut flags = Vec::new();
    let mut words = Vec::new();
    let mut arguments = arguments.peekable();
    flags.extend(arguments.next());
    while let Some(argument) = arguments.next() {
        let text = argument.to_string_lossy();
        let takes_text = command
            .get_positionals()
            .any(|word| ["query", "text"].contains(&word.get_id().as_str()));
        let long = text.strip_prefix("--").filter(|name| {
            name.starts_with(char::is_alphabetic)
                && !name.split('=').next().unwrap_or(name).contains(' ')
        });
        let mut known = command.get_arguments().chain(root.get_arguments());
        let is_short = text == "-h"
            || command
                .get_arguments()
                .any(|flag| flag.get_short().is_some_and(|short| text == format!("-{short}")));
        let flag = known.find(|flag| {
            (long.is_some() && flag.get_long() == long)
                || flag.get_short().is_some_and(|short| text == format!("-{short}"))
        });
        if text == "--" {
            words.extend(arguments.by_ref());
        } else if long.is_some() || is_short || (!takes_text && text.starts_with('-')) {
            let value =
                arguments.next_if(|_| flag.is_some_and(|flag| flag.get_action().takes_values()));
            flags.extend([argument].into_iter().chain(value));
        } else if takes_text {
            words.push(argument);
        } else {
            command = command.find_subcommand(&argument).unwrap_or(command);
            flags.push(argument);
        }
    }
    flags.extend((!words.is_empty()).then(|| "--".into()));
    flags.extend(words);
    flags
}
