//! How to reach the Hugging Face hub. These are the conventions of the hub's own clients: their environment variables,
//! the token that `hf auth login` saves, and the place of their cache.

use std::path::PathBuf;

use loadline_shared::base::text::Invalid;
use url::Url;

use crate::os::{env, text_file};

const DEFAULT_ENDPOINT: &str = "https://huggingface.co";
const MAX_TOKEN_FILE_MIB: u64 = 1;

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
pub fn token() -> Option<String> {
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

/// The folder in which the hub's clients cache models and datasets.
pub fn cache() -> Option<PathBuf> {
    path_in("HF_HUB_CACHE").or_else(|| path_in("HUGGINGFACE_HUB_CACHE")).or_else(|| Some(home()?.join("hub")))
}

/// The variable that forbids downloads, if one does.
pub fn offline_variable() -> Option<&'static str> {
    ["HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"].into_iter().find(|name| is_on(name))
}

/// The URL of the hub or of its mirror, without a slash at its end.
pub fn endpoint() -> Result<String, Invalid> {
    let url = Url::parse(&env::var("HF_ENDPOINT").unwrap_or(DEFAULT_ENDPOINT.into()));
    let url = url.ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.map(|url| url.as_str().trim_end_matches('/').into()).ok_or_else(|| {
        Invalid::new("HF_ENDPOINT is not a URL", "Give one such as https://huggingface.co, or unset it")
    })
}
