//! An alert as the JSON that other services take.

use std::time::Duration;

use serde_json::{Value, json};

use super::alert::{Alert, AlertKind};
use crate::check::Grade;
use crate::model::Money;

const DAY: Duration = Duration::from_secs(86_400);
/// The longest summary that PagerDuty takes.
const SUMMARY_BYTES: usize = 1_024;

/// Recorded text must not become a mention, a link or a format.
pub fn slack(alert: &Alert) -> Value {
    json!({
        "text": alert.text.replace('&', "&amp;"),
        "mrkdwn": false,
        "unfurl_links": false,
        "unfurl_media": false,
        "blocks": [{"type": "section", "text": {"type": "plain_text", "text": alert.text, "emoji": false}}],
    })
}

/// Alertmanager knows an alert by its labels, and ends one that is not sent again. We send each
/// once, so it says when it ends: a cause after a quiet day, and an objective when it recovers.
pub fn alertmanager(alert: &Alert) -> Value {
    let lasts = match alert.kind {
        AlertKind::Recovered => Duration::ZERO,
        AlertKind::Objective => 365 * DAY,
        _ => DAY,
    };
    let known = |members: Value| {
        let all = members.as_object().cloned().unwrap_or_default().into_iter();
        Value::Object(all.filter(|(_, it)| it.as_str().is_some_and(|it| !it.is_empty())).collect())
    };
    // A digest takes the place of the alert before it, so it must have the whole.
    let (runs, at_stake) = (alert.total.as_ref())
        .map_or((alert.runs as u64, &alert.at_stake), |total| (total.runs, &total.at_stake));
    json!([{
        "labels": known(json!({
            "alertname": alert.rule, "source": "runproof", "severity": severity(alert),
            "owner": owner(alert), "cause": alert.cause,
        })),
        "annotations": known(json!({
            "summary": alert.text, "run": alert.correlation_id, "runs": runs.to_string(),
            "at_stake": Money::describe(at_stake),
        })),
        "startsAt": alert.time,
        "endsAt": alert.time.plus(lasts),
    }])
}

/// A digest goes to the incident that its cause's first alert opened.
pub fn pagerduty(alert: &Alert, routing_key: Option<&str>) -> Value {
    json!({
        "routing_key": routing_key,
        "event_action": if alert.kind == AlertKind::Recovered { "resolve" } else { "trigger" },
        "dedup_key": alert.matter,
        "client": "runproof",
        "payload": {
            "summary": alert.text[..alert.text.floor_char_boundary(SUMMARY_BYTES)],
            "source": owner(alert).unwrap_or("runproof"),
            "severity": severity(alert),
            "timestamp": alert.time,
            "class": alert.rule,
            "custom_details": alert,
        },
    })
}

fn owner<'a>(alert: &Alert<'a>) -> Option<&'a str> {
    alert.finding?.owner.as_deref()
}

fn severity(alert: &Alert) -> &'static str {
    if alert.finding.is_some_and(|it| it.severity != Grade::Error) { "warning" } else { "error" }
}
