//! Fetches the files of a dataset on the Hugging Face hub, into the hub's cache. The hub's crate downloads
//! public files.

use std::fmt::Display;
use std::io;
use std::path::PathBuf;
use std::sync::LazyLock;
use std::time::Duration;

use hf_hub::api::sync::{ApiBuilder, ApiError};
use hf_hub::{Cache, Repo};
use http::Method;
use loadline_shared::analysis::warning::files::FileWarning;
use loadline_shared::base::text::{Invalid, excerpt};
use loadline_shared::plan::{HubDataset, MAX_DATA_BYTES};
use loadline_wire::prompt;
use regex::Regex;
use serde_json::Value;
use url::Url;
use walkdir::WalkDir;

use super::{Result, extension};
use crate::input::{hub_client, hub_settings};

const DATA_EXTENSIONS: [&str; 6] = ["parquet", "jsonl", "ndjson", "json", "csv", "tsv"];
/// The files that describe a dataset, and hold none of its rows.
const DESCRIPTIONS: [&str; 4] =
    ["dataset_infos.json", "dataset_info.json", "dataset_dict.json", "state.json"];
const MAX_LISTED_FILES: usize = 12;
const MAX_PATH_CHARS: usize = 120;
const RETRIES: usize = 2;
const INFO_TIMEOUT: Duration = Duration::from_secs(60);
const MAX_INFO_BYTES: u64 = 64 << 20;
const DOWNLOAD_TIMEOUT: Duration = Duration::from_secs(3600);

/// The part of a file's name that numbers it among the shards of one split.
static SHARD: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"-\d+-of-\d+(-[0-9a-f]+)?|/\d+\.").expect("the pattern is valid"));

/// One dataset's repository.
pub struct Repository {
    repo: Repo,
    cache: Cache,
}

impl Repository {
    pub fn new(dataset: HubDataset<'_>) -> Result<Self> {
        let no_cache =
            || Invalid::new("there is no home folder for the hub’s cache", "Set HF_HOME to a folder");
        let cache = Cache::new(hub_settings::cache().ok_or_else(no_cache)?);
        Ok(Self { repo: Repo::dataset(dataset.repository.into()), cache })
    }

    /// Whether the hub lists the dataset's files to someone without a token.
    pub fn is_public(&self) -> bool {
        self.info(None).is_ok_and(|info| !info["gated"].is_string() && info["gated"] != true)
    }

    /// The path of the file of rows that `wanted` stands for. That is a file, a folder, or empty for the whole
    /// repository. A warning comes with the first of several shards.
    pub fn data_file(&self, wanted: &str) -> Result<(String, Option<FileWarning>)> {
        let is_data = |file: &str| DATA_EXTENSIONS.contains(&&*extension(file));
        if is_data(wanted) || extension(wanted) == "txt" {
            return Ok((wanted.into(), None));
        }
        let is_wanted = |file: &String| {
            let is_within = wanted.is_empty()
                || file.strip_prefix(wanted).is_some_and(|rest| rest.starts_with(['/', '.', '-']));
            let is_hidden = file.split('/').any(|part| part.starts_with('.') || DESCRIPTIONS.contains(&part));
            file == wanted || (is_within && is_data(file) && !is_hidden)
        };
        let mut files: Vec<String> = self.list()?.into_iter().filter(is_wanted).collect();
        files.sort();
        let splits: Vec<&[String]> =
            files.chunk_by(|a, b| SHARD.replace(a, "") == SHARD.replace(b, "")).collect();
        match splits[..] {
            [] => Err(Invalid::new(
                "it has no file in Parquet, JSON, CSV or TSV",
                "Check the path on the dataset’s page, or download the files and name their folder",
            )),
            [shards] => {
                let (file, shards) = (shards[0].clone(), shards.len());
                Ok((file.clone(), (shards > 1).then_some(FileWarning::FirstShard { file, shards })))
            }
            _ => {
                let names: Vec<String> = splits
                    .iter()
                    .take(MAX_LISTED_FILES)
                    .map(|shards| excerpt(&shards[0], MAX_PATH_CHARS))
                    .collect();
                let more = if splits.len() > MAX_LISTED_FILES { " and more" } else { "" };
                let cause = format!("it has several files of rows: {}{more}", names.join(", "));
                Err(Invalid::new(cause, "Add the path of one, as in hf:OWNER/NAME/FILE"))
            }
        }
    }

