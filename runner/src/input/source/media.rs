//! The images, audio and video that a dataset's rows name or hold. Each file is checked once, and is read again for each
//! request, so only an index of them is in memory.

use std::fs::{self, File};
use std::io::{self, Cursor, Read};
use std::path::{Component, Path, PathBuf};
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use infer::MatcherType;
use loadline_shared::base::text::{Invalid, excerpt};
use loadline_wire::prompt::{self, Medium, Prompt, Upload};
use serde_json::{Value, json};
use symphonia::core::io::MediaSource;

use super::hub::Repository;
use super::parquet::BINARY_FIELD;
use super::row::as_written;
use super::spool::{Extent, Spool};
use super::{Result, audio};
use crate::input::digest::Digest;
use crate::os::text_file;

/// A file is in memory while its request is sent. Making the request briefly takes three times the size of the file.
const MAX_FILE_MIB: u64 = 256;
const MAX_NAME_CHARS: usize = 120;
/// The first bytes of a file, which show its format.
const SIGNATURE_BYTES: u64 = 8 << 10;
/// The type of the part that stands for a file in a stored message.
const PLACEHOLDER: &str = "loadline_file";
/// The folder in which Common Voice keeps the files that its tables name.
const CLIPS_FOLDER: &str = "clips";

/// The folder that the names in a dataset's rows start from.
pub enum Folder {
    Local(PathBuf),
    /// A folder of a repository on the hub.
    Hub(Repository, PathBuf),
}

impl Folder {
    /// The file that a row names. It must lie in the folder or below it, so that a dataset from elsewhere cannot make
    /// loadline send this machine's other files.
    fn find(&self, name: &str) -> Result<PathBuf> {
        let (Self::Local(folder) | Self::Hub(_, folder)) = self;
        let name = PathBuf::from(name.trim().trim_matches('"').replace('\\', "/"));
        let real_folder = || fs::canonicalize(folder).ok().filter(|_| matches!(self, Self::Local(_)));
        let relative = name
            .strip_prefix(folder)
            .ok()
            .or_else(|| name.strip_prefix(real_folder()?).ok())
            .unwrap_or(&name);
        if !relative.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir)) {
            let remedy = "Move the dataset to a folder above its files, or link their folder into its own and give relative paths";
            return Err(Invalid::new("it is outside the dataset’s folder", remedy));
        }
        let path: PathBuf = folder.join(relative).components().collect();
        match self {
            Self::Hub(repository, _) => {
                repository.fetch(path.to_string_lossy().replace('\\', "/").trim_start_matches("./"))
            }
            Self::Local(_) => Ok(Some(folder.join(CLIPS_FOLDER).join(relative))
                .filter(|clip| !path.exists() && clip.exists())
                .unwrap_or(path)),
        }
    }
}

/// What a row gives in place of a file.
#[derive(Debug)]
pub enum Reference {
    Name(String),
    Bytes(Vec<u8>),
    /// A URL that the server fetches, or a `data:` URL.
    Url(String),
}

impl Reference {
    /// Reads a path, a URL, or the object with `bytes` or a `path` that Hugging Face's datasets have.
    pub fn of(value: &Value) -> Result<Self> {
        let bytes = [&value["bytes"][BINARY_FIELD], &value[BINARY_FIELD], &value["bytes"]]
            .into_iter()
            .find_map(Value::as_str);
        if let Some(bytes) = bytes.and_then(|bytes| BASE64.decode(bytes).ok()) {
            return Ok(Self::Bytes(bytes));
        }
        match [value, &value["path"], &value["url"]].into_iter().find_map(Value::as_str).map(str::trim) {
            Some(url) if url.starts_with("data:") || url.contains("://") => Ok(Self::Url(url.into())),
            Some(name) => Ok(Self::Name(name.into())),
            None => {
                Err(Invalid::value(&as_written(value), "a file", "Give its path, from the dataset’s folder"))
            }
        }
    }
}

#[derive(Debug)]
enum Place {
    Disk(Box<Path>),
    Spool(Extent),
}

#[derive(Debug)]
struct MediaFile {
    place: Place,
    medium: Medium,
    extension: &'static str,
    media_type: &'static str,
}

/// A file that has been checked.
pub struct Added {
    /// The part of a message that stands for the file. It has the file's size and a digest of its start, so that the
    /// dataset's digest covers those.
    pub placeholder: Value,
    /// The length of a file of audio.
    pub length: Duration,
    /// The path of a file that a dataset on this machine names. It is `None` for a file from the hub or inside a row.
    pub local_path: Option<PathBuf>,
}

/// The files of one dataset.
#[derive(Debug, Default)]
pub struct MediaFiles {
    files: Vec<MediaFile>,
    /// The files whose bytes were inside the rows.
    spool: Spool,
}

