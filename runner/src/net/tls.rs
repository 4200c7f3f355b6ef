//! TLS: which certificates to trust, and the remedy for a failed handshake.

use std::io;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use loadline_shared::plan::Target;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::verify_server_name;
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{AlertDescription, CertificateError, ClientConfig, DigitallySignedStruct, SignatureScheme};
use tokio_rustls::TlsConnector;

use super::transport::{ConnectError, Stream};
use crate::error::{Error, Result};
use crate::os::text_file;

const MAX_PEM_FILE_MIB: u64 = 4;
const HTTP2: &[u8] = b"h2";
const NO_HTTP2: &str = "The server does not support HTTP/2; leave out --http2";

/// The TLS settings for one host.
#[derive(Debug)]
pub struct Tls {
    config: Arc<ClientConfig>,
    name: ServerName<'static>,
}

impl Tls {
    pub fn new(target: &Target, host: &str, http2: bool) -> Result<Self> {
        let name = ServerName::try_from(host.to_owned()).map_err(|error| {
            Error::bad_input(format!("{host} cannot be used: {error}"), "Check its spelling")
        })?;
        let user_roots = target.ca_cert.as_deref().map(certificates).transpose()?.unwrap_or_default();
        let mut config = configure(user_roots, target.insecure).map_err(|error| {
            let remedy = "Install the system's CA certificates, or name a file of them with --ca-cert";
            Error::could_not_measure(format!("cannot set up TLS: {error}"), remedy)
        })?;
        config.alpn_protocols = vec![if http2 { HTTP2.into() } else { b"http/1.1".into() }];
        Ok(Self { config: Arc::new(config), name })
    }

    /// Does the handshake on `stream`, and returns the encrypted stream.
    pub async fn secure(&self, stream: Stream) -> Result<Stream, ConnectError> {
        let handshake = TlsConnector::from(self.config.clone()).connect(self.name.clone(), stream);
        let secured = handshake.await.map_err(|error| self.explain(&error))?;
        if self.wants_http2() && secured.get_ref().1.alpn_protocol() != Some(HTTP2) {
            return Err(ConnectError::new("it did not agree to HTTP/2", Some(NO_HTTP2)));
        }
        Ok(Stream::Right(Box::new(secured)))
    }

    fn wants_http2(&self) -> bool {
        self.config.alpn_protocols == [HTTP2]
    }

    /// Chooses the remedy for a failed handshake.
    fn explain(&self, error: &io::Error) -> ConnectError {
        use rustls::Error::{AlertReceived, InvalidCertificate, InvalidMessage};
        let remedy = error.get_ref().and_then(|error| error.downcast_ref()).map(|error| match error {
            InvalidCertificate(CertificateError::NotValidForNameContext { .. }) => {
                "Use a name that the certificate lists, or skip the check with --insecure"
            }
            InvalidCertificate(CertificateError::ExpiredContext { .. } | CertificateError::NotValidYetContext { .. }) => {
                "Renew it, check this machine's clock, or skip the check with --insecure"
            }
            InvalidCertificate(_) => {
                "Put the issuer’s certificate, or the self-signed one, in --ca-cert; or skip the check with --insecure"
            }
            InvalidMessage(_) => "This port does not seem to use TLS; try http://",
            AlertReceived(AlertDescription::NoApplicationProtocol) if self.wants_http2() => NO_HTTP2,
            AlertReceived(AlertDescription::NoApplicationProtocol) => "The server does not support HTTP/1.1; try --http2",
            _ => "The server must support TLS 1.2 or 1.3, and must not require a client certificate",
        });
        ConnectError::new(format!("TLS failed: {error}"), remedy)
    }
}

/// Reads the certificates of a PEM file.
fn certificates(path: &str) -> Result<Vec<CertificateDer<'static>>> {
    let remedy = "Give --ca-cert a PEM file; `openssl x509 -inform der` converts a binary one";
    let read = || {
        let text = text_file::read(Path::new(path), MAX_PEM_FILE_MIB, remedy)?;
        let parsed: Vec<CertificateDer<'static>> = CertificateDer::pem_slice_iter(text.as_bytes())
            .collect::<Result<_, _>>()
            .map_err(|_| Error::bad_input("a certificate in it is damaged", remedy))?;
        if parsed.is_empty() { Err(Error::bad_input("it holds no certificate", remedy)) } else { Ok(parsed) }
    };
    read().map_err(|error| error.at(path))
}

