//! A table's header, and finding the key's columns in it.

use anyhow::{Result, anyhow, ensure};

use super::csv::Fields;
use crate::input::key::KeyMaker;
use crate::input::options::Parts;

/// An error shows no more columns than this, and no more bytes of each.
const SHOWN: usize = 60;
pub const USUAL_DELIMITERS: &[u8] = b",;\t|";

#[derive(PartialEq)]
pub struct Header {
    names: Vec<Vec<u8>>,
    delimiter: u8,
}

impl Header {
    pub fn new(fields: Fields, delimiter: u8, keys: &KeyMaker) -> Self {
        let names = fields.iter().map(|name| keys.trimmed(name).to_vec());
        Self {
            names: names.collect(),
            delimiter,
        }
    }

    pub fn width(&self) -> usize {
        self.names.len()
    }

    /// The index of each part of the key.
    pub fn locate(&self, keys: &KeyMaker) -> Result<Vec<usize>> {
        let parts = keys.options.parts();
        let absent = |part: usize| {
            let near_miss = match parts {
                Parts::Columns(names) => self.near_miss(names[part].as_bytes()),
                _ => None,
            };
            let cure = near_miss
                .or_else(|| self.other_delimiter())
                .unwrap_or_else(|| {
                    "check the name and --delimiter, and skip any title rows with tail -n +N"
                        .to_owned()
                });
            anyhow!(
                "there is no {}; the header has {}; {cure}",
                parts.name(part),
                self.describe()
            )
        };
        let locate = |part: usize| match parts {
            Parts::Fields(numbers) => {
                // With the wrong delimiter, field 1 would silently be the whole record.
                let is_one_column = self.width() == 1 && keys.options.given_delimiter().is_none();
                if is_one_column && let Some(cure) = self.other_delimiter() {
                    return Err(anyhow!("the header has only {}; {cure}", self.describe()));
                }
                let index = numbers[part].get() - 1;
                (index < self.width())
                    .then_some(index)
                    .ok_or_else(|| absent(part))
            }
            Parts::Columns(names) => {
                let mut found =
                    (0..self.width()).filter(|&at| self.names[at] == names[part].as_bytes());
                let index = found.next().ok_or_else(|| absent(part))?;
                if let Some(other) = found.next() {
                    return Err(anyhow!(
                        "the header has {} twice, as fields {} and {}; choose one with --header \
                         and --field",
                        parts.name(part),
                        index + 1,
                        other + 1
                    ));
                }
                Ok(index)
            }
            Parts::Whole | Parts::JsonFields(_) => Ok(0),
        };
        (0..parts.count()).map(locate).collect()
    }

    pub fn require_same(&self, first: &Self) -> Result<()> {
        ensure!(
            self == first,
            "its header has {}, but an earlier file's has {}; give such files to separate runs",
            self.describe(),
            first.describe()
        );
        Ok(())
    }

    /// Advice, if a name differs from `wanted` only in spaces or case.
    fn near_miss(&self, wanted: &[u8]) -> Option<String> {
        let mut names = self.names.iter().map(|name| name.trim_ascii());
        let near = names.find(|name| name.eq_ignore_ascii_case(wanted))?;
        Some(match near == wanted {
            true => "give --trim to ignore the spaces around names and keys".to_owned(),
            false => "upper and lower case must match".to_owned(),
        })
    }

    /// Advice, if the first name looks like several that were not split.
    fn other_delimiter(&self) -> Option<String> {
        let is_other = |byte: &&u8| **byte != self.delimiter && USUAL_DELIMITERS.contains(byte);
        let other = self.names.first()?.iter().find(is_other)?;
        Some(format!(
            "if {0:?} separates the columns, give --delimiter {0:?}",
            char::from(*other)
        ))
    }

    /// Such as `"id", "name" when split at ','`.
    fn describe(&self) -> String {
        let show = |name: &Vec<u8>| {
            let dots = if name.len() > SHOWN { "..." } else { "" };
            let start = String::from_utf8_lossy(&name[..name.len().min(SHOWN)]);
            format!("{start:?}{dots}")
        };
        let mut shown: Vec<_> = self.names.iter().take(SHOWN).map(show).collect();
        if self.width() > SHOWN {
            shown.push(format!("and {} more", self.width() - SHOWN));
        }
        format!(
            "{} when split at {:?}",
            shown.join(", "),
            char::from(self.delimiter)
        )
    }
}
