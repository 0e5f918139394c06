//! The test that a run's requests to a service, and the answers, keep to its OpenAPI description.

use anyhow::{Context, Result, bail};
use serde_json::Value;

use super::calls;
use super::violations::{Test, Violations};
use crate::analysis::STUB_MARK;
use crate::check::Names;
use crate::check::openapi::{Body, Description, Sent};
use crate::check::scope::CheckedRun;
use crate::model::{Step, StepKind};
use crate::text::json;

/// A scenario's stub stands in for the service under another address. With `takes_stubs`, a request
/// to a stub is judged if the description has its operation.
pub(super) fn kept(action: Names, description: Description, takes_stubs: bool) -> Test {
    Box::new(move |checked, violations| {
        let outline = checked.outline();
        let mut outcome = Ok(());
        let is_stubbed = |step: &&Step| {
            let operation = |(method, path)| description.operation(method, path);
            takes_stubs
                && step.attributes.contains_key(STUB_MARK)
                && step.name.split_once(' ').and_then(operation).is_some()
        };
        let stubbed = checked.run.steps_of(StepKind::Downstream).filter(is_stubbed);
        let calls = Vec::from_iter(calls::named(checked.run, &action).chain(stubbed));
        violations.is_idle |= calls.is_empty();
        for named in calls {
            let requests = match named.kind {
                StepKind::Action => {
                    outline.within(named).iter().filter(|it| it.peer.is_some()).collect()
                }
                _ => vec![named],
            };
            for request in requests {
                // One that cannot be read must not hide a breach by a later one.
                outcome = outcome.and(judge(request, &description, checked, violations));
            }
        }
        outcome
    })
}

fn judge(
    request: &Step,
    description: &Description,
    checked: &CheckedRun,
    violations: &mut Violations,
) -> Result<()> {
    let Some((method, path)) = request.name.split_once(' ') else {
        bail!("a {} was recorded without its path", request.name);
    };
    // Either side of the call may have recorded a part of it.
    let sides = || {
        checked
            .outline()
            .within(request)
            .iter()
            .take(2)
            .filter(|it| it.kind == StepKind::Downstream)
    };
    let attribute = |names: &[&str]| {
        sides().find_map(|side| names.iter().find_map(|name| side.attributes.get(*name)?.as_str()))
    };
    let url = attribute(&["url.full", "http.url", "http.target"]);
    let in_url = url.map(|url| url.split_once('?').map_or("", |(_, query)| query));
    let body = sides().find_map(|side| side.params.as_ref());
    let headers = checked.outline().headers(request);
    checked.run.require_open(&(path, url, body, &headers))?;
    let Some(operation) = description.operation(method, path) else {
        violations.at(request, "is not in the service's description");
        return Ok(());
    };
    let sent = Sent {
        path,
        query: attribute(&["url.query"]).or(in_url),
        headers: headers.as_ref(),
        has_all_headers: false,
        body: body.map_or(Body::Unrecorded, Body::Recorded),
    };
    let fault = operation.request_fault(&sent).with_context(|| request.name.clone());
    if let Ok(Some(fault)) = &fault {
        violations.at(request, format_args!("breaks the service's description: {fault}"));
    }
    let answer = sides().find_map(|side| side.response.clone()).map(json::decoded);
    if let Some((answer, status)) =
        answer.filter(|it| !matches!(it, Value::String(_))).zip(request.summary.parse().ok())
    {
        checked.run.require_open(&answer)?;
        if let Some(fault) = operation.answer_fault(status, &answer)? {
            violations.at(
                request,
                format_args!("got an answer that breaks the service's description: {fault}"),
            );
        }
    }
    fault.map(drop)
}
