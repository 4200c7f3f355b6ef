//! Gets a model's file from the Hugging Face hub, into the cache of the hub's own clients. The hub's crate is not used
//! here, because it would move the model's `refs/main` away from the weights that a server on this machine loads.

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use http::Method;
use loadline_shared::plan::HubDataset;
use url::Url;

use crate::error::{Error, Result};
use crate::input::{hub_client, hub_settings};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(120);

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
        hub_client::create(&folder.join("snapshots").join(commit).join(self.name), download.text.as_bytes())?;
        hub_client::create(&folder.join("refs/main"), commit.as_bytes())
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
        fetch(&url, max_bytes).map_err(|error| match hub_client::refusal(&error) {
            Some(status) => Error::bad_input(
                format!("{model} is not a local file, and the hub has no {name} for it (HTTP {status})"),
                "Check the name. For a gated model, set HF_TOKEN or run `hf auth login`. \
                 If the model has no such file, leave out --tokenizer",
            ),
            None => Error::could_not_measure(
                format!("cannot download the tokenizer {model}: {error}"),
                "Download its tokenizer.json elsewhere, and name that file",
            ),
        })
    }
}

fn fetch(url: &Url, max_bytes: u64) -> Result<Download, ureq::Error> {
    let request = |method| hub_client::request(method, url, hub_settings::token(), REQUEST_TIMEOUT);
    let (reply, commit) = request(Method::GET)?;
    let text = reply.into_body().into_with_config().limit(max_bytes).read_to_string()?;
    // The hub's own clients ask for the commit with HEAD, so some mirrors state it only in reply to HEAD.
    let commit = commit.or_else(|| request(Method::HEAD).ok()?.1);
    Ok(Download { text, commit })
}
