//! What a plan takes along to the pods: itself without its secrets, and its files.

use std::collections::BTreeMap;
use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use loadline_shared::base::text::Invalid;
use loadline_shared::plan::{Plan, file_name};

use crate::error::Result;
use crate::os::env;

pub const PLAN: &str = "plan.toml";
/// Where the ConfigMap is mounted, and a claim with the files.
pub const PLAN_FOLDER: &str = "/plan";
pub const FILES_FOLDER: &str = "/files";
/// A ConfigMap holds 1 MiB, and the API server takes requests of 3 MB.
const LARGEST: u64 = 1_000_000;
const ON_A_CLAIM: &str = "Put the plan’s files at the top of a volume, and name its claim with --files-claim";

pub struct Payload {
    pub plan: String,
    /// In Base64, by name.
    pub files: BTreeMap<String, String>,
    pub headers: Vec<SecretHeader>,
}

/// A header whose value comes from the Secret.
pub struct SecretHeader {
    pub name: String,
    /// Also its key there.
    pub variable: String,
}

impl Payload {
    /// That of its ConfigMap. It follows from the contents, so that no Job finds the plan of an earlier one.
    pub fn name(&self, job: &str) -> String {
        let contents = serde_json::json!([self.plan, self.files]).to_string();
        let digest = ring::digest::digest(&ring::digest::SHA256, contents.as_bytes());
        format!("{job}-{:08x}", u32::from_be_bytes(*digest.as_ref().first_chunk().expect("it has 32 bytes")))
    }

    pub fn pack(plan: Plan, files_are_claimed: bool) -> Result<Self> {
        let (mut open, withheld) = plan.without_secrets_or(env::api_key().as_deref());
        let taken = plan.target.headers.keys().filter(|name| !open.target.headers.contains_key(*name));
        let headers: Vec<SecretHeader> = taken.map(|name| SecretHeader::new(name)).collect();
        // The target's headers are the first to be taken out.
        if let Some(secret) = withheld.get(headers.len()) {
            let remedy = "Take it out. The Secret can hold the API key, and headers under [target]";
            return Err(Invalid::new(
                format!("{} looks like a secret, which a ConfigMap would show", secret.what),
                remedy,
            )
            .into());
        }

        let (mut sources, folder) =
            (BTreeMap::new(), if files_are_claimed { FILES_FOLDER } else { PLAN_FOLDER });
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
        open.files_mut().try_for_each(&mut relocate)?;
        // A tokenizer that is not a path is a name on the hub.
        let tokenizer = open
            .target
            .tokenizer
            .as_mut()
            .filter(|name| Path::new(name).is_absolute() || name.ends_with(".json"));
        open.target.ca_cert.iter_mut().chain(tokenizer).try_for_each(&mut relocate)?;

        let plan = open.to_toml()?;
        let (mut files, mut size) = (BTreeMap::new(), plan.len() as u64);
        for (name, source) in sources.into_iter().filter(|_| !files_are_claimed) {
            let bytes = carried(&name, &source, &mut size).map_err(|invalid| invalid.at(&source))?;
            files.insert(name, BASE64.encode(bytes));
        }
        Ok(Self { plan, files, headers })
    }
}

/// `size` is that of the ConfigMap so far.
fn carried(name: &str, source: &str, size: &mut u64) -> std::result::Result<Vec<u8>, Invalid> {
    let unreadable =
        |error: std::io::Error| Invalid::new(error.to_string(), format!("Check the path. Or: {ON_A_CLAIM}"));
    let about = std::fs::metadata(source).map_err(unreadable)?;
    *size += about.len();
    let is_key = name != PLAN
        && !name.starts_with("..")
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
    if !about.is_file() || *size > LARGEST {
        Err(Invalid::new("a ConfigMap holds only plain files, of 1 MB in all", ON_A_CLAIM))
    } else if !is_key {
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
