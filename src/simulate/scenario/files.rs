//! The files that make up one scenario: its own, the one that it includes, and those of the
//! scenario that it is based on.

use std::path::Path;

use anyhow::{Result, ensure};
use toml::Spanned;

use super::cases::{LABEL, label};
use super::text::{Part, ScenarioText};
use crate::config::{TomlSource, limits, read_toml};

type File = (ScenarioText, TomlSource);

/// The files in the order in which they count, each without what an earlier one leaves out.
pub(super) fn read(path: &Path) -> Result<Vec<File>> {
    let mut files: Vec<File> = Vec::new();
    let mut next = Some(path.to_owned());
    while let Some(path) = next {
        let limit = limits::SCENARIO_FILES;
        ensure!(
            files.len() < limit,
            "{} is based on itself, or on more than the limit of {limit} files",
            path.display()
        );
        let mut own = with_included(&path)?;
        let text = &own[0].0;
        ensure!(
            text.without.is_empty() || text.based_on.is_some(),
            "{}: `without` needs `based_on`",
            path.display()
        );
        next = text.based_on.as_ref().map(|name| path.with_file_name("").join(name));
        if !files.is_empty() {
            take_first_case(&mut own);
            own.iter_mut().for_each(|(base, _)| leave_out(base, &files));
        }
        files.extend(own);
    }
    Ok(files)
}

fn with_included(path: &Path) -> Result<Vec<File>> {
    let mut files = vec![read_toml::<ScenarioText>(path)?];
    if let Some(name) = &files[0].0.include {
        let (text, source) = read_toml::<ScenarioText>(&path.with_file_name("").join(name))?;
        ensure!(
            text.include.is_none() && text.based_on.is_none() && text.step.is_empty(),
            "{} is included, so it can have no `include` and no [[step]]; `based_on` takes a whole scenario",
            source.path.display()
        );
        files.push((text, source));
    }
    Ok(files)
}

/// Makes a scenario's first case its context, over which a variant can then set its own values.
fn take_first_case(files: &mut [File]) {
    let cases =
        Vec::from_iter(files.iter_mut().flat_map(|(text, _)| std::mem::take(&mut text.case)));
    let Some(first) = cases.into_iter().next() else { return };
    let (span, name) = (first.span(), label(first.get_ref(), 1));
    let values = first.into_inner().into_iter().filter(|(name, _)| name != LABEL);
    files[0].0.context.extend(values.map(|(name, it)| (name, Spanned::new(span.clone(), it))));
    for (text, _) in files {
        text.fault.retain_mut(|fault| fault.get_mut().case.take().is_none_or(|it| it.has(&name)));
    }
}

/// Takes from a file what the variants that are based on it replace or do without.
fn leave_out(base: &mut ScenarioText, variants: &[File]) {
    if variants.iter().any(|(variant, _)| !variant.step.is_empty()) {
        base.step.clear();
    }
    for part in variants.iter().flat_map(|(variant, _)| &variant.without) {
        match part {
            Part::Fault => base.fault.clear(),
            Part::Ledger => {
                let keys = ["ledger", "min_calls"];
                base.rule.retain(|rule| keys.iter().all(|key| rule.get_ref().get(key).is_none()));
                base.route.iter_mut().for_each(|route| route.get_mut().must_be_called = false);
            }
            Part::Expect => {
                base.expect = None;
                base.step.iter_mut().for_each(|step| step.get_mut().expect_nothing());
            }
        }
    }
}
