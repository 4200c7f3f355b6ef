//! The model's tokenizer, and estimates of token counts where there is no tokenizer.

mod hub;

use std::path::Path;

use loadline_shared::base::text::{Invalid, excerpt};
use loadline_shared::plan::file_name;

use self::hub::HubFile;
use crate::error::{Error, Result};
use crate::os::text_file;

const MAX_ERROR_CHARS: usize = 120;
const FILE_NAME: &str = "tokenizer.json";
const MAX_FILE_MIB: u64 = 256;
const REMEDY: &str = "Name the model’s tokenizer.json, its folder, or its name on the Hugging Face hub. \
    If the model has no such file, leave out --tokenizer to use the server’s own token counts";

/// A Hugging Face `tokenizer.json`, loaded.
pub struct Tokenizer {
    inner: tokenizers::Tokenizer,
    /// The file's name or the model's name on the hub, without any local path.
    pub name: String,
}

impl Tokenizer {
    /// Loads a tokenizer from a file, from a folder, or by a model's name on the hub.
    pub fn load(source: &str) -> Result<Self> {
        let read = |file: &Path| {
            text_file::read(file, MAX_FILE_MIB, REMEDY).map_err(|invalid| invalid.at(file.display()))
        };
        let parse = |json: &str, name: &str| {
            Self::parse(json, name).map_err(|invalid| Error::from(invalid).at(source))
        };
        let path = Path::new(source);
        if path.is_dir() {
            if !path.join(FILE_NAME).exists() {
                let cause = format!(
                    "the folder has no {FILE_NAME}, and SentencePiece and tiktoken files are not read"
                );
                return Err(Invalid::new(cause, REMEDY).at(source).into());
            }
            return parse(&read(&path.join(FILE_NAME))?, file_name(source));
        }
        if path.exists() || !hub::is_name(source) {
            return parse(&read(path)?, file_name(source));
        }
        let on_hub = HubFile { model: source, name: FILE_NAME };
        if let Some(file) = on_hub.cached() {
            return parse(&read(&file)?, source);
        }
        let download = on_hub.download(MAX_FILE_MIB << 20)?;
        let tokenizer = parse(&download.text, source)?;
        // A failure to write the cache is ignored, since it costs only another download.
        let _ = on_hub.save(&download);
        Ok(tokenizer)
    }

    pub fn parse(json: &str, name: &str) -> Result<Self, Invalid> {
        text_file::refuse_lfs_pointer(json)?;
        let unreadable = |error: tokenizers::Error| {
            Invalid::new(
                format!("it is not a tokenizer: {}", excerpt(&error.to_string(), MAX_ERROR_CHARS)),
                REMEDY,
            )
        };
        let mut inner: tokenizers::Tokenizer = json.parse().map_err(unreadable)?;
        // Some files turn on padding or truncation, which would make every count the same.
        inner.with_padding(None).with_truncation(None).map_err(unreadable)?;
        Ok(Self { inner, name: name.into() })
    }

    /// The token ids of `text`, without special tokens. The result is empty if the text cannot be encoded.
    pub fn encode(&self, text: &str) -> Vec<u32> {
        self.inner.encode_fast(text, false).map(|encoding| encoding.get_ids().into()).unwrap_or_default()
    }

    pub fn count(&self, text: &str) -> u32 {
        self.encode(text).len() as u32
    }

    /// The text of `ids`, without special tokens.
    pub fn decode(&self, ids: &[u32]) -> String {
        self.inner.decode(ids, true).unwrap_or_default()
    }

    /// The text of each token.
    pub fn vocabulary(&self) -> impl Iterator<Item = String> {
        (0..self.inner.get_vocab_size(false) as u32).map(|id| self.decode(&[id]))
    }
}

/// Counts the tokens of a dataset in bounded time. The tokenizer reads the start of the file, and the rest is
/// estimated from its characters, scaled to match that start.
pub struct Estimator<'a> {
    tokenizer: Option<&'a Tokenizer>,
    /// The estimate from characters, summed over the texts that the tokenizer has read.
    guessed: f64,
    /// The tokenizer's count of the same texts.
    counted: f64,
}

impl<'a> Estimator<'a> {
    /// The tokenizer reads about this many tokens, which takes about two seconds.
    const MAX_COUNTED_TOKENS: f64 = 1e6;

    pub fn new(tokenizer: Option<&'a Tokenizer>) -> Self {
        Self { tokenizer, guessed: 0.0, counted: 0.0 }
    }

    /// The exact or the estimated number of tokens in `text`.
    pub fn tokens(&mut self, text: &str) -> u32 {
        // English has about four characters to a token, and most other scripts have about one.
        let ascii = text.bytes().filter(u8::is_ascii).count();
        let guess = ascii as f64 / 4.0 + (text.chars().count() - ascii) as f64;
        match self.tokenizer.filter(|_| self.guessed + guess <= Self::MAX_COUNTED_TOKENS) {
            Some(tokenizer) => {
                let tokens = tokenizer.count(text);
                (self.guessed, self.counted) = (self.guessed + guess, self.counted + f64::from(tokens));
                tokens
            }
            None => (guess * (self.counted + 1.0) / (self.guessed + 1.0)).ceil() as u32,
        }
    }
}
