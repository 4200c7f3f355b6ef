//! Requests to the Hugging Face hub that may carry the user's token, and files for its cache. The hub's crate is never
//! given the token, because it would also send it to whichever host the hub redirects to.

use std::io::{self, Read};
use std::path::Path;
use std::time::Duration;

use http::{Method, Request, Response};
use ureq::Body;
use ureq::tls::{RootCerts, TlsConfig};
use url::Url;

use crate::net::crypto_provider;
use crate::os::env;

/// `HF_HUB_DOWNLOAD_TIMEOUT` can lengthen this time-out, and that of a whole request.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
const MAX_REDIRECTS: usize = 10;

fn agent(timeout: Duration) -> ureq::Agent {
    let user_timeout = env::var("HF_HUB_DOWNLOAD_TIMEOUT").and_then(|seconds| seconds.parse::<u32>().ok());
    let user_timeout = Duration::from_secs(user_timeout.unwrap_or(0).into());
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::PlatformVerifier)
        .unversioned_rustls_crypto_provider(crypto_provider());
    ureq::Agent::config_builder()
        .tls_config(tls.build())
        .timeout_connect(Some(CONNECT_TIMEOUT.max(user_timeout)))
        .timeout_global(Some(timeout.max(user_timeout)))
        .max_redirects(0)
        .build()
        .new_agent()
}

/// Follows redirects, and returns the last reply and the commit that the hub named. Redirects are followed by hand,
/// because the token must go only to the hub's own scheme, host and port.
pub fn request(
    method: Method,
    start: &Url,
    token: Option<String>,
    timeout: Duration,
) -> Result<(Response<Body>, Option<String>), ureq::Error> {
    let (agent, mut url, mut commit) = (agent(timeout), start.clone(), None);
    for _ in 0..=MAX_REDIRECTS {
        let is_hub = url.origin() == start.origin();
        let mut request = Request::builder().method(&method).uri(url.as_str());
        if let Some(token) = token.as_ref().filter(|_| is_hub) {
            request = request.header("authorization", format!("Bearer {token}"));
        }
        let reply = agent.run(request.body(())?)?;
        let header = |name: &str| reply.headers().get(name)?.to_str().ok();
        // The commit becomes a folder's name, so it must be a plain hash.
        let is_hash = |text: &&str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_hexdigit());
        commit = header("x-repo-commit").filter(|_| is_hub).filter(is_hash).map(str::to_owned).or(commit);
        if !reply.status().is_redirection() {
            return Ok((reply, commit));
        }
        url = header("location").and_then(|next| url.join(next).ok()).ok_or(ureq::Error::RedirectFailed)?;
    }
    Err(ureq::Error::TooManyRedirects)
}

/// The HTTP status of `error`, if the hub refused the request. The hub gives the same answer for a gated repository as
/// for one that does not exist.
pub fn refusal(error: &ureq::Error) -> Option<u16> {
    if let ureq::Error::StatusCode(status @ (401 | 403 | 404)) = *error { Some(status) } else { None }
}

/// Creates a file atomically, because the tasks of a job may share one cache. An existing file is kept.
pub fn create(path: &Path, mut contents: impl Read) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    std::fs::create_dir_all(folder)?;
    // The file is opened in the ordinary way, so that the umask decides who may read it.
    let mut temporary = tempfile::Builder::new().make_in(folder, |path| std::fs::File::create_new(path))?;
    io::copy(&mut contents, &mut temporary)?;
    match temporary.persist_noclobber(path) {
        Err(failure) if failure.error.kind() != io::ErrorKind::AlreadyExists => Err(failure.error),
        _ => Ok(()),
    }
}
