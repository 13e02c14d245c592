//! Records with a delimiter between their fields, with or without a header.

use anyhow::{Result, ensure};

use super::csv::FieldSplitter;
use super::header::{Header, USUAL_DELIMITERS};
use crate::input::batch::Records;
use crate::input::key::KeyMaker;
use crate::input::options::Parts;
use crate::input::split::{Parser, Record};

pub struct Table {
    keys: KeyMaker,
    terminator: u8,
    /// Set if the store may hold keys with their quotes on.
    refuses_quoted_keys: bool,
    splitter: FieldSplitter,
    /// The index of each field that is a part of the key.
    indexes: Vec<usize>,
    /// How many fields of a record have to be found.
    wanted: usize,
    /// The run's header, once a file has had one.
    header: Option<Header>,
    awaits_header: bool,
    /// Excel's `sep=;` line, if this file began with one. It is printed as a part of the header.
    preamble: Vec<u8>,
}

impl Table {
    pub fn new(keys: KeyMaker, terminator: u8, refuses_quoted_keys: bool) -> Self {
        let options = &keys.options;
        let indexes: Vec<_> = match options.parts() {
            Parts::Fields(numbers) => numbers.iter().map(|number| number.get() - 1).collect(),
            _ => Vec::new(),
        };
        Self {
            splitter: FieldSplitter::new(options.delimiter(), terminator, options.honours_quotes()),
            wanted: match indexes.iter().max() {
                Some(last) if !options.has_header() => last + 1,
                _ => usize::MAX,
            },
            indexes,
            keys,
            terminator,
            refuses_quoted_keys,
            header: None,
            awaits_header: false,
            preamble: Vec::new(),
        }
    }

    fn use_delimiter(&mut self, delimiter: u8) {
        if delimiter != self.splitter.delimiter {
            let honours_quotes = self.keys.options.honours_quotes();
            self.splitter = FieldSplitter::new(delimiter, self.terminator, honours_quotes);
        }
    }

    #[cold]
    fn parse_header(&mut self, record: Record, records: &mut Records) -> Result<bool> {
        if let &[b's', b'e', b'p', b'=', delimiter] = record.text
            && USUAL_DELIMITERS.contains(&delimiter)
        {
            ensure!(
                self.keys
                    .options
                    .given_delimiter()
                    .is_none_or(|given| given == delimiter),
                "it says that the delimiter is {:?}; leave out --delimiter",
                char::from(delimiter)
            );
            self.use_delimiter(delimiter);
            self.preamble = record.bytes.to_vec();
            return Ok(true);
        }
        let delimiter = self.splitter.delimiter;
        let Some(fields) = self.splitter.split(&record, usize::MAX)? else {
            return Ok(false);
        };
        let header = Header::new(fields, delimiter, &self.keys);
        if let Some(first) = &self.header {
            header.require_same(first)?;
        } else {
            self.indexes = header.locate(&self.keys)?;
            self.header = Some(header);
            records.header = Some([&self.preamble, record.bytes].concat());
        }
        self.awaits_header = false;
        Ok(true)
    }
}

impl Parser for Table {
    fn start_file(&mut self) {
        self.awaits_header = self.keys.options.has_header();
        self.preamble.clear();
        self.use_delimiter(self.keys.options.delimiter());
    }

    #[inline]
    fn parse(&mut self, record: Record, records: &mut Records) -> Result<bool> {
        let text = self.splitter.text_of(&record);
        if text.is_empty() {
            return Ok(true);
        }
        if self.awaits_header {
            return self.parse_header(record, records);
        }
        let delimiter = char::from(self.splitter.delimiter);
        let Some(fields) = self.splitter.split(&record, self.wanted)? else {
            return Ok(false);
        };
        // A line of nothing but spaces is an empty line, unless the table may have only one column.
        let width = self.header.as_ref().map(Header::width);
        if fields.len() == 1 && width.unwrap_or(self.wanted) > 1 && text.trim_ascii().is_empty() {
            return Ok(true);
        }
        let parts = self.keys.options.parts();
        if parts == Parts::Whole {
            self.keys.add(
                records,
                record.span(),
                [Some(text)].into_iter(),
                String::new,
            )?;
            return Ok(true);
        }
        // A stray delimiter before the key would make another field the key.
        if let Some(width) = width {
            ensure!(
                fields.len() <= width || fields.iter().skip(width).all(<[u8]>::is_empty),
                "it has {} fields, but the header has only {width}; quote each field that holds \
                 {delimiter:?}, and skip any title rows with tail -n +N",
                fields.len(),
            );
        }
        ensure!(
            !(self.refuses_quoted_keys && self.indexes.iter().any(|&at| fields.is_quoted(at))),
            "its key is in quotes, and the store does not say whether its keys have theirs on; \
             give --no-quotes if everbloom 0.1 filled it from such files, and otherwise --quotes"
        );
        let values = self.indexes.iter().map(|&index| fields.get(index));
        self.keys.add(records, record.span(), values, || {
            let found = fields.len();
            format!(", only {found} when split at {delimiter:?}; check the key's options and --delimiter")
        })?;
        Ok(true)
    }

    fn checks_carriage_returns(&self) -> bool {
        self.keys.options.honours_quotes()
    }
}
