//! Certificates and keys, for servers and clients alike.

use std::error::Error;
use std::io;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{
    CryptoProvider, WebPkiSupportedAlgorithms, ring, verify_tls12_signature, verify_tls13_signature,
};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::{ParsedCertificate, WebPkiClientVerifier};
use rustls::{
    AlertDescription, CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore,
    ServerConfig, SignatureScheme,
};

/// How much of a server's certificate a client checks. These are the steps of PostgreSQL's
/// `sslmode`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ServerCheck {
    None,
    Authority,
    AuthorityAndName,
}

/// The names of a client's TLS settings, for use in messages.
pub struct Settings {
    pub authority: &'static str,
    pub certificate: &'static str,
    pub key: &'static str,
}

impl Settings {
    /// A certificate to show, and its key: both or neither.
    pub fn identity<P>(&self, certificate: Option<P>, key: Option<P>) -> Result<Option<(P, P)>> {
        ensure!(
            certificate.is_some() == key.is_some(),
            "{} and {} go together, and only one is set",
            self.certificate,
            self.key
        );
        Ok(certificate.zip(key))
    }

    /// Puts the usual failures of a handshake into words, since rustls gives only their names.
    /// `None` if the failure is none of those.
    pub fn explain(&self, failure: &(dyn Error + 'static)) -> Option<String> {
        let Self { authority, certificate, key } = self;
        Some(match rustls_cause(failure)? {
            error if webpki_cause(error) == Some(&webpki::Error::CaUsedAsEndEntity) => {
                "its certificate is an authority's; it needs one made with CA:FALSE".to_owned()
            }
            rustls::Error::InvalidCertificate(
                CertificateError::UnknownIssuer | CertificateError::BadSignature,
            ) => {
                format!("no trusted authority signed its certificate; {authority} names one")
            }
            rustls::Error::AlertReceived(AlertDescription::CertificateRequired) => {
                format!("it asks for a certificate; {certificate} and {key} name yours")
            }
            rustls::Error::AlertReceived(
                AlertDescription::UnknownCA | AlertDescription::DecryptError,
            ) => {
                format!("it does not trust the certificate that {certificate} names")
            }
            _ => return None,
        })
    }
}

/// The error of rustls's that lies behind another, if one does.
fn rustls_cause<'e>(error: &'e (dyn Error + 'static)) -> Option<&'e rustls::Error> {
    // Neither ureq's errors nor `io::Error` give what they wrap as their source.
    match (error.downcast_ref::<ureq::Error>(), error.downcast_ref::<io::Error>()) {
        (Some(ureq::Error::Rustls(cause)), _) => Some(cause),
        (Some(ureq::Error::Io(cause)), _) | (_, Some(cause)) => rustls_cause(cause.get_ref()?),
        _ => error.downcast_ref().or_else(|| rustls_cause(error.source()?)),
    }
}

/// The fault in a certificate, where rustls has no name of its own for it.
fn webpki_cause(error: &rustls::Error) -> Option<&webpki::Error> {
    match error {
        rustls::Error::InvalidCertificate(CertificateError::Other(other)) => other.0.downcast_ref(),
        _ => None,
    }
}

/// Every certificate in a PEM file.
pub fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let text = crate::config::read_text(path)?;
    let lines = String::from_iter(text.lines().flat_map(|line| [line.trim(), "\n"]));
    let read: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(lines.as_bytes()).collect();
    let all = read.with_context(|| format!("cannot read certificates from {}", path.display()))?;
    ensure!(!all.is_empty(), "{} holds no certificate in PEM form", path.display());
    Ok(all)
}

/// The authorities in a file, or else the system's.
pub fn authorities(file: Option<&Path>) -> Result<Vec<CertificateDer<'static>>> {
    file.map_or_else(|| Ok(rustls_native_certs::load_native_certs().certs), certificates)
}

#[expect(
    deprecated,
    reason = "it has no post-quantum exchange, but it builds with only a C compiler"
)]
pub(super) fn provider() -> Arc<CryptoProvider> {
    Arc::new(ring::default_provider())
}

fn roots(file: Option<&Path>) -> Result<RootCertStore> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(authorities(file)?);
    Ok(roots)
}

fn private_key(path: &Path) -> Result<PrivateKeyDer<'static>> {
    PrivateKeyDer::from_pem_file(path)
        .with_context(|| format!("cannot read a private key from {}", path.display()))
}

fn unusable(error: &rustls::Error, certificate: &Path, key: &Path) -> anyhow::Error {
    let certificate = certificate.display();
    let key = key.display();
    match error {
        rustls::Error::InconsistentKeys(_) => anyhow!("{key} is not the key of {certificate}"),
        _ if webpki_cause(error) == Some(&webpki::Error::UnsupportedCertVersion) => {
            anyhow!(
                "{certificate} is of X.509 version 1; make it with an extension, such as CA:FALSE"
            )
        }
        _ => anyhow!("{certificate} and {key} cannot be used: {error}"),
    }
}

/// With `client_authorities`, every client must show a certificate that one of them signed.
pub fn server(
    certificate: &Path,
    key: &Path,
    client_authorities: Option<&Path>,
) -> Result<ServerConfig> {
    let verifier = match client_authorities {
        Some(file) => {
            WebPkiClientVerifier::builder_with_provider(roots(Some(file))?.into(), provider())
                .build()?
        }
        None => WebPkiClientVerifier::no_client_auth(),
    };
    let mut config = ServerConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()?
        .with_client_cert_verifier(verifier)
        .with_single_cert(certificates(certificate)?, private_key(key)?)
        .map_err(|error| unusable(&error, certificate, key))?;
    config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    Ok(config)
}

/// `identity` is a certificate to show, and its key.
pub fn client(
    check: ServerCheck,
    authorities: Option<&Path>,
    identity: Option<(&Path, &Path)>,
) -> Result<ClientConfig> {
    let roots =
        if check == ServerCheck::None { RootCertStore::empty() } else { roots(authorities)? };
    let verifier =
        Verifier { check, roots, algorithms: provider().signature_verification_algorithms };
    let builder = ClientConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier));
    Ok(match identity {
        Some((certificate, key)) => builder
            .with_client_auth_cert(certificates(certificate)?, private_key(key)?)
            .map_err(|error| unusable(&error, certificate, key))?,
        None => builder.with_no_client_auth(),
    })
}

#[derive(Debug)]
struct Verifier {
    check: ServerCheck,
    roots: RootCertStore,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if self.check != ServerCheck::None {
            let parsed = ParsedCertificate::try_from(certificate)?;
            verify_server_cert_signed_by_trust_anchor(
                &parsed,
                &self.roots,
                intermediates,
                now,
                self.algorithms.all,
            )?;
            if self.check == ServerCheck::AuthorityAndName {
                verify_server_name(&parsed, name)?;
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
