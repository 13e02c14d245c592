//! Splits a record into fields, as CSV or as `cut` does.

use std::ops::Range;

use anyhow::{Result, bail, ensure};
use csv_core::{ReadRecordResult, Reader, ReaderBuilder, Terminator};
use memchr::{memchr, memchr_iter, memchr2};

use crate::input::split::{CR_ALONE, Record};

struct Field {
    value: Range<usize>,
    is_quoted: bool,
}

/// The fields of one record, without their quotes.
#[derive(Clone, Copy)]
pub struct Fields<'a> {
    text: &'a [u8],
    fields: &'a [Field],
}

impl<'a> Fields<'a> {
    pub fn len(self) -> usize {
        self.fields.len()
    }

    #[inline]
    pub fn get(self, index: usize) -> Option<&'a [u8]> {
        Some(&self.text[self.fields.get(index)?.value.clone()])
    }

    pub fn iter(self) -> impl Iterator<Item = &'a [u8]> {
        self.fields
            .iter()
            .map(|field| &self.text[field.value.clone()])
    }

    pub fn is_quoted(self, index: usize) -> bool {
        self.fields.get(index).is_some_and(|field| field.is_quoted)
    }
}

pub struct FieldSplitter {
    pub delimiter: u8,
    terminator: u8,
    /// `None` if quotes are ordinary bytes.
    decoder: Option<Decoder>,
    fields: Vec<Field>,
}

impl FieldSplitter {
    pub fn new(delimiter: u8, terminator: u8, honours_quotes: bool) -> Self {
        Self {
            delimiter,
            terminator,
            decoder: honours_quotes.then(|| Decoder::new(delimiter, terminator)),
            fields: Vec::new(),
        }
    }

    /// The record without its line end. Python on Windows is easily made to end CSV records with
    /// CR CR LF, so that counts as one.
    #[inline]
    pub fn text_of<'a>(&self, record: &Record<'a>) -> &'a [u8] {
        let mut text = record.text;
        while let [rest @ .., b'\r'] = text
            && self.decoder.is_some()
            && self.terminator == b'\n'
        {
            text = rest;
        }
        text
    }

    /// At least the first `wanted` fields, if the record has that many. Gives `None` if its last
    /// line ends inside quotes, and must then be called again with one more line.
    #[inline]
    pub fn split<'a>(
        &'a mut self,
        record: &Record<'a>,
        wanted: usize,
    ) -> Result<Option<Fields<'a>>> {
        self.fields.clear();
        let mut text = self.text_of(record);
        match &mut self.decoder {
            Some(decoder) if decoder.fed > 0 || memchr2(b'"', b'\r', text).is_some() => {
                if !decoder.feed(record.bytes) {
                    return Ok(None);
                }
                // The decoder takes the CRs of the line end for a part of the last field.
                decoder.shorten_last_field(record.bytes.len() - 1 - text.len());
                let rules = Rules {
                    delimiter: self.delimiter,
                    forbids_cr: self.terminator == b'\n',
                };
                rules.check(text, decoder, &mut self.fields)?;
                text = &decoder.output;
            }
            _ => {
                let mut start = 0;
                let ends = memchr_iter(self.delimiter, text).chain([text.len()]);
                for end in ends.take(wanted) {
                    self.fields.push(Field {
                        value: start..end,
                        is_quoted: false,
                    });
                    start = end + 1;
                }
            }
        }
        let fields = &self.fields;
        Ok(Some(Fields { text, fields }))
    }
}

/// The CSV library, and what it has made of the current record.
struct Decoder {
    reader: Reader,
    /// How much of an unfinished record it has been given.
    fed: usize,
    /// The fields' values, one after the other.
    output: Vec<u8>,
    written: usize,
    /// Where each value ends in `output`.
    ends: Vec<usize>,
    ended: usize,
}

