//! Parsing the values that people type, and showing untrusted text safely.
//!
//! Each kind of value has one `FromStr`, which flags, form fields and plan files all go through.

use std::borrow::Cow;
use std::fmt::{self, Display};
use std::marker::PhantomData;
use std::str::FromStr;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::{self, Deserializer, SeqAccess, Visitor};
use serde::{Deserialize, Serialize};

/// The error for input that cannot be used.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{cause}.\n{remedy}.")]
pub struct Invalid {
    /// What is wrong, as a clause without a full stop.
    pub cause: String,
    /// What to do about it, as a sentence without its full stop.
    pub remedy: String,
}

impl Invalid {
    /// Makes an error from what is wrong and what to do.
    pub fn new(cause: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { cause: cause.into(), remedy: remedy.into() }
    }

    /// Puts the file, or the place in a file, in front of the cause.
    pub fn at(self, place: impl Display) -> Self {
        Self { cause: format!("{place}: {}", self.cause), ..self }
    }

    /// Puts the name of a class in front of the cause.
    pub fn in_class(self, name: &str) -> Self {
        self.at(format_args!("class {}", excerpt(name, 64)))
    }

    /// The error for a `text` that is not the `wanted` kind of value, such as "a duration".
    pub fn value(text: &str, wanted: &str, remedy: impl Into<String>) -> Self {
        Self::new(format!("\"{}\" is not {wanted}", excerpt(text, 60)), remedy)
    }
}

/// Puts untrusted text on one line, cuts it to `most` characters, and escapes its bidirectional controls.
pub fn excerpt(text: &str, most: usize) -> String {
    let mut words = text.split_whitespace().flat_map(|word| " ".chars().chain(word.chars())).skip(1);
    let mut kept: String = words.by_ref().take(most).collect();
    if words.next().is_some() {
        kept.push('…');
    }
    escape_bidi(&kept).into_owned()
}

/// The characters of Unicode's property Bidi_Control. They are invisible, and reorder the text around them,
/// so that a name or a figure beside foreign text could read as another.
pub const BIDI_CONTROLS: [char; 12] = [
    '\u{61c}', '\u{200e}', '\u{200f}', '\u{202a}', '\u{202b}', '\u{202c}', '\u{202d}', '\u{202e}',
    '\u{2066}', '\u{2067}', '\u{2068}', '\u{2069}',
];

/// Writes bidirectional controls as JSON escapes, so that a JSON text keeps its meaning.
pub fn escape_bidi(text: &str) -> Cow<'_, str> {
    if text.is_ascii() || !text.contains(BIDI_CONTROLS) {
        return text.into();
    }
    let spell = |c: char| if BIDI_CONTROLS.contains(&c) { format!("\\u{:04x}", c as u32) } else { c.into() };
    text.chars().map(spell).collect::<String>().into()
}

/// Escapes the control characters of untrusted text, except line ends. Unescaped, they would act on a terminal, and
/// XML allows neither them nor the non-characters U+FFFE and U+FFFF.
pub fn harmless(text: &str) -> String {
    let acts = |c: char| (c.is_control() && c != '\n') || matches!(c, '\u{fffe}' | '\u{ffff}');
    escape_bidi(text)
        .chars()
        .map(|c| if acts(c) { c.escape_default().to_string() } else { c.to_string() })
        .collect()
}

/// A serde visitor that passes any scalar to `FromStr`, so that `512` and `"512"` mean the same in a plan.
pub struct Scalar<T>(pub PhantomData<T>);

impl<T: FromStr<Err: Display>> Visitor<'_> for Scalar<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string or a number")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<T, E> {
        text.parse().map_err(E::custom)
    }

    fn visit_bool<E: de::Error>(self, value: bool) -> Result<T, E> {
        self.visit_str(&value.to_string())
    }

    fn visit_i64<E: de::Error>(self, value: i64) -> Result<T, E> {
        self.visit_str(&value.to_string())
    }

    fn visit_u64<E: de::Error>(self, value: u64) -> Result<T, E> {
        self.visit_str(&value.to_string())
    }

    fn visit_f64<E: de::Error>(self, value: f64) -> Result<T, E> {
        self.visit_str(&value.to_string())
    }
}

/// Parses an integer that may be zero. Unlike the standard parser's error, this one gives a remedy.
pub fn whole<T: FromStr>(text: &str) -> Result<T, Invalid> {
    let remedy =
        "Use only digits, with no sign or separator. docs/reference/limits.md lists the largest values";
    text.trim().parse().map_err(|_| Invalid::value(text, "a whole number in range", remedy))
}

/// Deserializes a number that may also be written in quotes. It is meant for `deserialize_with`.
pub fn number<'de, D: Deserializer<'de>, T: FromStr<Err: Display>>(input: D) -> Result<T, D::Error> {
    let text: String = input.deserialize_any(Scalar(PhantomData))?;
    let remedy = "Give a number from 0 up. Only a weight may have decimals. docs/reference/limits.md lists the largest values";
    text.trim()
        .parse()
        .map_err(|_| de::Error::custom(Invalid::value(&text, "a valid number for this key", remedy)))
}

