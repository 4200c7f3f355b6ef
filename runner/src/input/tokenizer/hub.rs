//! Gets a model's file from the Hugging Face hub. It follows the conventions of the hub's own clients: their
//! environment variables, the token that `hf auth login` saves, and the layout of their cache.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use http::{Method, Request, Response};
use ureq::Body;
use ureq::tls::{RootCerts, TlsConfig};
use url::Url;

use crate::error::{Error, Result};
use crate::net::crypto_provider;
use crate::os::{env, text_file};

const DEFAULT_ENDPOINT: &str = "https://huggingface.co";
/// `HF_HUB_DOWNLOAD_TIMEOUT` can lengthen this time-out and `REQUEST_TIMEOUT`.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(120);
const MAX_REDIRECTS: usize = 10;
const MAX_TOKEN_FILE_MIB: u64 = 1;

/// Whether `text` could be a model's name, such as `gpt2` or `Qwen/Qwen3-0.6B`, and is not clearly a path.
pub fn is_name(text: &str) -> bool {
    let is_part = |part: &str| {
        part.starts_with(|c: char| c.is_ascii_alphanumeric())
            && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    };
    text.split('/').count() <= 2 && text.split('/').all(is_part) && !text.to_lowercase().ends_with(".json")
}

/// Whether a variable is set to a word that the hub's clients read as true.
fn is_on(variable: &str) -> bool {
    env::var(variable).is_some_and(|value| matches!(&*value.to_lowercase(), "1" | "on" | "yes" | "true"))
}

/// The path in a variable, with a leading `~` expanded in case no shell did so.
fn path_in(variable: &str) -> Option<PathBuf> {
    let path = PathBuf::from(env::var(variable)?);
    match path.strip_prefix("~") {
        Ok(rest) => Some(std::env::home_dir()?.join(rest)),
        Err(_) => Some(path),
    }
}

/// The folder of the hub's cache and saved token.
fn home() -> Option<PathBuf> {
    let caches = || path_in("XDG_CACHE_HOME").or_else(|| Some(std::env::home_dir()?.join(".cache")));
    path_in("HF_HOME").or_else(|| Some(caches()?.join("huggingface")))
}

/// The user's access token, if there is one and it may be sent.
fn token() -> Option<String> {
    if is_on("HF_HUB_DISABLE_IMPLICIT_TOKEN") {
        return None;
    }
    let saved = || {
        let path = path_in("HF_TOKEN_PATH").or_else(|| Some(home()?.join("token")))?;
        let text = text_file::read(&path, MAX_TOKEN_FILE_MIB, "").ok()?;
        Some(text.trim().to_owned()).filter(|token| !token.is_empty())
    };
    env::var("HF_TOKEN").or_else(|| env::var("HUGGING_FACE_HUB_TOKEN")).or_else(saved)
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
        let cache = path_in("HF_HUB_CACHE")
            .or_else(|| path_in("HUGGINGFACE_HUB_CACHE"))
            .or_else(|| Some(home()?.join("hub")))?;
        Some(cache.join(format!("models--{}", self.model.replace('/', "--"))))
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
        if let Some(variable) =
            ["HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"].into_iter().find(|name| is_on(name))
        {
            return Err(Error::bad_input(
                format!(
                    "{model} is not a local file and is not in the hub’s cache, and {variable} forbids a download"
                ),
                &format!("Name a {name}, or run once without {variable}"),
            ));
        }
        let endpoint = env::var("HF_ENDPOINT").unwrap_or(DEFAULT_ENDPOINT.into());
        let url = Url::parse(&format!("{}/{model}/resolve/main/{name}", endpoint.trim_end_matches('/')));
        let url = url.ok().filter(|url| matches!(url.scheme(), "http" | "https")).ok_or_else(|| {
            Error::bad_input(
                "HF_ENDPOINT is not a URL",
                "Give one such as https://huggingface.co, or unset it",
            )
        })?;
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
    let (agent, token, mut url, mut commit) = (agent(), token(), start.clone(), None);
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