impl Decoder {
    fn new(delimiter: u8, terminator: u8) -> Self {
        let mut reader = ReaderBuilder::new()
            .delimiter(delimiter)
            .terminator(Terminator::Any(terminator))
            .build();
        // It drops a byte order mark from its first input, which here may be any record of a file.
        reader.read_record(&[terminator], &mut [0], &mut [0]);
        Self {
            reader,
            fed: 0,
            output: vec![0; 1024],
            written: 0,
            ends: vec![0; 64],
            ended: 0,
        }
    }

    /// Decodes the part of `record` that is new, and returns whether the record is complete.
    fn feed(&mut self, record: &[u8]) -> bool {
        if self.fed == 0 {
            (self.written, self.ended) = (0, 0);
        }
        loop {
            let (result, read, written, ended) = self.reader.read_record(
                &record[self.fed..],
                &mut self.output[self.written..],
                &mut self.ends[self.ended..],
            );
            self.fed += read;
            self.written += written;
            self.ended += ended;
            match result {
                ReadRecordResult::Record | ReadRecordResult::End => {
                    self.fed = 0;
                    return true;
                }
                // Empty input would tell it that the file has ended.
                _ if self.fed == record.len() => return false,
                ReadRecordResult::OutputFull => self.output.resize(self.output.len() * 2, 0),
                ReadRecordResult::OutputEndsFull => self.ends.resize(self.ends.len() * 2, 0),
                ReadRecordResult::InputEmpty => return false,
            }
        }
    }

    fn shorten_last_field(&mut self, by: usize) {
        self.ends[self.ended - 1] -= by;
    }
}

/// The library makes fields of any bytes at all. These rules refuse what it would have to guess.
struct Rules {
    delimiter: u8,
    forbids_cr: bool,
}

impl Rules {
    /// Walks through `text` beside its decoded fields, and lists them in `fields`.
    fn check(&self, text: &[u8], decoder: &Decoder, fields: &mut Vec<Field>) -> Result<()> {
        let has_cr = self.forbids_cr && memchr(b'\r', text).is_some();
        let (mut at, mut start) = (0, 0);
        for &end in &decoder.ends[..decoder.ended] {
            let number = fields.len() + 1;
            let value = &decoder.output[start..end];
            let is_quoted = text.get(at) == Some(&b'"');
            if is_quoted {
                at = end_of_quoted(text, at);
                match text.get(at) {
                    None => {}
                    Some(&next) if next == self.delimiter => {}
                    Some(b'\r') if has_cr => bail!(CR_ALONE),
                    Some(&next) => bail!(
                        "field {number} has {:?} after its closing quote, where {:?} should be; \
                         double each quote within a field, check --delimiter, or give --no-quotes \
                         if the file is not CSV",
                        char::from(next),
                        char::from(self.delimiter),
                    ),
                }
            } else {
                at += value.len();
                ensure!(!(has_cr && value.contains(&b'\r')), CR_ALONE);
                ensure!(
                    !opens_quote_after_spaces(value),
                    "field {number} has a space before its opening quote, so it is unclear where \
                     it ends; remove the space, or give --no-quotes if the file is not CSV"
                );
            }
            fields.push(Field {
                value: start..end,
                is_quoted,
            });
            (at, start) = (at + 1, end);
        }
        Ok(())
    }
}

/// Just past the quote that closes the one at `opening`.
fn end_of_quoted(text: &[u8], opening: usize) -> usize {
    let mut at = opening;
    // A doubled quote is a closing one and an opening one.
    while text.get(at) == Some(&b'"') {
        at = memchr(b'"', &text[at + 1..]).map_or(text.len(), |length| at + length + 2);
    }
    at
}

/// Whether this is the first half of a field such as the second in `1, "Austin, TX"`.
fn opens_quote_after_spaces(value: &[u8]) -> bool {
    value.trim_ascii_start().starts_with(b"\"") && memchr_iter(b'"', value).count() % 2 == 1
}
