//! Stops a run that takes whole lines for keys because its key options were forgotten.
//!
//! Such a run would find none of the store's keys, and still succeed. But a list of bare keys is
//! fair input for any store, so the run stops only if a file is in the form that filled the store.

use std::mem;

use anyhow::{Result, bail};

use super::batch::Records;
use super::formats::{JsonLines, Plain, Table};
use super::key::{KeyMaker, Missing};
use super::note::printable;
use super::options::{KeyOptions, Parts};
use super::split::{Parser, Record};

/// Reads lines as [`Plain`] does, but first compares each file's first line with the stores' options.
pub struct Guarded<'a> {
    plain: Plain,
    /// The key options of each of the run's stores. There is at least one.
    noted: &'a [KeyOptions],
    terminator: u8,
    awaits_first: bool,
}

impl<'a> Guarded<'a> {
    pub fn new(plain: Plain, noted: &'a [KeyOptions], terminator: u8) -> Self {
        Self {
            plain,
            noted,
            terminator,
            awaits_first: false,
        }
    }

    #[cold]
    fn require_bare_key(&self, record: &Record) -> Result<()> {
        if (self.noted.iter()).all(|options| self.has_key_within(options, record)) {
            let options = printable(&self.noted[0].to_string());
            bail!(
                "it is in the form that the store was filled from with {options}, but this run \
                 takes whole lines for keys, and would miss the store's; give {options}, or \
                 --field 1 if each line is a key and has no tab"
            );
        }
        Ok(())
    }

    /// Whether these options would take only a part of this first line, or of the rows that it heads.
    fn has_key_within(&self, options: &KeyOptions, record: &Record) -> bool {
        let keys = KeyMaker {
            options: options.clone(),
            missing: Missing::Stop,
        };
        let text = record.text;
        // A key of several parts is written as netstrings, whose commas are not delimiters.
        let may_be_netstrings = options.parts().count() > 1
            && text.first().is_some_and(u8::is_ascii_digit)
            && text.contains(&b':')
            && text.ends_with(b",");
        match options.parts() {
            Parts::Whole => false,
            Parts::JsonFields(paths) => accepts(JsonLines::new(keys, paths.to_vec()), record),
            Parts::Fields(_) | Parts::Columns(_) => {
                text.contains(&options.delimiter())
                    && !may_be_netstrings
                    && accepts(Table::new(keys, self.terminator, false), record)
            }
        }
    }
}

/// Whether the parser finds a key or a header in this first line.
fn accepts(mut parser: impl Parser, record: &Record) -> bool {
    let mut found = Records::default();
    parser.start_file();
    parser.parse(Record { ..*record }, &mut found).is_ok()
        && (found.header.is_some() || !found.lines.is_empty())
}

impl Parser for Guarded<'_> {
    fn start_file(&mut self) {
        self.awaits_first = true;
    }

    #[inline]
    fn parse(&mut self, record: Record, records: &mut Records) -> Result<bool> {
        if mem::take(&mut self.awaits_first) {
            self.require_bare_key(&record)?;
        }
        self.plain.parse(record, records)
    }
}