fn configure(
    user_roots: Vec<CertificateDer<'static>>,
    insecure: bool,
) -> Result<ClientConfig, rustls::Error> {
    let verifier = CertificateVerifier::new(user_roots, insecure)?;
    let builder = ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions()?;
    Ok(builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier)).with_no_client_auth())
}

/// The cryptography that every TLS connection uses.
#[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds anywhere and in seconds")]
pub fn provider() -> Arc<rustls::crypto::CryptoProvider> {
    use rustls::crypto::ring::kx_group::{SECP256R1, SECP384R1, X25519};
    // The client offers the first group. The default is P-384, which costs each side a millisecond.
    let kx_groups = vec![X25519, SECP256R1, SECP384R1];
    Arc::new(rustls::crypto::CryptoProvider { kx_groups, ..rustls::crypto::ring::default_provider() })
}

/// Verifies a server's certificate, with the exceptions of `--ca-cert` and `--insecure`.
#[derive(Debug)]
struct CertificateVerifier {
    /// The system's root certificates and the user's. `None` accepts any certificate.
    roots: Option<rustls_platform_verifier::Verifier>,
    /// The certificates of `--ca-cert`.
    user_roots: Vec<CertificateDer<'static>>,
    algorithms: WebPkiSupportedAlgorithms,
    /// The first certificate that passed, and the name that it passed for. Checking a chain takes up to 4 ms, so it is
    /// done once a run. Each handshake still proves that the server has the private key.
    verified: OnceLock<(CertificateDer<'static>, ServerName<'static>)>,
}

type TlsResult<T> = Result<T, rustls::Error>;

impl ServerCertVerifier for CertificateVerifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> TlsResult<ServerCertVerified> {
        use CertificateError::{Other, UnknownIssuer};
        if self.verified.get().is_some_and(|known| (&known.0, &known.1) == (certificate, name)) {
            return Ok(ServerCertVerified::assertion());
        }
        let verified = match self
            .roots
            .as_ref()
            .map(|roots| roots.verify_server_cert(certificate, chain, name, ocsp, now))
        {
            // `openssl req -x509` marks a self-signed certificate as a CA, which the verifier refuses for a server. It
            // is accepted because the user named this exact certificate, and the verifier checked its dates before it
            // failed.
            Some(Err(rustls::Error::InvalidCertificate(Other(_) | UnknownIssuer)))
                if self.user_roots.iter().any(|trusted| trusted == certificate) =>
            {
                verify_server_name(&ParsedCertificate::try_from(certificate)?, name)?;
                Ok(ServerCertVerified::assertion())
            }
            Some(verified) => verified,
            None => Ok(ServerCertVerified::assertion()),
        }?;
        self.verified.get_or_init(|| (certificate.clone().into_owned(), name.to_owned()));
        Ok(verified)
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> TlsResult<HandshakeSignatureValid> {
        self.check_signature(|| verify_tls12_signature(message, certificate, signature, &self.algorithms))
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> TlsResult<HandshakeSignatureValid> {
        self.check_signature(|| verify_tls13_signature(message, certificate, signature, &self.algorithms))
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

impl CertificateVerifier {
    fn new(user_roots: Vec<CertificateDer<'static>>, insecure: bool) -> TlsResult<Self> {
        let roots = (!insecure).then(|| {
            rustls_platform_verifier::Verifier::new_with_extra_roots(user_roots.clone(), provider())
        });
        let algorithms = provider().signature_verification_algorithms;
        Ok(Self { roots: roots.transpose()?, user_roots, algorithms, verified: OnceLock::new() })
    }

    /// Calls `verify`, except with `--insecure`. A signature by an unchecked key proves nothing, and checking it would
    /// refuse old kinds of certificate.
    fn check_signature(
        &self,
        verify: impl FnOnce() -> TlsResult<HandshakeSignatureValid>,
    ) -> TlsResult<HandshakeSignatureValid> {
        if self.roots.is_some() { verify() } else { Ok(HandshakeSignatureValid::assertion()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cached_verification_applies_only_to_its_certificate_and_name() {
        let [good, other] =
            [(); 2].map(|()| rcgen::generate_simple_self_signed(["a.test".into()]).unwrap().cert);
        let verifier = CertificateVerifier::new(vec![good.der().clone()], false).unwrap();
        let is_good = |certificate: &rcgen::Certificate, name: &'static str| {
            verifier
                .verify_server_cert(certificate.der(), &[], &name.try_into().unwrap(), &[], UnixTime::now())
                .is_ok()
        };
        for _ in 0..2 {
            assert!(!is_good(&other, "a.test") && !is_good(&good, "b.test") && is_good(&good, "a.test"));
        }
    }
}
