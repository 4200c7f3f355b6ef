//! What the pods need of a plan: the plan without its secrets, and its files.

use std::collections::BTreeMap;
use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use loadline_shared::base::text::Invalid;
use loadline_shared::log::workload_info::WorkloadInfo;
use loadline_shared::plan::{HubDataset, Plan, file_name};

use crate::error::Result;
use crate::input::source::read_dataset;
use crate::input::tokenizer::Estimator;
use crate::os::env;

pub const PLAN: &str = "plan.toml";
/// Where the ConfigMap is mounted.
pub const PLAN_FOLDER: &str = "/plan";
/// Where a claim with the plan's files is mounted.
pub const FILES_FOLDER: &str = "/files";
/// The size limit of the payload. A ConfigMap holds 1 MiB, and the API server accepts requests of up to 3 MB.
const MAX_PAYLOAD_BYTES: u64 = 1_000_000;
const ON_A_CLAIM: &str = "Put the plan’s files at the top of a volume, and name its claim with --files-claim";

/// The contents of the ConfigMap, and the headers that are kept out of it.
pub struct Payload {
    pub plan: String,
    /// The contents of each file in Base64, by the file's name.
    pub files: BTreeMap<String, String>,
    pub headers: Vec<SecretHeader>,
}

/// A header whose value comes from the Secret.
pub struct SecretHeader {
    pub name: String,
    /// The environment variable that holds the value. It is also the key in the Secret.
    pub variable: String,
}

impl Payload {
    /// The name of the ConfigMap. It includes a hash of the contents, so that no Job gets the plan of an earlier one.
    pub fn name(&self, job: &str) -> String {
        let contents = serde_json::json!([self.plan, self.files]).to_string();
        let digest = ring::digest::digest(&ring::digest::SHA256, contents.as_bytes());
        format!("{job}-{:08x}", u32::from_be_bytes(*digest.as_ref().first_chunk().expect("it has 32 bytes")))
    }

    /// Removes the plan's secrets, and changes its paths to those in a pod. The files are included unless they are on
    /// a claim.
    pub fn pack(plan: Plan, files_are_claimed: bool) -> Result<Self> {
        let (mut public, withheld) = plan.without_secrets_or(env::api_key().as_deref());
        let secret_names =
            plan.target.headers.keys().filter(|name| !public.target.headers.contains_key(*name));
        let headers: Vec<SecretHeader> = secret_names.map(|name| SecretHeader::new(name)).collect();
        // `withheld` lists the target's headers first, so any further entry is a secret that the Secret cannot hold.
        if let Some(secret) = withheld.get(headers.len()) {
            let remedy = "Take it out. The Secret can hold the API key, and headers under [target]";
            return Err(Invalid::new(
                format!("{} looks like a secret, which a ConfigMap would show", secret.what),
                remedy,
            )
            .into());
        }

        let mut sources = BTreeMap::new();
        let folder = if files_are_claimed { FILES_FOLDER } else { PLAN_FOLDER };
        let mut relocate = |path: &mut String| {
            let name = file_name(path).to_owned();
            let source = std::mem::replace(path, format!("{folder}/{name}"));
            match sources.insert(name.clone(), source.clone()) {
                Some(other) if other != source => {
                    Err(Invalid::new(format!("two files are named {name}"), "Rename one"))
                }
                _ => Ok(()),
            }
        };
        public.files_mut().try_for_each(&mut relocate)?;
        // A tokenizer that is not a path is a model's name on the hub, and stays as it is.
        let tokenizer = public
            .target
            .tokenizer
            .as_mut()
            .filter(|name| Path::new(name).is_absolute() || name.ends_with(".json"));
        public.target.ca_cert.iter_mut().chain(tokenizer).try_for_each(&mut relocate)?;

        let toml = public.to_toml()?;
        let (mut files, mut size) = (BTreeMap::new(), toml.len() as u64);
        for (name, source) in sources.into_iter().filter(|_| !files_are_claimed) {
            let bytes =
                read_for_config_map(&name, &source, &mut size).map_err(|invalid| invalid.at(&source))?;
            files.insert(name, BASE64.encode(bytes));
        }
        if !files_are_claimed {
            refuse_media_files(&plan)?;
        }
        Ok(Self { plan: toml, files, headers })
    }
}

/// Refuses a dataset that names files of media, since a ConfigMap would hold the dataset without them.
fn refuse_media_files(plan: &Plan) -> Result<(), Invalid> {
    for class in &plan.classes {
        let Some(data) = class.data.as_deref() else { continue };
        if HubDataset::of(data)?.is_some() {
            continue;
        }
        let (dataset, _) =
            read_dataset(data, plan, class, &mut Estimator::new(None), &mut WorkloadInfo::default())?;
        if dataset.names_media_files() {
            let cause = "it names images, audio or video, which a ConfigMap would not hold";
            return Err(Invalid::new(cause, ON_A_CLAIM).at(data));
        }
    }
    Ok(())
}

/// Reads a file for the ConfigMap, and adds its length to the total `size`.
fn read_for_config_map(name: &str, source: &str, size: &mut u64) -> Result<Vec<u8>, Invalid> {
    let unreadable =
        |error: std::io::Error| Invalid::new(error.to_string(), format!("Check the path. Or: {ON_A_CLAIM}"));
    let metadata = std::fs::metadata(source).map_err(unreadable)?;
    *size += metadata.len();
    let is_valid_key = name != PLAN
        && !name.starts_with("..")
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
    if !metadata.is_file() || *size > MAX_PAYLOAD_BYTES {
        Err(Invalid::new("a ConfigMap holds only plain files, of 1 MB in all", ON_A_CLAIM))
    } else if !is_valid_key {
        Err(Invalid::new(
            "a ConfigMap cannot hold a file of this name",
            "Rename it, with letters, digits, - _ and . alone",
        ))
    } else {
        std::fs::read(source).map_err(unreadable)
    }
}

impl SecretHeader {
    fn new(name: &str) -> Self {
        let plain = name.to_ascii_uppercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        Self { name: name.into(), variable: format!("LOADLINE_HEADER_{plain}") }
    }
}
