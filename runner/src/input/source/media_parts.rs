//! Finds the images, audio and video of a chat row, in its fields and in its messages, and makes parts of them.

use loadline_shared::base::text::Invalid;
use loadline_shared::plan::endpoint::Api;
use loadline_wire::prompt::{self, Medium};
use serde_json::Value;

use super::Result;
use super::media::{Folder, MediaFiles, Reference};
use super::messages::DatasetTurn;
use super::row::{Row, holds_nothing};
use super::settings::list_in_cell;

/// The endings that make the name of a medium into the name of a field, as in `image_path` or `videos`.
const FIELD_ENDINGS: [&str; 9] =
    ["", "s", "_path", "_paths", "_file", "_files", "_filepath", "_url", "_urls"];

/// The media that the fields of a row name.
pub struct RowMedia(Vec<(Medium, Reference)>);

impl RowMedia {
    /// Takes the fields of media out of `row`.
    pub fn take(row: &mut Row) -> Result<Self> {
        let mut media = Vec::new();
        for medium in Medium::ALL {
            let has_field = |name: &str| {
                name.trim_start()
                    .get(..medium.name().len())
                    .is_some_and(|start| start.eq_ignore_ascii_case(medium.name()))
            };
            if !row.names().any(has_field) {
                continue;
            }
            let names = FIELD_ENDINGS.map(|ending| format!("{}{ending}", medium.name()));
            // A count or a flag under such a name, or the settings of spoken output, are no file.
            let is_file = |value: &Value| {
                !holds_nothing(value) && !value.is_number() && !value.is_boolean() && value["voice"].is_null()
            };
            let Some(value) = row.take_if(&names.each_ref().map(String::as_str), is_file)? else { continue };
            let value = list_in_cell(medium.name(), value)?;
            for each in prompt::as_list(&value) {
                media.push((medium, Reference::of(each).map_err(|invalid| invalid.at(medium.name()))?));
            }
        }
        Ok(Self(media))
    }

    /// Turns the files that the messages of `turns` name into parts, and adds the row's media to its first prompt. A part
    /// that names no file, as in Hugging Face's chat templates, marks the place of the row's next one. Returns whether the row
    /// has any media.
    pub fn attach(
        mut self,
        api: Api,
        turns: &mut [DatasetTurn],
        folder: &Folder,
        files: &mut MediaFiles,
    ) -> Result<bool> {
        let mut has_media = !self.0.is_empty();
        let mut part_of = |medium: Medium, reference: Reference| match reference {
            _ if medium != Medium::Image && api != Api::Chat => Err(Invalid::new(
                format!("the row has {}, which the {api} API does not take", medium.name()),
                "Use --api chat",
            )),
            Reference::Url(url) => Ok(medium.part_at(url)),
            file => Ok(files.add(folder, file, medium)?.placeholder),
        };
        for part in turns.iter_mut().flat_map(|turn| &mut turn.messages).flat_map(prompt::parts_mut) {
            let Some((medium, named)) = medium_of(part) else { continue };
            has_media = true;
            let reference = match named.map(Reference::of).transpose()? {
                Some(Reference::Url(_)) if part["type"] == format!("{}_url", medium.name()) => continue,
                Some(reference) => reference,
                None => {
                    let next = self.0.iter().position(|(of_row, _)| *of_row == medium).ok_or_else(|| {
                        let name = medium.name();
                        Invalid::new(
                            format!("a message has a place for one more {name} than the row names"),
                            format!("Add its file to the field {name}s"),
                        )
                    })?;
                    self.0.remove(next).1
                }
            };
            let detail = part["image_url"].get("detail").cloned();
            *part = part_of(medium, reference)?;
            if let Some(detail) = detail {
                part["image_url"]["detail"] = detail;
            }
        }
        let first_prompt = turns
            .first_mut()
            .and_then(|turn| turn.messages.iter_mut().rfind(|message| message["role"] == "user"));
        if let Some(message) = first_prompt {
            for (medium, reference) in self.0 {
                prompt::attach(message, part_of(medium, reference)?);
            }
        }
        Ok(has_media)
    }
}

/// The medium of a part such as `image_url` or `image`, and the value that names its file if it has one. A part that holds
/// its own bytes, or an id of the server's, is left as it is.
fn medium_of(part: &Value) -> Option<(Medium, Option<&Value>)> {
    // This field holds Base64, which never has a dot. A text with a dot is therefore the name of a file.
    if let data @ Value::String(text) = &part["input_audio"]["data"] {
        return text.contains('.').then_some((Medium::Audio, Some(data)));
    }
    let is_of = |medium: &Medium| match part["type"].as_str() {
        Some(kind) => kind.trim_end_matches("_url").eq_ignore_ascii_case(medium.name()),
        None => part.get(medium.name()).is_some(),
    };
    let medium = Medium::ALL.into_iter().find(is_of).filter(|_| part["source"].is_null())?;
    let names = [medium.name(), &format!("{}_url", medium.name()), "path", "url"];
    Some((medium, names.into_iter().map(|name| &part[name]).find(|value| !value.is_null())))
}