/// Deserializes an optional key as [`number`] does. A null stands for a key that is not set.
pub(crate) fn some_number<'de, D: Deserializer<'de>, T: FromStr<Err: Display>>(
    input: D,
) -> Result<Option<T>, D::Error> {
    #[derive(serde::Deserialize)]
    #[serde(transparent, bound = "T: FromStr<Err: Display>")]
    struct Number<T>(#[serde(deserialize_with = "number")] T);

    Ok(<Option<Number<T>> as serde::Deserialize>::deserialize(input)?.map(|number| number.0))
}

/// Gives a JSON Schema to a type that is not read by a derived `Deserialize`.
#[doc(hidden)]
#[macro_export]
macro_rules! schema {
    ($name:ty, $($schema:tt)+) => {
        impl schemars::JsonSchema for $name {
            fn inline_schema() -> bool {
                true
            }

            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                schemars::json_schema!($($schema)+)
            }
        }
    };
}

/// Implements `Deserialize` through `FromStr`. `$schema` is the JSON Schema of the accepted forms.
#[doc(hidden)]
#[macro_export]
macro_rules! read_as_text {
    ($name:ty, $($schema:tt)+) => {
        $crate::schema!($name, $($schema)+);

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
                input.deserialize_any($crate::base::text::Scalar(std::marker::PhantomData))
            }
        }
    };
}

/// Implements `Serialize` through `Display`, and `Deserialize` through `FromStr`.
#[doc(hidden)]
#[macro_export]
macro_rules! stored_as_text {
    ($name:ty) => {
        $crate::stored_as_text!($name, {"type": "string"});
    };
    ($name:ty, $($schema:tt)+) => {
        $crate::read_as_text!($name, $($schema)+);

        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, output: S) -> Result<S::Ok, S::Error> {
                output.collect_str(self)
            }
        }
    };
}

/// Declares an enum whose values are written as words, and read in any letter case. `$what` names the kind of value in
/// the error for an unknown word.
#[doc(hidden)]
#[macro_export]
macro_rules! keywords {
    ($(#[$meta:meta])* pub enum $name:ident: $what:literal {
        $($(#[$variant_meta:meta])* $variant:ident = $word:literal,)+
    }) => {
        $(#[$meta])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
        pub enum $name {
            $($(#[$variant_meta])* $variant,)+
        }

        impl $name {
            /// Every value, in the order of declaration.
            pub const ALL: &[Self] = &[$(Self::$variant),+];
            /// The word for each value, in the order of declaration.
            pub const WORDS: &[&str] = &[$($word),+];
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str(match self { $(Self::$variant => $word,)+ })
            }
        }

        impl std::str::FromStr for $name {
            type Err = $crate::base::text::Invalid;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                $(if text.trim().eq_ignore_ascii_case($word) {
                    return Ok(Self::$variant);
                })+
                let remedy = format!("Use one of: {}", Self::WORDS.join(", "));
                Err($crate::base::text::Invalid::value(text, $what, remedy))
            }
        }

        $crate::stored_as_text!($name, {"type": "string", "enum": Self::WORDS});
    };
}

/// A list that may be written as `5`, `"5,10"` or `[5, 10]`.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct List<T>(pub Vec<T>);

impl<T: Display> Display for List<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.iter().map(T::to_string).collect::<Vec<_>>().join(","))
    }
}

impl<T: FromStr> FromStr for List<T> {
    type Err = T::Err;

    fn from_str(text: &str) -> Result<Self, T::Err> {
        text.split(',').map(str::parse).collect::<Result<_, _>>().map(Self)
    }
}

impl<T: JsonSchema> JsonSchema for List<T> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        format!("List of {}", T::schema_name()).into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let one = generator.subschema_for::<T>();
        json_schema!({"anyOf": [{"type": "array", "items": one}, one, {"type": "string"}]})
    }
}

impl<'de, T: FromStr<Err: Display> + Deserialize<'de>> Deserialize<'de> for List<T> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        struct OneOrMany<T>(PhantomData<T>);

        impl<'de, T: FromStr<Err: Display> + Deserialize<'de>> Visitor<'de> for OneOrMany<T> {
            type Value = List<T>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a value or a list of values")
            }

            fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<List<T>, A::Error> {
                Vec::deserialize(de::value::SeqAccessDeserializer::new(items)).map(List)
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<List<T>, E> {
                Scalar(PhantomData).visit_str(text)
            }

            fn visit_i64<E: de::Error>(self, value: i64) -> Result<List<T>, E> {
                Scalar(PhantomData).visit_i64(value)
            }

            fn visit_f64<E: de::Error>(self, value: f64) -> Result<List<T>, E> {
                Scalar(PhantomData).visit_f64(value)
            }
        }

        input.deserialize_any(OneOrMany(PhantomData))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_excerpt_is_one_line_and_shows_where_it_was_cut() {
        assert_eq!(excerpt(" a\n\tb  c ", 10), "a b c");
        assert_eq!(excerpt("語語語語", 3), "語語語…");
    }

    #[test]
    fn bidirectional_controls_are_spelled_out_and_right_to_left_letters_are_kept() {
        let text = "a\u{202e}b\u{2066}\u{61c} שלום";
        for shown in [harmless(text), excerpt(text, 60)] {
            assert_eq!(shown, "a\\u202eb\\u2066\\u061c שלום");
        }
    }

    #[test]
    fn json_keeps_its_meaning_when_its_bidirectional_controls_are_escaped() {
        let text: String = BIDI_CONTROLS.iter().flat_map(|&control| ['\\', control]).collect();
        let json = serde_json::to_string(&text).unwrap();
        assert!(escape_bidi(&json).is_ascii());
        assert_eq!(serde_json::from_str::<String>(&escape_bidi(&json)).unwrap(), text);
    }
}
