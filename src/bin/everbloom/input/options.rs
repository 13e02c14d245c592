//! The options that decide which bytes of a record are its key.

use std::fmt;
use std::num::NonZeroUsize;
use std::str::FromStr;

use anyhow::{Result, ensure};
use clap::{ArgGroup, Args};

/// How [`KeyOptions`] without any option are written.
pub const WHOLE_LINES: &str = "whole lines";

/// Which part of a record is its key. They print as they would be typed.
#[derive(Args, Clone, Debug)]
#[command(group = ArgGroup::new("key"))]
#[command(group = ArgGroup::new("table").multiple(true).args(["field", "column", "header"]))]
pub struct KeyOptions {
    /// Read CSV with a header, and take the key from these columns
    #[arg(long, value_name = "NAME,...", help_heading = "Input", group = "key")]
    column: Option<Names>,

    /// Take the key from these fields, counting from 1
    #[arg(
        short,
        long,
        value_name = "N,...",
        help_heading = "Input",
        group = "key"
    )]
    #[arg(value_delimiter = ',')]
    field: Vec<NonZeroUsize>,

    /// Read JSON Lines, and take the key from these fields, such as user.id
    #[arg(long, value_name = "PATH,...", help_heading = "Input", group = "key")]
    #[arg(conflicts_with_all = ["header", "delimiter", "quotes", "no_quotes"])]
    json_field: Option<Names>,

    /// Read CSV whose first record is a header, which is printed but never used as a key
    #[arg(long, help_heading = "Input")]
    header: bool,

    /// The byte between fields [default: tab with --field, otherwise a comma]
    #[arg(short, long, value_name = "CHAR", help_heading = "Input")]
    #[arg(requires = "table", value_parser = delimiter)]
    delimiter: Option<u8>,

    /// Honour CSV's quotes [default with a header, or if the delimiter is `,` or `;`]
    #[arg(long, help_heading = "Input", requires = "table")]
    quotes: bool,

    /// Split at every delimiter, as cut does
    #[arg(
        long,
        help_heading = "Input",
        requires = "table",
        conflicts_with = "quotes"
    )]
    no_quotes: bool,

    /// Ignore spaces and tabs around the key
    #[arg(long, help_heading = "Input")]
    pub trim: bool,
}

/// Where in a record the parts of the key are.
#[derive(Clone, Copy, PartialEq)]
pub enum Parts<'a> {
    Whole,
    Fields(&'a [NonZeroUsize]),
    Columns(&'a [String]),
    JsonFields(&'a [String]),
}

impl Parts<'_> {
    pub fn count(self) -> usize {
        match self {
            Self::Whole => 1,
            Self::Fields(numbers) => numbers.len(),
            Self::Columns(names) | Self::JsonFields(names) => names.len(),
        }
    }

    /// Such as `field 3` or `column "id"`.
    pub fn name(self, index: usize) -> String {
        match self {
            Self::Whole => "record".to_owned(),
            Self::Fields(numbers) => format!("field {}", numbers[index]),
            Self::Columns(names) => format!("column {:?}", names[index]),
            Self::JsonFields(paths) => format!("field {:?}", paths[index]),
        }
    }

    pub fn names(self) -> Vec<String> {
        (0..self.count()).map(|index| self.name(index)).collect()
    }
}

impl KeyOptions {
    pub fn validate(&self) -> Result<()> {
        let mut names = self.parts().names();
        names.sort();
        for pair in names.windows(2) {
            ensure!(pair[0] != pair[1], "the key has {} twice", pair[0]);
        }
        ensure!(
            !(self.honours_quotes() && matches!(self.delimiter(), b'"' | b'\r' | b'\n')),
            "{:?} cannot be the delimiter of CSV; choose another, or give --no-quotes",
            char::from(self.delimiter())
        );
        Ok(())
    }

    pub fn parts(&self) -> Parts<'_> {
        match (&self.column, &self.json_field) {
            (Some(names), _) => Parts::Columns(&names.0),
            (_, Some(paths)) => Parts::JsonFields(&paths.0),
            _ if self.field.is_empty() => Parts::Whole,
            _ => Parts::Fields(&self.field),
        }
    }

    pub fn has_header(&self) -> bool {
        self.header || self.column.is_some()
    }

    /// Whether records are split into fields at a delimiter.
    pub fn is_table(&self) -> bool {
        self.has_header() || !self.field.is_empty()
    }

    pub fn given_delimiter(&self) -> Option<u8> {
        self.delimiter
    }

    pub fn delimiter(&self) -> u8 {
        let default = if self.field.is_empty() { b',' } else { b'\t' };
        self.delimiter.unwrap_or(default)
    }

    /// `Some` if `--quotes` or `--no-quotes` was given.
    pub fn given_quotes(&self) -> Option<bool> {
        (self.quotes || self.no_quotes).then_some(self.quotes)
    }

    pub fn set_quotes(&mut self, quotes: bool) {
        (self.quotes, self.no_quotes) = (quotes, !quotes);
    }

    pub fn honours_quotes(&self) -> bool {
        let by_default = self.has_header() || matches!(self.delimiter, Some(b',' | b';'));
        self.given_quotes().unwrap_or(by_default)
    }
}

impl fmt::Display for KeyOptions {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let numbers: Vec<_> = self.field.iter().map(ToString::to_string).collect();
        let delimiter = self.delimiter.map(|byte| match byte {
            b'\t' => r"\t".to_owned(),
            _ => char::from(byte).to_string(),
        });
        let values = [
            ("--column", self.column.as_ref().map(Names::to_string)),
            ("--field", (!numbers.is_empty()).then(|| numbers.join(","))),
            (
                "--json-field",
                self.json_field.as_ref().map(Names::to_string),
            ),
            ("--delimiter", delimiter),
        ];
        let flags = [
            ("--header", self.header),
            ("--quotes", self.quotes),
            ("--no-quotes", self.no_quotes),
            ("--trim", self.trim),
        ];
        let values = values
            .into_iter()
            .filter_map(|(name, value)| Some(typed(name, &value?)));
        let flags = flags
            .into_iter()
            .filter(|flag| flag.1)
            .map(|flag| flag.0.to_owned());
        match values.chain(flags).collect::<Vec<_>>().join(" ").as_str() {
            "" => formatter.write_str(WHOLE_LINES),
            words => formatter.write_str(words),
        }
    }
}

/// An option and its value, for a shell.
fn typed(option: &str, value: &str) -> String {
    let separator = if value.starts_with('-') { '=' } else { ' ' };
    let quoted = shlex::try_quote(value).expect("an argument cannot hold NUL");
    format!("{option}{separator}{quoted}")
}

fn delimiter(text: &str) -> Result<u8, &'static str> {
    match text.as_bytes() {
        br"\t" => Ok(b'\t'),
        &[byte] => Ok(byte),
        _ => Err(r"expected one ASCII character, or \t"),
    }
}

/// Names with commas between them. A comma within a name is written `\,`.
#[derive(Clone, Debug)]
struct Names(Vec<String>);

impl FromStr for Names {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        // NUL stands in for the escaped commas, since no argument can hold it.
        let marked = text.replace(r"\,", "\0");
        let names: Vec<_> = marked
            .split(',')
            .map(|name| name.replace('\0', ","))
            .collect();
        if text.contains('\0') || names.iter().any(String::is_empty) {
            return Err(r"expected names with commas between them; write \, for a comma in a name");
        }
        Ok(Self(names))
    }
}

impl fmt::Display for Names {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let escaped: Vec<_> = self.0.iter().map(|name| name.replace(',', r"\,")).collect();
        formatter.write_str(&escaped.join(","))
    }
}
