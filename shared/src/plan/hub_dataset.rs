//! The name of a dataset on the Hugging Face hub.

use crate::base::text::Invalid;

const PREFIX: &str = "hf:";
/// What may follow the prefix in the addresses that pandas and DuckDB use.
const URL_PART: &str = "//datasets/";

/// A dataset on the hub, written as `hf:OWNER/NAME` or `hf:OWNER/NAME/FILE`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct HubDataset<'a> {
    /// `OWNER/NAME`.
    pub repository: &'a str,
    /// The path of a file or a folder in the repository. It is empty if none is named.
    pub path: &'a str,
}

impl<'a> HubDataset<'a> {
    /// Whether the value of `--data` is meant as a name on the hub, and not as a path.
    pub fn is_named_by(data: &str) -> bool {
        data.get(..PREFIX.len()).is_some_and(|start| start.eq_ignore_ascii_case(PREFIX))
    }

    /// Reads the value of `--data`. Returns `None` if it is a path.
    pub fn of(data: &'a str) -> Result<Option<Self>, Invalid> {
        if !Self::is_named_by(data) {
            return Ok(None);
        }
        let name = data[PREFIX.len()..].trim().trim_start_matches(URL_PART).trim_end_matches('/');
        let end = name.match_indices('/').nth(1).map_or(name.len(), |(at, _)| at);
        let (repository, path) = (&name[..end], name[end..].trim_start_matches('/'));
        let is_dataset = repository.contains('/') && Self::is_repository(repository);
        if !is_dataset || path.split(['/', '\\']).any(|part| part == "..") {
            let remedy = "Write hf:OWNER/NAME, or hf:OWNER/NAME/FILE";
            return Err(Invalid::value(data, "the name of a dataset on the Hugging Face hub", remedy));
        }
        Ok(Some(Self { repository, path }))
    }

    /// Whether `text` could name a model or a dataset, as `gpt2` and `Qwen/Qwen3-0.6B` do.
    pub fn is_repository(text: &str) -> bool {
        let is_part = |part: &str| {
            part.starts_with(|c: char| c.is_ascii_alphanumeric())
                && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        };
        text.split('/').count() <= 2 && text.split('/').all(is_part)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_divided_into_a_repository_and_a_path() {
        for (data, path) in
            [("hf:a/b", ""), ("HF:a/b/", ""), ("hf:a/b/c/d.csv", "c/d.csv"), ("hf://datasets/a/b/c", "c")]
        {
            assert_eq!(HubDataset::of(data), Ok(Some(HubDataset { repository: "a/b", path })));
        }
    }

    #[test]
    fn a_name_without_an_owner_or_with_a_way_out_of_the_repository_is_refused() {
        for data in ["hf:", "hf:b", "hf:../b", "hf:a/b/../c", "hf:a b/c"] {
            assert!(HubDataset::of(data).is_err(), "{data}");
        }
    }
}
