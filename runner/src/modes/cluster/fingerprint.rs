//! Digests of what a task will send, so that rank 0 can tell that all have the same without seeing it.

use std::fs::File;
use std::io::{self, BufRead, BufReader};

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use loadline_shared::plan::{Cost, Plan, file_name};
use ring::digest::{Context, SHA256, digest};

/// That of the plan, and then one for each of its files, with what each is of.
pub fn of(plan: &Plan, api_key: Option<&str>) -> Vec<(String, String)> {
    let (mut plan, _) = plan.without_secrets_or(api_key);
    let mut files = Vec::new();
    for path in plan.files_mut() {
        let found = contents(path).unwrap_or_default();
        *path = file_name(path).into();
        files.push((format!("copy of {path}"), found));
    }
    // These may differ from machine to machine, and change no request.
    (plan.threads, plan.join_timeout, plan.cost, plan.target.ca_cert) = (None, None, Cost::default(), None);
    plan.labels.clear();
    plan.target.tokenizer = plan.target.tokenizer.as_deref().map(|path| file_name(path).into());
    let text = plan.to_toml().unwrap_or_default();
    [("plan".into(), BASE64.encode(digest(&SHA256, text.as_bytes())))].into_iter().chain(files).collect()
}

/// A pipe can be read only once, and a file that is too large will be refused.
fn contents(path: &str) -> io::Result<String> {
    let about = std::fs::metadata(path)?;
    if !about.is_file() || about.len() > loadline_shared::plan::MAX_DATA_BYTES {
        return Ok(String::new());
    }
    let (mut file, mut context) =
        (BufReader::with_capacity(1 << 20, File::open(path)?), Context::new(&SHA256));
    while let bytes @ [_, ..] = file.fill_buf()? {
        context.update(bytes);
        let length = bytes.len();
        file.consume(length);
    }
    Ok(BASE64.encode(context.finish()))
}
