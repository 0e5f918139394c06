//! RFC 3161 timestamps: the request for one, and the check of an authority's response.

use std::time::Duration;

use cms::cert::CertificateChoices;
use cms::content_info::ContentInfo;
use cms::signed_data::{SignedData, SignerIdentifier, SignerInfo};
use der::asn1::{Any, AnyRef, OctetString, Uint};
use der::oid::ObjectIdentifier;
use der::oid::db::{rfc5280, rfc5911, rfc5912};
use der::{Decode, Encode, Sequence, Tag, Tagged};
use p384::ecdsa::signature::hazmat::PrehashVerifier;
use rustls::pki_types::{CertificateDer, UnixTime};
use sha2::{Digest, Sha256, Sha384, Sha512};
use webpki::{EndEntityCert, KeyUsage};
use x509_cert::Certificate;
use x509_cert::ext::pkix::{ExtendedKeyUsage, SubjectKeyIdentifier};
use x509_cert::spki::AlgorithmIdentifierOwned;

use crate::text::Time;

/// The type of the content that an authority signs.
const TST_INFO: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.2.840.113549.1.9.16.1.4");
/// The purpose that an authority's certificate must name.
static TIME_STAMPING: ObjectIdentifier = rfc5280::ID_KP_TIME_STAMPING;
/// A response with a higher status has no timestamp.
const GRANTED_WITH_CHANGES: u8 = 1;

/// Why a timestamp proves nothing.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TimestampError {
    #[error("it is not an RFC 3161 response")]
    Malformed,
    #[error("the authority refused, with status {0}")]
    Refused(u8),
    #[error("it is a timestamp of something else")]
    OtherData,
    #[error("it lacks its signer's certificate")]
    NoCertificate,
    #[error("its signature does not hold, or is not by RSA, P-256 or P-384 with SHA-2")]
    BadSignature,
    /// It may be sound, and by another authority.
    #[error("its signer is no timestamping authority under the given certificates ({0})")]
    Untrusted(String),
}

impl From<der::Error> for TimestampError {
    fn from(_: der::Error) -> Self {
        Self::Malformed
    }
}

type Result<T, E = TimestampError> = std::result::Result<T, E>;

#[derive(Sequence)]
struct MessageImprint {
    algorithm: AlgorithmIdentifierOwned,
    digest: OctetString,
}

#[derive(Sequence)]
struct TimeStampReq {
    version: u8,
    imprint: MessageImprint,
    nonce: Uint,
    wants_certificate: bool,
}

/// An authority's response, read but not yet checked.
#[derive(Clone, Debug)]
pub struct Timestamp {
    /// As it came.
    pub response: Vec<u8>,
    pub time: Time,
    signed: SignedData,
    /// The `TSTInfo` that was signed, and two of its members.
    info: Vec<u8>,
    imprint: Option<Vec<u8>>,
    nonce: Option<Uint>,
}

/// The request for a timestamp of `data`.
pub fn request(data: &[u8], nonce: &[u8]) -> Result<Vec<u8>> {
    let algorithm =
        AlgorithmIdentifierOwned { oid: rfc5912::ID_SHA_256, parameters: Some(Any::null()) };
    let imprint =
        MessageImprint { algorithm, digest: OctetString::new(&Sha256::digest(data)[..])? };
    let nonce = Uint::new(nonce)?;
    Ok(TimeStampReq { version: 1, imprint, nonce, wants_certificate: true }.to_der()?)
}