    /// The cached copy of a `file`, which is downloaded unless the cache has it.
    pub fn fetch(&self, file: &str) -> Result<PathBuf> {
        if let Some(path) = self.cache.repo(self.repo.clone()).get(file) {
            return Ok(path);
        }
        self.download(file).map_err(|invalid| invalid.at(excerpt(file, MAX_PATH_CHARS)))
    }

    /// The files of the repository, or when offline those of the cache.
    fn list(&self) -> Result<Vec<String>> {
        let snapshot = self.cache.repo(self.repo.clone()).get("");
        if let Some(snapshot) = snapshot.filter(|_| hub_settings::offline_variable().is_some()) {
            let files = WalkDir::new(&snapshot).into_iter().flatten().filter(|entry| entry.path().is_file());
            return Ok(files
                .filter_map(|entry| {
                    Some(entry.path().strip_prefix(&snapshot).ok()?.to_str()?.replace('\\', "/"))
                })
                .collect());
        }
        let info = self.info(hub_settings::token())?;
        let files =
            prompt::items(&info["siblings"]).filter_map(|file| file["rfilename"].as_str()).map(String::from);
        Ok(files.filter(|file| !file.split('/').any(|part| part.is_empty() || part == "..")).collect())
    }

    /// What the hub says of the repository to the holder of `token`.
    fn info(&self, token: Option<String>) -> Result<Value> {
        let url = self.url(&format!("api/{}", self.repo.api_url()))?;
        let reply = hub_client::request(Method::GET, &url, token, INFO_TIMEOUT);
        reply
            .and_then(|(reply, _)| reply.into_body().into_with_config().limit(MAX_INFO_BYTES).read_json())
            .map_err(failure)
    }

    /// The URL of a `path` on the hub, which is escaped as needed.
    fn url(&self, path: &str) -> Result<Url> {
        let mut url = Url::parse(&endpoint()?).expect("the endpoint was written from a URL");
        url.path_segments_mut().expect("an HTTP URL has a path").pop_if_empty().extend(path.split('/'));
        Ok(url)
    }

    fn download(&self, file: &str) -> Result<PathBuf> {
        let url = self.url(&format!("{}/resolve/{}/{file}", self.repo.url(), self.repo.url_revision()))?;
        // The crate does not escape a file's name.
        if !url.path().ends_with(file) {
            return self.download_directly(&url, file).map_err(failure);
        }
        let builder = ApiBuilder::from_cache(self.cache.clone()).with_endpoint(endpoint()?);
        let api = builder.with_token(None).with_retries(RETRIES).build();
        match api.and_then(|api| api.repo(self.repo.clone()).download(file)) {
            Err(ApiError::RequestError(error)) if hub_client::refusal(&error).is_some() => {
                self.download_directly(&url, file).map_err(failure)
            }
            result => result.map_err(not_downloaded),
        }
    }

    /// Downloads a file with the user's token.
    fn download_directly(&self, url: &Url, file: &str) -> Result<PathBuf, ureq::Error> {
        let (reply, commit) = hub_client::request(Method::GET, url, hub_settings::token(), DOWNLOAD_TIMEOUT)?;
        let commit = commit.ok_or_else(|| io::Error::other("the hub named no commit"))?;
        let cache = self.cache.repo(self.repo.clone());
        let path = cache.pointer_path(&commit).join(file);
        hub_client::create(&path, reply.into_body().into_with_config().limit(MAX_DATA_BYTES).reader())?;
        cache.create_ref(&commit)?;
        Ok(path)
    }
}

/// The URL of the hub, unless downloads are forbidden.
fn endpoint() -> Result<String> {
    if let Some(variable) = hub_settings::offline_variable() {
        let cause = format!("it is not in the hub’s cache, and {variable} forbids a download");
        return Err(Invalid::new(cause, format!("Run once without {variable}")));
    }
    hub_settings::endpoint()
}

fn failure(error: ureq::Error) -> Invalid {
    match hub_client::refusal(&error) {
        Some(status) => Invalid::new(
            format!("the hub does not have it, or does not give it out (HTTP {status})"),
            "Check the name and the path, with their letter case. For a gated or private dataset, set HF_TOKEN or run `hf auth login`",
        ),
        None => not_downloaded(error),
    }
}

fn not_downloaded(error: impl Display) -> Invalid {
    Invalid::new(
        format!("it cannot be downloaded: {error}"),
        "Try again, or fetch it with `hf download --repo-type dataset` and set HF_HUB_OFFLINE=1",
    )
}
