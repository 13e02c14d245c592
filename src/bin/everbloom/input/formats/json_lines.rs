//! A JSON object on each line.
//!
//! Nothing is built of an object. Its members are skipped unless they are on the way to the key.

use std::fmt;
use std::ops::Range;

use anyhow::{Error, Result, anyhow, bail};
use memchr::memchr;
use serde::de::{self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::error::Category;
use serde_json::value::RawValue;

use crate::input::batch::Records;
use crate::input::key::KeyMaker;
use crate::input::split::{Parser, Record};

pub struct JsonLines {
    keys: KeyMaker,
    paths: Vec<String>,
    /// For each path, where its value is in `values`.
    found: Vec<Option<Range<usize>>>,
    values: Vec<u8>,
}

impl JsonLines {
    pub fn new(keys: KeyMaker, paths: Vec<String>) -> Self {
        Self {
            keys,
            found: vec![None; paths.len()],
            paths,
            values: Vec::new(),
        }
    }
}

impl Parser for JsonLines {
    fn parse(&mut self, record: Record, records: &mut Records) -> Result<bool> {
        match record.text.trim_ascii_start() {
            [] => return Ok(true),
            [b'{', ..] => {}
            [b'[', ..] => {
                bail!("it is an array, not an object; make JSON Lines of it with jq -c '.[]'")
            }
            _ => bail!("it is not a JSON object; --json-field needs one on each line"),
        }
        self.found.fill(None);
        self.values.clear();
        let search = Search {
            paths: &self.paths,
            prefix: b"",
            found: &mut self.found,
            values: &mut self.values,
        };
        let mut json = serde_json::Deserializer::from_slice(record.text);
        let searched = search.deserialize(&mut json);
        searched.and_then(|()| json.end()).map_err(explain)?;
        let parts = self
            .found
            .iter()
            .map(|range| Some(&self.values[range.clone()?]));
        self.keys.add(records, record.span(), parts, String::new)?;
        Ok(true)
    }
}

#[cold]
fn explain(error: serde_json::Error) -> Error {
    // The library's line number is always 1.
    let (column, message) = (error.column(), error.to_string());
    let cause = message
        .rsplit_once(" at line ")
        .map_or(&*message, |parts| parts.0);
    match error.classify() {
        Category::Eof => anyhow!(
            "its JSON object does not end on this line; it is cut short or, if pretty-printed, \
             needs jq -c to put each object on one line"
        ),
        Category::Data => anyhow!("{cause}"),
        Category::Syntax | Category::Io => {
            anyhow!("it is not valid JSON: {cause} at byte {column}")
        }
    }
}

/// Looks for the paths in one value, which is an object if it has any of them.
struct Search<'a> {
    paths: &'a [String],
    /// The path of this value with a dot after it, or nothing for the line's own object.
    prefix: &'a [u8],
    found: &'a mut [Option<Range<usize>>],
    values: &'a mut Vec<u8>,
}

impl Search<'_> {
    /// Keeps `json` as the value of path number `index`.
    fn keep(&mut self, index: usize, json: &str) -> Result<(), String> {
        let path = &self.paths[index];
        let start = self.values.len();
        match json.as_bytes() {
            [b'"', text @ .., b'"'] if memchr(b'\\', text).is_none() => {
                self.values.extend_from_slice(text)
            }
            // As bytes, a lone surrogate is decoded like any other code point.
            [b'"', ..] => serde_json::Deserializer::from_str(json)
                .deserialize_bytes(Bytes(|text: &[u8]| self.values.extend_from_slice(text)))
                .map_err(|error| error.to_string())?,
            number @ [b'-' | b'0'..=b'9', ..] => self.values.extend_from_slice(number),
            b"null" => {}
            other => {
                let kind = match other[0] {
                    b'{' => "an object",
                    b'[' => "an array",
                    _ => "a boolean",
                };
                return Err(format!(
                    "field {path:?} is {kind}, but a key must be a string or a number"
                ));
            }
        }
        match self.found[index].replace(start..self.values.len()) {
            Some(earlier) if self.values[earlier.clone()] != self.values[start..] => Err(format!(
                "it has field {path:?} twice, with different values; remove one"
            )),
            _ => Ok(()),
        }
    }
}

/// What a member of an object is to the search.
enum Member<'a> {
    /// The value of the path with this index.
    Wanted(usize),
    /// On the way to a path, which starts with this prefix.
    Parent(&'a [u8]),
    Other,
}

/// Names are compared with the text of a path, so a dot may also be a part of a name.
#[inline]
fn classify<'a>(paths: &'a [String], prefix: &[u8], name: &[u8]) -> Member<'a> {
    let end = prefix.len() + name.len();
    let mut member = Member::Other;
    for (index, path) in paths.iter().map(String::as_bytes).enumerate() {
        let is_whole = path.len() == end;
        if (is_whole || path.get(end) == Some(&b'.'))
            && path[prefix.len()..end] == *name
            // Comparing with an empty slice is slow in glibc's AVX-512 memcmp.
            && (prefix.is_empty() || path.starts_with(prefix))
        {
            if is_whole {
                return Member::Wanted(index);
            }
            member = Member::Parent(&path[..=end]);
        }
    }
    member
}

impl<'de> DeserializeSeed<'de> for Search<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, json: D) -> Result<(), D::Error> {
        json.deserialize_any(self)
    }
}

/// Scalars have no members, so the paths through them are simply missing.
macro_rules! skip_scalars {
    ($($method:ident($($value:ty)?)),*) => {
        $(fn $method<E>(self $(, _: $value)?) -> Result<(), E> {
            Ok(())
        })*
    };
}

impl<'de> Visitor<'de> for Search<'_> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut object: A) -> Result<(), A::Error> {
        let (paths, prefix) = (self.paths, self.prefix);
        let name = || Bytes(|name: &[u8]| classify(paths, prefix, name));
        while let Some(member) = object.next_key_seed(name())? {
            match member {
                Member::Wanted(index) => {
                    let value: &RawValue = object.next_value()?;
                    self.keep(index, value.get()).map_err(de::Error::custom)?;
                }
                Member::Parent(prefix) => object.next_value_seed(Search {
                    paths,
                    prefix,
                    found: self.found,
                    values: self.values,
                })?,
                Member::Other => _ = object.next_value::<IgnoredAny>()?,
            }
        }
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut array: A) -> Result<(), A::Error> {
        // PHP writes an empty object as an empty array.
        if array.next_element::<IgnoredAny>()?.is_none() {
            return Ok(());
        }
        let path = String::from_utf8_lossy(self.prefix.strip_suffix(b".").unwrap_or_default());
        Err(de::Error::custom(format!(
            "field {path:?} is an array, and a path can lead only through objects"
        )))
    }

    skip_scalars!(
        visit_unit(),
        visit_bool(bool),
        visit_i64(i64),
        visit_u64(u64),
        visit_f64(f64),
        visit_str(&str)
    );
}

/// Gives a string's decoded bytes to a function.
struct Bytes<F>(F);

impl<'de, T, F: FnOnce(&[u8]) -> T> DeserializeSeed<'de> for Bytes<F> {
    type Value = T;

    fn deserialize<D: Deserializer<'de>>(self, json: D) -> Result<T, D::Error> {
        json.deserialize_bytes(self)
    }
}

impl<T, F: FnOnce(&[u8]) -> T> Visitor<'_> for Bytes<F> {
    type Value = T;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a string")
    }

    fn visit_bytes<E>(self, bytes: &[u8]) -> Result<T, E> {
        Ok(self.0(bytes))
    }
}