impl MediaFiles {
    pub fn is_empty(&self) -> bool {
        self.files.is_empty()
    }

    /// Whether any of the files is outside the dataset's own file.
    pub fn has_separate_files(&self) -> bool {
        self.files.iter().any(|file| matches!(file.place, Place::Disk(_)))
    }

    /// Checks that a file holds the `medium`, and adds it.
    pub fn add(&mut self, folder: &Folder, reference: Reference, medium: Medium) -> Result<Added> {
        match reference {
            Reference::Name(name) => {
                let at_name = |invalid: Invalid| invalid.at(excerpt(&name, MAX_NAME_CHARS));
                let path = folder.find(&name).map_err(at_name)?;
                let added = self.add_path(&path, medium).map_err(at_name)?;
                Ok(Added { local_path: matches!(folder, Folder::Local(_)).then_some(path), ..added })
            }
            Reference::Bytes(bytes) => {
                let place = Place::Spool(self.spool.add(&bytes)?);
                self.push(place, medium, Cursor::new(bytes))
            }
            Reference::Url(url) => {
                match url.split_once(";base64,").and_then(|(_, data)| BASE64.decode(data).ok()) {
                    Some(bytes) => self.add(folder, Reference::Bytes(bytes), medium),
                    None => Err(Invalid::value(
                        &url,
                        "a file on this machine",
                        "Download it into the dataset’s folder, and give its path",
                    )),
                }
            }
        }
    }

    fn add_path(&mut self, path: &Path, medium: Medium) -> Result<Added> {
        let missing = |error: io::Error| {
            Invalid::new(error.to_string(), "Check the path, which starts from the dataset’s folder")
        };
        let metadata = fs::metadata(path).map_err(missing)?;
        if !metadata.is_file() || metadata.len() > MAX_FILE_MIB << 20 {
            return Err(Invalid::new(
                format!("it is not a plain file of at most {MAX_FILE_MIB} MiB"),
                "Shorten it, or remove it",
            ));
        }
        let file = File::open(path).map_err(missing)?;
        self.push(Place::Disk(path.into()), medium, file)
    }

    fn push(
        &mut self,
        place: Place,
        medium: Medium,
        mut contents: impl MediaSource + 'static,
    ) -> Result<Added> {
        let (mut start, bytes) = (Vec::new(), contents.byte_len());
        let read =
            (&mut contents).take(SIGNATURE_BYTES).read_to_end(&mut start).and_then(|_| contents.rewind());
        read.map_err(|error| Invalid::new(error.to_string(), "Check the file"))?;
        text_file::refuse_lfs_pointer(&String::from_utf8_lossy(&start))?;
        let (extension, media_type, length) =
            match (medium, infer::get(&start).map(|kind| (kind.matcher_type(), kind))) {
                (Medium::Audio, _) => audio::inspect(contents, &start)
                    .map(|audio| (audio.extension, audio.media_type, audio.length))?,
                (Medium::Image, Some((MatcherType::Image, kind)))
                | (Medium::Video, Some((MatcherType::Video, kind))) => {
                    (kind.extension(), kind.mime_type(), Duration::ZERO)
                }
                _ => {
                    return Err(Invalid::new(
                        format!("it is not in a known format of {}", medium.name()),
                        "Convert it, or remove it",
                    ));
                }
            };
        let mut digest = Digest::default();
        digest.add_text(&BASE64.encode(start));
        self.files.push(MediaFile { place, medium, extension, media_type });
        Ok(Added {
            placeholder: json!({"type": PLACEHOLDER, "index": self.files.len() - 1, "bytes": bytes, "start": digest.into_number()}),
            length,
            local_path: None,
        })
    }

    /// Call this after the last file has been added.
    pub fn finish(&mut self) -> Result<()> {
        self.spool.flush()
    }

    /// Reads each file in place of its placeholder. With `as_upload`, the file becomes the prompt's upload instead.
    pub fn load(&self, request_prompt: &mut Prompt, as_upload: bool) -> io::Result<()> {
        for part in request_prompt.messages.iter_mut().flat_map(prompt::parts_mut) {
            let index = part["index"].as_u64().filter(|_| part["type"] == PLACEHOLDER);
            let Some(file) = index.and_then(|index| self.files.get(index as usize)) else { continue };
            let bytes = match &file.place {
                Place::Disk(path) => fs::read(path)?,
                Place::Spool(extent) => self.spool.read(*extent)?,
            };
            let upload = Upload { extension: file.extension, media_type: file.media_type, bytes };
            if as_upload {
                request_prompt.upload = Some(upload)
            } else {
                let placeholder = std::mem::replace(part, file.medium.part_with(&upload));
                if let Some(detail) = placeholder["image_url"].get("detail") {
                    part["image_url"]["detail"] = detail.clone();
                }
            }
        }
        Ok(())
    }
}