impl Timestamp {
    pub fn read(response: &[u8]) -> Result<Self> {
        let parts = Vec::<AnyRef>::from_der(response)?;
        let status: Vec<AnyRef> = parts.first().ok_or(TimestampError::Malformed)?.decode_as()?;
        let status: u8 = status.first().ok_or(TimestampError::Malformed)?.decode_as()?;
        if status > GRANTED_WITH_CHANGES {
            return Err(TimestampError::Refused(status));
        }
        let token: ContentInfo = parts.get(1).ok_or(TimestampError::Malformed)?.decode_as()?;
        let signed: SignedData = token.content.decode_as()?;
        let content = &signed.encap_content_info;
        let info = content.econtent.as_ref().filter(|_| content.econtent_type == TST_INFO);
        let info = info.ok_or(TimestampError::Malformed)?.value().to_vec();
        let members = Vec::<AnyRef>::from_der(&info)?;
        let [_version, _policy, imprint, _serial, time, optional @ ..] = &members[..] else {
            return Err(TimestampError::Malformed);
        };
        let MessageImprint { algorithm, digest } = imprint.decode_as()?;
        let nonce = optional.iter().find(|member| member.tag() == Tag::Integer);
        Ok(Self {
            response: response.to_vec(),
            time: generalized_time(time.value()).ok_or(TimestampError::Malformed)?,
            imprint: (algorithm.oid == rfc5912::ID_SHA_256).then(|| digest.into_bytes()),
            nonce: nonce.map(|nonce| nonce.decode_as()).transpose()?,
            signed,
            info,
        })
    }

    /// Whether it answers the request with this nonce, and is no replay of an earlier response.
    pub fn answers(&self, nonce: &[u8]) -> bool {
        self.nonce == Uint::new(nonce).ok()
    }

    /// The subject of the signer's certificate, unchecked.
    pub fn authority(&self) -> Result<String> {
        Ok(self.signer(&[])?.1.tbs_certificate.subject.to_string())
    }

    /// Checks that it is of `data`, and by an authority that is among `trusted` or is certified by
    /// one of them. Gives that authority's name.
    ///
    /// Certificates are judged as of the timestamp's own time, so evidence outlives them.
    pub fn check(&self, data: &[u8], trusted: &[CertificateDer]) -> Result<String> {
        if self.imprint.as_deref() != Some(&Sha256::digest(data)[..]) {
            return Err(TimestampError::OtherData);
        }
        let (signer, certificate) = self.signer(trusted)?;
        self.check_signature(signer, &certificate)?;
        self.check_authority(&certificate, trusted).map_err(TimestampError::Untrusted)?;
        Ok(certificate.tbs_certificate.subject.to_string())
    }

    fn certificates(&self) -> impl Iterator<Item = &Certificate> {
        self.signed.certificates.iter().flat_map(|all| all.0.iter()).filter_map(|it| match it {
            CertificateChoices::Certificate(certificate) => Some(certificate),
            CertificateChoices::Other(_) => None,
        })
    }

    fn signer(&self, others: &[CertificateDer]) -> Result<(&SignerInfo, Certificate)> {
        let [signer] = self.signed.signer_infos.0.as_slice() else {
            return Err(TimestampError::Malformed);
        };
        let is_named = |Certificate { tbs_certificate: own, .. }: &Certificate| match &signer.sid {
            SignerIdentifier::IssuerAndSerialNumber(named) => {
                named.issuer == own.issuer && named.serial_number == own.serial_number
            }
            SignerIdentifier::SubjectKeyIdentifier(named) => {
                matches!(own.get::<SubjectKeyIdentifier>(), Ok(Some((_, id))) if id == *named)
            }
        };
        let others = others.iter().filter_map(|der| Certificate::from_der(der).ok());
        let found = self.certificates().cloned().chain(others).find(is_named);
        Ok((signer, found.ok_or(TimestampError::NoCertificate)?))
    }

