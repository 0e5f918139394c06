//! A blocking HTTP client. It follows no redirect, so nothing goes where the user did not send it.

use std::io::Read;
use std::net::IpAddr;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use http::{HeaderMap, Request, Uri};
use serde::Serialize;
use ureq::tls::{Certificate, ClientCert, PrivateKey, RootCerts, TlsConfig};

use super::tls;
use crate::config::limits;
use crate::text::{Time, one_line};

/// An HTTP client with its time limit and TLS settings.
#[derive(Clone)]
pub struct Http(ureq::Agent);

/// An HTTP response whose body has been read.
pub struct Answer {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

pub fn is_loopback(host: &str) -> bool {
    let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
    host.eq_ignore_ascii_case("localhost") || address.is_ok_and(|address| address.is_loopback())
}

/// A body as JSON if it is that, else as text. An empty one is null.
pub fn body_value(body: &[u8]) -> serde_json::Value {
    serde_json::from_slice(body)
        .unwrap_or_else(|_| crate::text::non_empty(&String::from_utf8_lossy(body)).into())
}

/// Settings name the variable that holds a secret, so that they can be shared.
pub fn secret_from(variable: Option<&str>) -> Result<Option<String>> {
    let read = |name: &str| {
        let value = std::env::var(name).ok().and_then(|value| crate::text::non_empty(value.trim()));
        value.with_context(|| format!("the variable {name} is not set"))
    };
    variable.map(read).transpose()
}

impl Http {
    /// A client for the host of `url`. `time` is for each whole exchange.
    pub fn to(url: &str, time: Duration) -> Result<Self> {
        Self::identified(url, Some(time), None, None)
    }

    /// Trusts the authorities in a file, and shows a certificate with its key.
    pub fn identified(
        url: &str,
        time: Option<Duration>,
        authorities: Option<&Path>,
        identity: Option<(&Path, &Path)>,
    ) -> Result<Self> {
        /// Without a limit on the whole, the other side may be silent for this long.
        const SILENCE: Duration = Duration::from_secs(600);
        const CONNECTING: Duration = Duration::from_secs(15);
        let uri = url.parse::<Uri>().unwrap_or_default();
        ensure!(
            matches!(uri.scheme_str(), Some("http" | "https")),
            "`{url}` is not a URL that starts with http:// or https://"
        );
        let mut config = ureq::Agent::config_builder()
            .http_status_as_error(false)
            .max_redirects(0)
            .user_agent(crate::RELEASE.replace(' ', "/"))
            .timeout_global(time)
            .timeout_connect(Some(CONNECTING))
            .timeout_per_read(Some(SILENCE));
        if uri.host().is_some_and(is_loopback) {
            config = config.proxy(None);
        }
        if uri.scheme_str() == Some("https") {
            config = config.tls_config(tls_config(authorities, identity)?);
        }
        Ok(Self(config.build().new_agent()))
    }

    /// The body is left to be read.
    pub fn open(
        &self,
        request: Request<Vec<u8>>,
    ) -> Result<http::Response<ureq::Body>, ureq::Error> {
        let (head, body) = request.into_parts();
        if body.is_empty() && head.method.is_safe() {
            self.0.run(Request::from_parts(head, ()))
        } else {
            self.0.run(Request::from_parts(head, body))
        }
    }

    /// Sends a body of any size. That of the answer is left to be read.
    pub fn upload(
        &self,
        request: Request<&mut dyn Read>,
    ) -> Result<http::Response<ureq::Body>, ureq::Error> {
        self.0.run(request.map(ureq::SendBody::from_reader))
    }

    pub fn send(&self, request: Request<Vec<u8>>) -> Result<Answer, ureq::Error> {
        let (head, body) = self.open(request)?.into_parts();
        let body = body.into_with_config().limit(limits::ANSWER_BYTES as u64).read_to_vec()?;
        Ok(Answer { status: head.status.as_u16(), headers: head.headers, body })
    }

    pub fn post_json(
        &self,
        url: &str,
        token: Option<&str>,
        body: &impl Serialize,
    ) -> Result<Answer> {
        self.post(url, token, ("application/json", serde_json::to_vec(body)?))
    }

    /// `body` is a media type, and bytes of that type.
    pub fn post(&self, url: &str, token: Option<&str>, body: (&str, Vec<u8>)) -> Result<Answer> {
        let mut request = Request::post(url).header("content-type", body.0);
        if let Some(token) = token {
            request = request.header("authorization", format!("Bearer {token}"));
        }
        let request = request.body(body.1)?;
        // A webhook's path is often its secret.
        let host = request.uri().host().unwrap_or_default().to_owned();
        self.send(request).with_context(|| format!("there was no answer from {host}"))
    }
}

fn tls_config(authorities: Option<&Path>, identity: Option<(&Path, &Path)>) -> Result<TlsConfig> {
    let owned = |all: Vec<rustls::pki_types::CertificateDer>| -> Vec<_> {
        all.iter().map(|der| Certificate::from_der(der).to_owned()).collect()
    };
    let roots = owned(tls::authorities(authorities)?);
    let roots =
        if roots.is_empty() { RootCerts::WebPki } else { RootCerts::new_with_certs(&roots) };
    // ureq panics on a certificate or a key that rustls refuses.
    tls::client(tls::ServerCheck::None, None, identity)?;
    let shown = identity.map(|(certificate, key)| {
        let read = || anyhow::Ok(PrivateKey::from_pem(&std::fs::read(key)?)?);
        let key = read().with_context(|| format!("cannot read a key from {}", key.display()))?;
        anyhow::Ok(ClientCert::new_with_certs(&owned(tls::certificates(certificate)?), key))
    });
    Ok(TlsConfig::builder()
        .unversioned_rustls_crypto_provider(tls::provider())
        .root_certs(roots)
        .client_cert(shown.transpose()?)
        .build())
}

impl Answer {
    /// The pause that it asks for, in seconds or until a date.
    pub fn retry_after(&self) -> Option<Duration> {
        let text = self.headers.get("retry-after")?.to_str().ok()?.trim();
        let until = || {
            Some(Time::from(jiff::fmt::rfc2822::parse(text).ok()?.timestamp()).since(Time::now()))
        };
        text.parse()
            .ok()
            .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok())
            .or_else(until)
    }
    pub fn is_success(&self) -> bool {
        (200..300).contains(&self.status)
    }

    /// `503: try later`.
    pub fn describe(&self) -> String {
        let body = one_line(String::from_utf8_lossy(&self.body).trim(), 200);
        format!("{}{}{body}", self.status, if body.is_empty() { "" } else { ": " })
    }
}
