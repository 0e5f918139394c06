//! `ledger import`: its flags, and what it tells of an import.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context as _, Result, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use serde_json::json;

use super::{preview, rows};
use crate::audit::ledgers::{Imported, Outcome, Request};
use crate::audit::{AuditLog, is_mistake};
use crate::cli::Context;
use crate::cli::output::notice;
use crate::config::{DateOrder, DecimalMark, RowSettings};
use crate::ingest::ledger::{Bound, Column};
use crate::text::{Time, count};

/// The arguments of `ledger import`.
#[derive(clap::Args)]
pub struct Import {
    /// The file, or - for standard input
    file: PathBuf,
    /// Say how the file would be read and matched, and store nothing
    #[arg(long)]
    dry_run: bool,
    /// The system of record's name, as traces have it [default: the vendor's, else ledger]
    #[arg(long, value_name = "NAME")]
    ledger: Option<String>,
    /// The start of a period for which the file is complete, for the kinds in it
    #[arg(long, value_name = "TIME", requires = "to", value_parser = start)]
    from: Option<Bound>,
    /// The end of that period; a bare date includes that day
    #[arg(long, value_name = "TIME", requires = "from", value_parser = end)]
    to: Option<Bound>,
    #[arg(long, value_name = "FIELD=HEADER", value_parser = pair, help = map_help())]
    map: Vec<(String, String)>,
    /// Say what a word for a state means: committed, rejected, reversed, pending or unknown
    #[arg(long, value_name = "WORD=STATE", value_parser = word_pair)]
    state: Vec<(String, String)>,
    /// Say what a word for a kind means, as in RFND=refund
    #[arg(long, value_name = "WORD=KIND", value_parser = word_pair)]
    kind_word: Vec<(String, String)>,
    /// The kind of rows that name none, such as refund
    #[arg(long)]
    kind: Option<String>,
    /// The currency of rows that name none
    #[arg(long, value_name = "CODE")]
    currency: Option<String>,
    /// Amounts count cents, or whatever the currency's smallest unit is; =false says that they do not
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true", hide_possible_values = true)]
    minor_units: Option<bool>,
    /// Import refunds and payments that have no amount
    #[arg(long)]
    allow_empty_amounts: bool,
    /// The decimal mark, where the file does not show it
    #[arg(long, value_parser = one_of(DecimalMark::ALL, DecimalMark::name))]
    decimal: Option<DecimalMark>,
    /// The order of day and month, where the file does not show it
    #[arg(long, value_parser = one_of(DateOrder::ALL, DateOrder::name))]
    date_order: Option<DateOrder>,
    /// The zone of times that name none, such as Europe/Berlin [default: UTC]
    #[arg(long, value_name = "ZONE")]
    time_zone: Option<String>,
    /// The text's encoding, such as windows-1250 or shift_jis
    #[arg(long, value_name = "NAME")]
    encoding: Option<String>,
    /// The sheet of a workbook
    #[arg(long, value_name = "NAME")]
    sheet: Option<String>,
}

/// Parses one of `all` by its name, and lists the names in the help.
fn one_of<T: Copy + Send + Sync + 'static>(
    all: &'static [T],
    name: fn(T) -> &'static str,
) -> impl TypedValueParser<Value = T> {
    PossibleValuesParser::new(all.iter().copied().map(name)).try_map(move |typed| {
        all.iter().copied().find(|&value| name(value) == typed).ok_or("it is not known")
    })
}

fn map_help() -> String {
    let mut names: Vec<&str> = Column::ALL.iter().map(|column| column.name()).collect();
    let last = names.pop().unwrap_or_default();
    let others = names.join(", ");
    format!(r#"Name a column, as in --map subject="Order no."; the fields are {others} and {last}"#)
}

fn pair(text: &str) -> Result<(String, String), &'static str> {
    let (field, header) =
        text.split_once('=').ok_or("write FIELD=HEADER, as in subject=OrderNo")?;
    Ok((field.to_owned(), header.to_owned()))
}

