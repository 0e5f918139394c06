//! The ways to hand an alert over.

use anyhow::{Context, Result, ensure};

use super::alert::Alert;
use super::formats;
use crate::config::{self, AlertFormat, limits};
use crate::net::{Http, secret_from};
use crate::server::program;
use crate::text::escaped_json;

/// An answer that may speak of one alert alone, which must then not hold up the rest.
#[derive(Debug, thiserror::Error)]
#[error("the webhook refused an alert with {0}")]
pub(super) struct Refused(String);

/// Where alerts go.
pub(super) enum Destination {
    Webhook { http: Http, url: String, token: Option<String>, format: AlertFormat },
    Command(Vec<String>),
}

impl Destination {
    pub fn all(settings: &config::Alerts) -> Result<Vec<Self>> {
        let webhook = |url: &String| {
            let http = Http::to(url, limits::HAND_OVER_TIME).context("alerts.webhook")?;
            let token = secret_from(settings.token_env.as_deref()).context("alerts.token_env")?;
            let format = settings.format;
            ensure!(
                format != AlertFormat::Pagerduty || token.is_some(),
                "alerts.format is pagerduty, so alerts.token_env must name the variable with its routing key"
            );
            anyhow::Ok(Self::Webhook { http, url: url.clone(), token, format })
        };
        let command =
            (!settings.command.is_empty()).then(|| Self::Command(settings.command.clone()));
        Ok(settings.webhook.as_ref().map(webhook).transpose()?.into_iter().chain(command).collect())
    }

    /// The id under which the chain records that this destination was told `what`.
    pub fn topic(&self, what: &str) -> Vec<u8> {
        let way = if matches!(self, Self::Command(_)) { "command" } else { "webhook" };
        blake3::hash(format!("{way} {what}").as_bytes()).as_bytes()[..16].to_vec()
    }

    pub fn send(&self, alert: &Alert) -> Result<()> {
        match self {
            Self::Command(command) => program::pipe(
                command,
                "alerts.command",
                &format!("{}\n", escaped_json(&serde_json::to_string(alert)?)),
            ),
            Self::Webhook { http, url, token, format } => {
                let token = token.as_deref();
                let (bearer, body) = match format {
                    AlertFormat::Runproof => (token, serde_json::to_value(alert)?),
                    AlertFormat::Slack => (token, formats::slack(alert)),
                    AlertFormat::Alertmanager => (token, formats::alertmanager(alert)),
                    AlertFormat::Pagerduty => (None, formats::pagerduty(alert, token)),
                };
                let answer = http.post_json(url, bearer, &body)?;
                if matches!(answer.status, 400 | 413 | 422) {
                    return Err(Refused(answer.describe()).into());
                }
                ensure!(answer.is_success(), "the webhook answered {}", answer.describe());
                Ok(())
            }
        }
    }
}
