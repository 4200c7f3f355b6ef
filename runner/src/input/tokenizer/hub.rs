//! Gets a model's file from the Hugging Face hub, into the cache of the hub's own clients. The hub's crate is not used
//! here, because it would move the model's `refs/main` away from the weights that a server on this machine loads.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use http::{Method, Request, Response};
use loadline_shared::plan::HubDataset;
use ureq::Body;
use ureq::tls::{RootCerts, TlsConfig};
use url::Url;

use crate::error::{Error, Result};
use crate::input::hub_settings;
use crate::net::crypto_provider;
use crate::os::env;

/// `HF_HUB_DOWNLOAD_TIMEOUT` can lengthen this time-out and `REQUEST_TIMEOUT`.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(120);
const MAX_REDIRECTS: usize = 10;

/// Whether `text` could be a model's name, such as `gpt2` or `Qwen/Qwen3-0.6B`, and is not clearly a path.
pub fn is_name(text: &str) -> bool {
    HubDataset::is_repository(text) && !text.to_lowercase().ends_with(".json")
}

/// One file on the main branch of a model.
pub struct HubFile<'a> {
    pub model: &'a str,
    pub name: &'a str,
}

pub struct Download {
    pub text: String,
    /// The commit that the file came from, if the hub stated it.
    commit: Option<String>,
}

impl HubFile<'_> {
    fn cache_folder(&self) -> Option<PathBuf> {
        Some(hub_settings::cache()?.join(format!("models--{}", self.model.replace('/', "--"))))
    }

    /// The path of the cached copy, which is the copy that a server on this machine would use.
    pub fn cached(&self) -> Option<PathBuf> {
        let folder = self.cache_folder()?;
        let commit = std::fs::read_to_string(folder.join("refs/main")).ok()?;
        Some(folder.join("snapshots").join(commit.trim()).join(self.name)).filter(|file| file.is_file())
    }

    /// Adds a download to the cache. An existing `refs/main` is kept, because other programs find the model's weights
    /// through it.
    pub fn save(&self, download: &Download) -> io::Result<()> {
        let Some((folder, commit)) = self.cache_folder().zip(download.commit.as_ref()) else { return Ok(()) };
        create(&folder.join("snapshots").join(commit), self.name, &download.text)?;
        create(&folder.join("refs"), "main", commit)
    }

    pub fn download(&self, max_bytes: u64) -> Result<Download> {
        let Self { model, name } = self;
        if let Some(variable) = hub_settings::offline_variable() {
            return Err(Error::bad_input(
                format!(
                    "{model} is not a local file and is not in the hub’s cache, and {variable} forbids a download"
                ),
                &format!("Name a {name}, or run once without {variable}"),
            ));
        }
        let url = Url::parse(&format!("{}/{model}/resolve/main/{name}", hub_settings::endpoint()?));
        let url = url.map_err(|error| Error::bad_input(error, "Check the name of the model"))?;
        fetch(&url, max_bytes).map_err(|error| match error {
            // The hub answers alike for a gated model and for one that does not exist.
            ureq::Error::StatusCode(status @ (401 | 403 | 404)) => Error::bad_input(
                format!("{model} is not a local file, and the hub has no {name} for it (HTTP {status})"),
                "Check the name. For a gated model, set HF_TOKEN or run `hf auth login`. \
                 If the model has no such file, leave out --tokenizer",
            ),
            error => Error::could_not_measure(
                format!("cannot download the tokenizer {model}: {error}"),
                "Download its tokenizer.json elsewhere, and name that file",
            ),
        })
    }
}

/// Creates a file atomically, because the tasks of a job may share one cache.
fn create(folder: &Path, name: &str, text: &str) -> io::Result<()> {
    std::fs::create_dir_all(folder)?;
    // The file is opened in the ordinary way, so that the umask decides who may read it.
    let mut temporary = tempfile::Builder::new().make_in(folder, |path| std::fs::File::create_new(path))?;
    temporary.write_all(text.as_bytes())?;
    Ok(temporary.persist_noclobber(folder.join(name)).map(drop)?)
}

fn agent() -> ureq::Agent {
    let user_timeout = env::var("HF_HUB_DOWNLOAD_TIMEOUT").and_then(|seconds| seconds.parse::<u32>().ok());
    let user_timeout = Duration::from_secs(user_timeout.unwrap_or(0).into());
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::PlatformVerifier)
        .unversioned_rustls_crypto_provider(crypto_provider());
    ureq::Agent::config_builder()
        .tls_config(tls.build())
        .timeout_connect(Some(CONNECT_TIMEOUT.max(user_timeout)))
        .timeout_global(Some(REQUEST_TIMEOUT.max(user_timeout)))
        .max_redirects(0)
        .build()
        .new_agent()
}

fn fetch(url: &Url, max_bytes: u64) -> Result<Download, ureq::Error> {
    let (reply, commit) = request(Method::GET, url)?;
    let text = reply.into_body().into_with_config().limit(max_bytes).read_to_string()?;
    // The hub's own clients ask for the commit with HEAD, so some mirrors state it only in reply to HEAD.
    let commit = commit.or_else(|| request(Method::HEAD, url).ok()?.1);
    Ok(Download { text, commit })
}

/// Follows redirects, and returns the last reply and the commit that the hub named. Redirects are followed by hand,
/// because the token must go only to the hub's own scheme, host and port.
fn request(method: Method, start: &Url) -> Result<(Response<Body>, Option<String>), ureq::Error> {
    let (agent, token, mut url, mut commit) = (agent(), hub_settings::token(), start.clone(), None);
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
