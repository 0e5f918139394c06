//! Has a server write an export. A bundle is verified here before it gets its name.

use anyhow::{Context, Result};

use super::{Exported, Format, Request, Staged};
use crate::audit::{Download, Downloads, verify_bundle};

pub(super) fn download(server: &mut dyn Downloads, request: &Request) -> Result<Exported> {
    let staged = Staged::new(&request.out, request.overwrite)?;
    let is_bundle = request.format == Format::Bundle;
    let mut anchors = server.anchors()?;
    anchors.checkpoints.extend(request.checkpoints.iter().cloned());
    let wanted = Download {
        search: &request.search,
        format: request.format.name(),
        mask: request.mask,
        mentions: request.mentions,
        duplicates: request.duplicates,
        recipient: request.recipient.as_ref(),
        checkpoints: if is_bundle { &anchors.checkpoints } else { &[] },
    };
    let downloaded = server.download(&wanted, staged.file())?;
    staged.sync()?;
    let mut population = None;
    if is_bundle {
        let verdict = verify_bundle(staged.path(), &anchors)?;
        let problems = verdict.problems.into_result();
        problems.context("the server's bundle does not verify, so it was not kept")?;
        population = verdict.population;
    }
    let bytes = staged.publish()?;
    Ok(Exported {
        set_apart: downloaded.set_apart,
        omitted: population.as_ref().and_then(|it| it.omitted),
        proof_bytes: population.and_then(|it| Some(it.proof?.bytes)),
        warnings: downloaded.warnings,
        ..Exported::new(request, downloaded.runs, bytes)
    })
}
