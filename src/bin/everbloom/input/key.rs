//! Makes a key of its parts, and deals with records that have none.

use std::io::Write;
use std::ops::Range;

use anyhow::{Result, bail};
use clap::ValueEnum;

use super::batch::{Line, Records};
use super::options::KeyOptions;

/// What to do with a record whose key is empty, null or missing.
#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum Missing {
    /// End the run with an error
    Stop,
    /// Treat the record as new every time, and store nothing for it
    Pass,
    /// Leave the record out
    Drop,
}

/// How a run turns records into keys.
#[derive(Clone)]
pub struct KeyMaker {
    pub options: KeyOptions,
    pub missing: Missing,
}

impl KeyMaker {
    /// Adds the record at `span`, whose key has these parts. A part is `None` if the record lacks
    /// it, and then `why_absent` may add to the error.
    ///
    /// Stores hold these bytes, so they must never change: one part is the key itself, and several
    /// are joined as netstrings.
    #[inline]
    pub fn add<'a>(
        &self,
        records: &mut Records,
        span: Range<usize>,
        parts: impl ExactSizeIterator<Item = Option<&'a [u8]>>,
        why_absent: impl FnOnce() -> String,
    ) -> Result<()> {
        let start = records.keys.len();
        let is_single = parts.len() == 1;
        let mut is_empty = true;
        for (index, part) in parts.enumerate() {
            let Some(part) = part else {
                records.keys.truncate(start);
                let name = || self.options.parts().name(index);
                return self.add_keyless(records, span, || {
                    format!("it has no {}{}", name(), why_absent())
                });
            };
            let part = self.trimmed(part);
            is_empty &= part.is_empty();
            if is_single {
                records.keys.extend_from_slice(part);
            } else {
                write!(records.keys, "{}:", part.len())?;
                records.keys.extend_from_slice(part);
                records.keys.push(b',');
            }
        }
        if is_empty {
            records.keys.truncate(start);
            let names = || self.options.parts().names().join(", ");
            return self.add_keyless(records, span, || {
                format!("its key ({}) is empty or null", names())
            });
        }
        records
            .lines
            .push(Line::new(span, start..records.keys.len()));
        Ok(())
    }

    #[inline]
    pub fn trimmed<'a>(&self, text: &'a [u8]) -> &'a [u8] {
        if self.options.trim {
            text.trim_ascii()
        } else {
            text
        }
    }

    fn add_keyless(
        &self,
        records: &mut Records,
        span: Range<usize>,
        problem: impl FnOnce() -> String,
    ) -> Result<()> {
        match self.missing {
            Missing::Stop => bail!(
                "{}; --missing pass lets such records through, and --missing drop leaves them out",
                problem()
            ),
            Missing::Pass => records.keyless.push(span.start as u32..span.end as u32),
            Missing::Drop => records.dropped += 1,
        }
        Ok(())
    }
}
