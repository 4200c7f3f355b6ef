//! A model's file from the Hugging Face hub, with the variables that the hub's own tools read.

use std::path::PathBuf;
use std::time::Duration;

use ureq::tls::{RootCerts, TlsConfig};

use crate::client::crypto_provider;
use crate::env;
use crate::exit::{Error, Result};

const PATIENCE: Duration = Duration::from_secs(120);
const CONNECTING: Duration = Duration::from_secs(15);

/// `gpt2` or `Qwen/Qwen3-0.6B`, and not what is plainly a path.
pub fn is_name(text: &str) -> bool {
    let is_part = |part: &str| {
        part.starts_with(|c: char| c.is_ascii_alphanumeric())
            && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    };
    text.split('/').count() <= 2 && text.split('/').all(is_part) && !text.to_lowercase().ends_with(".json")
}

/// The copy that a server on this machine has downloaded.
pub fn cached(model: &str, file: &str) -> Option<PathBuf> {
    let home = || {
        env::var("HF_HOME")
            .map(PathBuf::from)
            .or(std::env::home_dir().map(|home| home.join(".cache/huggingface")))
    };
    let cache = env::var("HF_HUB_CACHE").map(PathBuf::from).or_else(|| Some(home()?.join("hub")))?;
    let folder = cache.join(format!("models--{}", model.replace('/', "--")));
    let commit = std::fs::read_to_string(folder.join("refs/main")).ok()?;
    Some(folder.join("snapshots").join(commit.trim()).join(file)).filter(|file| file.is_file())
}

pub fn download(model: &str, file: &str, most_bytes: u64) -> Result<String> {
    let hub = env::var("HF_ENDPOINT").unwrap_or("https://huggingface.co".into());
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::PlatformVerifier)
        .unversioned_rustls_crypto_provider(crypto_provider());
    let config = ureq::Agent::config_builder().tls_config(tls.build()).timeout_connect(Some(CONNECTING));
    let agent = config.timeout_global(Some(PATIENCE)).build().new_agent();
    let mut request = agent.get(format!("{}/{model}/resolve/main/{file}", hub.trim_end_matches('/')));
    if let Some(token) = env::var("HF_TOKEN") {
        request = request.header("authorization", format!("Bearer {token}"));
    }
    let text = request
        .call()
        .and_then(|reply| reply.into_body().into_with_config().limit(most_bytes).read_to_string());
    text.map_err(|error| match error {
        // The hub does not let on whether a model that it withholds is there.
        ureq::Error::StatusCode(status @ (401 | 403 | 404)) => Error::bad_input(
            format!("{model} is no file here, and the hub gives no {file} for it (HTTP {status})"),
            "Check the name, set HF_TOKEN for a gated model, or name a tokenizer.json",
        ),
        error => Error::could_not_measure(
            format!("cannot download the tokenizer {model}: {error}"),
            "Download its tokenizer.json elsewhere, and name that file",
        ),
    })
}
