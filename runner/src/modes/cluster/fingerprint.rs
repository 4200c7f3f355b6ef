//! Digests of what a task will send. Rank 0 uses them to check that all tasks have the same plan and files, without
//! receiving either.

use std::fs::File;
use std::io::{self, BufRead, BufReader};

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use loadline_shared::plan::{Cost, Plan, file_name};
use ring::digest::{Context, SHA256, digest};

/// The digest of the plan, and then the digest of each of its files. Each comes with a description for messages.
pub fn of(plan: &Plan, api_key: Option<&str>) -> Vec<(String, String)> {
    let (mut plan, _) = plan.without_secrets_or(api_key);
    let mut files = Vec::new();
    for path in plan.files_mut() {
        let file_digest = digest_file(path).unwrap_or_default();
        *path = file_name(path).into();
        files.push((format!("copy of {path}"), file_digest));
    }
    // These settings may differ between machines, and do not change any request.
    (plan.threads, plan.join_timeout, plan.cost, plan.target.ca_cert) = (None, None, Cost::default(), None);
    plan.prometheus = None;
    plan.labels.clear();
    plan.target.tokenizer = plan.target.tokenizer.as_deref().map(|path| file_name(path).into());
    let text = plan.to_toml().unwrap_or_default();
    [("plan".into(), BASE64.encode(digest(&SHA256, text.as_bytes())))].into_iter().chain(files).collect()
}

/// The digest of a file. It is empty for a pipe, which can be read only once, and for a file so large that it will be
/// refused.
fn digest_file(path: &str) -> io::Result<String> {
    let metadata = std::fs::metadata(path)?;
    if !metadata.is_file() || metadata.len() > loadline_shared::plan::MAX_DATA_BYTES {
        return Ok(String::new());
    }
    let mut file = BufReader::with_capacity(1 << 20, File::open(path)?);
    let mut context = Context::new(&SHA256);
    while let bytes @ [_, ..] = file.fill_buf()? {
        context.update(bytes);
        let length = bytes.len();
        file.consume(length);
    }
    Ok(BASE64.encode(context.finish()))
}
