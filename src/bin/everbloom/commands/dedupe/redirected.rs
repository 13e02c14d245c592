//! A run from regular files to a regular file, which records its keys only at the end.
//!
//! Such a run can be repeated, and the shell's `>` empties the output first. So a run that fails
//! must not leave keys behind, or the retry would lose their lines.

use std::path::Path;

use anyhow::Result;
use everbloom::Writer;

use super::aftermath::Aftermath;
use super::gather;
use super::tally::Tally;
use crate::input::Sources;
use crate::output::Lines;
use crate::signals;

pub fn run(
    sources: Sources,
    mut output: Lines,
    writer: &Writer,
    store: &Path,
    bookmark: Option<&[u8]>,
    aftermath: &mut Aftermath,
) -> Result<Tally> {
    let start = output.mark()?;
    let (keys, tally) = gather::for_writer(sources, &mut output, writer, store)
        // This is the last chance to stop. After it, a signal lets the run finish and succeed.
        .and_then(|gathered| Ok(signals::check().map(|()| gathered)?))
        .inspect_err(|_| {
            *aftermath = match output.cut_back(start) {
                Ok(false) => Aftermath::Nothing,
                Ok(true) => Aftermath::CutBack,
                Err(reason) => Aftermath::NotCutBack(reason),
            }
        })?;
    *aftermath = Aftermath::Recording;
    writer.commit(keys, bookmark)?;
    Ok(tally)
}