fn word_pair(text: &str) -> Result<(String, String), &'static str> {
    let (word, meaning) = text.rsplit_once('=').ok_or("write the word, =, and what it means")?;
    Ok((word.to_owned(), meaning.to_owned()))
}

fn start(text: &str) -> Result<Bound, String> {
    Ok(Bound { time: Time::parse_start(text)?, is_date: Time::is_bare_date(text) })
}

fn end(text: &str) -> Result<Bound, String> {
    Ok(Bound { time: Time::parse_end(text)?, is_date: Time::is_bare_date(text) })
}

impl Import {
    pub fn run(self, context: &mut Context) -> Result<ExitCode> {
        let path = self.file.clone();
        let mut file = open(&path)?;
        let outcome = carry_out(self.request(), &mut file, context)?;
        let notices = match &outcome {
            Outcome::Imported(imported) => &imported.notices,
            Outcome::Previewed(preview) => &preview.notices,
        };
        notices.iter().for_each(|text| notice(format_args!("{}: {text}", path.display())));
        match outcome {
            Outcome::Imported(imported) => tell(&imported, context),
            Outcome::Previewed(preview) => preview::tell(&preview, context),
        }
    }

    fn request(self) -> Request {
        Request {
            file: self.file.file_name().unwrap_or_default().to_string_lossy().into_owned(),
            ledger: self.ledger,
            period: self.from.zip(self.to),
            dry_run: self.dry_run,
            rows: RowSettings {
                map: self.map.into_iter().collect(),
                state: self.state.into_iter().collect(),
                kind_word: self.kind_word.into_iter().collect(),
                kind: self.kind,
                currency: self.currency,
                minor_units: self.minor_units,
                allow_empty_amounts: self.allow_empty_amounts,
                decimal: self.decimal,
                date_order: self.date_order,
                time_zone: self.time_zone,
                encoding: self.encoding,
                sheet: self.sheet,
            },
        }
    }
}

fn open(path: &Path) -> Result<Box<dyn Read>> {
    if path == Path::new("-") {
        return Ok(Box::new(std::io::stdin()));
    }
    ensure!(
        !path.is_dir(),
        "{} is a folder; import its files one by one, or name it in a [[ledger]] source",
        path.display()
    );
    Ok(Box::new(File::open(path).with_context(|| format!("cannot read {}", path.display()))?))
}

fn carry_out(request: Request, file: &mut dyn Read, context: &Context) -> Result<Outcome> {
    let refusal = format!("nothing was imported from {}", request.file);
    if let Some(mut server) = context.remote()? {
        return server.import_ledger(request, file);
    }
    let (location, config) = (context.location()?, context.config()?);
    let ledger = request.read(file, &config).context(refusal.clone())?;
    let mut log = if request.dry_run {
        AuditLog::open_if_there(&location, &config)?
    } else {
        Some(AuditLog::create(&location, &config)?)
    };
    let outcome = request.carry_out(ledger, log.as_mut(), &config);
    outcome.map_err(|error| if is_mistake(&error) { error.context(refusal) } else { error })
}

fn tell(imported: &Imported, context: &mut Context) -> Result<ExitCode> {
    let Imported { id, ledger, layout, rows, duplicates, unmatched, first_unmatched, .. } =
        imported;
    let counts = json!({"id": id.to_string(), "ledger": ledger, "rows": rows, "duplicates": duplicates, "unmatched": unmatched});
    let layout = if layout.is_empty() { String::new() } else { format!(" of {layout}") };
    let sentence = format!(
        "Imported {}{layout} as import {id}; {duplicates} already stored, {unmatched} that no run explains.",
        count(*rows, "row")
    );
    context.tell(&counts, sentence)?;
    if !context.global.json && !first_unmatched.is_empty() {
        rows::print(&mut context.out, first_unmatched)?;
        if *unmatched > first_unmatched.len() as u64 {
            context.out.line("`runproof ledger unmatched` lists them all.")?;
        }
    }
    Ok(ExitCode::SUCCESS)
}