    fn check_signature(&self, signer: &SignerInfo, certificate: &Certificate) -> Result<()> {
        let digest = |data: &[u8]| match signer.digest_alg.oid {
            rfc5912::ID_SHA_256 => Ok(Sha256::digest(data).to_vec()),
            rfc5912::ID_SHA_384 => Ok(Sha384::digest(data).to_vec()),
            rfc5912::ID_SHA_512 => Ok(Sha512::digest(data).to_vec()),
            _ => Err(TimestampError::BadSignature),
        };
        let attributes = signer.signed_attrs.as_ref().ok_or(TimestampError::Malformed)?;
        let value =
            |name| Some(attributes.iter().find(|it| it.oid == name)?.values.iter().next()?.value());
        let covers_info = value(rfc5911::ID_CONTENT_TYPE) == Some(TST_INFO.as_bytes())
            && value(rfc5911::ID_MESSAGE_DIGEST) == Some(&digest(&self.info)?);

        let (message, signature) = (attributes.to_der()?, signer.signature.as_bytes());
        let der = CertificateDer::from(certificate.to_der()?);
        let by_ring = EndEntityCert::try_from(&der).is_ok_and(|signer| {
            let mut schemes = webpki::ALL_VERIFICATION_ALGS.iter();
            schemes.any(|scheme| signer.verify_signature(*scheme, &message, signature).is_ok())
        });
        let by_p384 = || {
            let key = &certificate.tbs_certificate.subject_public_key_info.subject_public_key;
            let key = p384::ecdsa::VerifyingKey::from_sec1_bytes(key.raw_bytes()).ok()?;
            let signature = p384::ecdsa::Signature::from_der(signature).ok()?;
            key.verify_prehash(&digest(&message).ok()?, &signature).ok()
        };
        let holds = covers_info && (by_ring || by_p384().is_some());
        holds.then_some(()).ok_or(TimestampError::BadSignature)
    }

    fn check_authority(
        &self,
        certificate: &Certificate,
        trusted: &[CertificateDer],
    ) -> Result<(), String> {
        let own = &certificate.tbs_certificate;
        let purposes = own.get::<ExtendedKeyUsage>().ok().flatten();
        if !purposes.is_some_and(|(_, it)| it.0.contains(&TIME_STAMPING)) {
            return Err("its certificate is not for timestamps".to_owned());
        }
        let time = Duration::from_secs(self.time.since(Time(0)).as_secs());
        let [from, to] = [own.validity.not_before, own.validity.not_after];
        if !(from.to_unix_duration()..=to.to_unix_duration()).contains(&time) {
            return Err("its certificate was not valid at that time".to_owned());
        }
        let encoded = |it: &Certificate| it.to_der().ok().map(CertificateDer::from);
        let der = encoded(certificate).ok_or("its certificate is malformed")?;
        if trusted.contains(&der) {
            return Ok(());
        }
        let anchors = trusted.iter().filter_map(|it| webpki::anchor_from_trusted_cert(it).ok());
        let anchors = Vec::from_iter(anchors);
        let between = Vec::from_iter(self.certificates().filter_map(encoded));
        let build_path = || {
            let signer = EndEntityCert::try_from(&der)?;
            // The signer's own purposes were checked above, and those who certify it need name none.
            let usage = KeyUsage::required_if_present(TIME_STAMPING.as_bytes());
            let time = UnixTime::since_unix_epoch(time);
            let schemes = webpki::ALL_VERIFICATION_ALGS;
            signer.verify_for_usage(schemes, &anchors, &between, time, usage, None, None).map(drop)
        };
        build_path().map_err(|cause| cause.to_string())
    }
}

/// Reads `20260301143000.25Z`. The certificates' library refuses the fraction, which RFC 3161 allows.
fn generalized_time(text: &[u8]) -> Option<Time> {
    let (date, time) = str::from_utf8(text).ok()?.split_at_checked("20260301".len())?;
    Time::parse(&format!("{date}T{time}")).filter(|_| time.ends_with('Z'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_may_have_a_fraction_and_must_be_in_utc() {
        assert_eq!(generalized_time(b"20260301143000Z"), Time::parse("2026-03-01T14:30:00Z"));
        assert_eq!(generalized_time(b"20260301143000.25Z"), Time::parse("2026-03-01T14:30:00.25Z"));
        assert_eq!(generalized_time(b"20260301143000"), None);
    }

    #[test]
    fn a_refusal_is_told_from_rubbish() {
        let read = |bytes: &[u8]| Timestamp::read(bytes).map(drop);
        assert_eq!(read(&[0x30, 5, 0x30, 3, 2, 1, 2]), Err(TimestampError::Refused(2)));
        assert_eq!(read(&[0x30, 5, 0x30, 3, 2, 1, 0]), Err(TimestampError::Malformed));
        assert_eq!(read(b"<html>"), Err(TimestampError::Malformed));
    }
}
