//! The `anchor` command, which has the head cosigned and timestamped now.

use std::process::ExitCode;

use anyhow::{Result, ensure};
use serde_json::json;

use super::output::notice;
use super::{BAD, Context, FAILED};
use crate::audit::{Anchored, Answered, Outsiders, Reply};
use crate::text::count;

pub fn run(context: &mut Context) -> Result<ExitCode> {
    let mut log = context.open_as_indexed()?;
    let outsiders = Outsiders::of(log.config())?;
    ensure!(
        !outsiders.is_empty(),
        "the settings have no [[witness]] and no [timestamps], so there is nobody to ask"
    );
    let anchored = log.anchor(&outsiders)?;
    let Anchored { attestation, replies } = &anchored;
    let checkpoint = &attestation.checkpoint;
    if context.global.json {
        context.out.json(&json!({
            "origin": checkpoint.origin,
            "size": checkpoint.size,
            "checkpoint": checkpoint.to_string(),
            "witnessed_to": checkpoint.note.cosignatures().next().map(|_| checkpoint.size),
            "timestamped_at": attestation.timestamp.as_ref().map(|it| it.time),
            "replies": replies,
        }))?;
    } else {
        for Reply { name, answered } in replies {
            if let Answered::Signed { time } = answered {
                let (records, time) = (count(checkpoint.size, "record"), time.to_seconds());
                context.out.line(format_args!("{name}: signed {records} at {time} UTC"))?;
            }
        }
    }
    std::io::Write::flush(&mut context.out)?;
    let faults = Vec::from_iter(replies.iter().filter_map(Reply::fault));
    faults.iter().for_each(|fault| notice(format_args!("error: {fault}")));
    Ok(match anchored.conflict() {
        Some(_) => BAD.into(),
        None if faults.is_empty() => ExitCode::SUCCESS,
        None => FAILED.into(),
    })
}
