//! Fetches the files of a dataset on the Hugging Face hub, through the hub's crate and into its cache.

use std::path::PathBuf;
use std::sync::LazyLock;

use hf_hub::api::sync::{ApiBuilder, ApiError, ApiRepo};
use hf_hub::{Cache, Repo};
use loadline_shared::analysis::warning::files::FileWarning;
use loadline_shared::base::text::{Invalid, excerpt};
use loadline_shared::plan::HubDataset;
use regex::Regex;
use walkdir::WalkDir;

use super::{Result, extension};
use crate::input::hub_settings;

const DATA_EXTENSIONS: [&str; 6] = ["parquet", "jsonl", "ndjson", "json", "csv", "tsv"];
/// The files that describe a dataset, and hold none of its rows.
const DESCRIPTIONS: [&str; 4] =
    ["dataset_infos.json", "dataset_info.json", "dataset_dict.json", "state.json"];
const MAX_LISTED_FILES: usize = 12;
const MAX_PATH_CHARS: usize = 120;
const RETRIES: usize = 2;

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
        let is_gated = |info: serde_json::Value| info["gated"].is_string() || info["gated"] == true;
        let info = |repo: ApiRepo| repo.info_request().call().ok()?.body_mut().read_json().ok();
        self.client(None).ok().and_then(info).is_some_and(|info| !is_gated(info))
    }

    /// The path of the file of rows that `wanted` stands for. That is a file, a folder, or empty for the whole
    /// repository. A warning comes with the first of several shards.
    pub fn data_file(&self, wanted: &str) -> Result<(String, Option<FileWarning>)> {
        let is_data = |file: &str| DATA_EXTENSIONS.contains(&&*extension(file));
        if is_data(wanted) || extension(wanted) == "txt" {
            return Ok((wanted.into(), None));
        }
        let is_wanted = |file: &String| {
            let is_within =
                wanted.is_empty() || file.strip_prefix(wanted).is_some_and(|rest| rest.starts_with('/'));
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
        self.call(|repo| repo.download(file)).map_err(|invalid| invalid.at(excerpt(file, MAX_PATH_CHARS)))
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
        let files = self.call(ApiRepo::info)?.siblings.into_iter().map(|file| file.rfilename);
        Ok(files.filter(|file| !file.split('/').any(|part| part.is_empty() || part == "..")).collect())
    }

    fn client(&self, token: Option<String>) -> Result<ApiRepo> {
        if let Some(variable) = hub_settings::offline_variable() {
            let cause = format!("it is not in the hub’s cache, and {variable} forbids a download");
            return Err(Invalid::new(cause, format!("Run once without {variable}")));
        }
        let builder = ApiBuilder::from_cache(self.cache.clone()).with_endpoint(hub_settings::endpoint()?);
        Ok(builder.with_token(token).with_retries(RETRIES).build().map_err(failure)?.repo(self.repo.clone()))
    }

    /// Makes a `request` without the user's token, and again with it if the hub refuses. The crate also sends a token
    /// to the storage that the hub redirects to, so a public dataset gets none.
    fn call<T>(&self, request: impl Fn(&ApiRepo) -> Result<T, ApiError>) -> Result<T> {
        match (request(&self.client(None)?), hub_settings::token()) {
            (Err(error), token @ Some(_)) if refusal(&error).is_some() => request(&self.client(token)?),
            (result, _) => result,
        }
        .map_err(failure)
    }
}

/// The status with which the hub answers alike for a gated dataset and for one that does not exist.
fn refusal(error: &ApiError) -> Option<u16> {
    let ApiError::RequestError(error) = error else { return None };
    if let ureq::Error::StatusCode(status @ (401 | 403 | 404)) = **error { Some(status) } else { None }
}

fn failure(error: ApiError) -> Invalid {
    match refusal(&error) {
        Some(status) => Invalid::new(
            format!("the hub does not have it, or does not give it out (HTTP {status})"),
            "Check the name. For a gated or private dataset, set HF_TOKEN or run `hf auth login`",
        ),
        None => Invalid::new(
            format!("it cannot be downloaded: {error}"),
            "Try again, or fetch it with `hf download --repo-type dataset`, whose cache loadline reads",
        ),
    }
}
