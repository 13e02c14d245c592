//! Lines that are keys themselves.

use anyhow::Result;

use crate::input::batch::{Line, Records};
use crate::input::split::{Parser, Record};

/// The keys stay where they are in the batch's buffer.
pub struct Plain {
    pub trim: bool,
}

impl Parser for Plain {
    #[inline]
    fn parse(&mut self, record: Record, records: &mut Records) -> Result<bool> {
        let mut key = record.start..record.start + record.text.len();
        if self.trim {
            key.start = key.end - record.text.trim_ascii_start().len();
            key.end = key.start + record.text.trim_ascii().len();
        }
        if !key.is_empty() {
            records.lines.push(Line::new(record.span(), key));
        }
        Ok(true)
    }
}
