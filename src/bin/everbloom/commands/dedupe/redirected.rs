//! A run from regular files to a regular file, which records its keys only at the end.
//!
//! Such a run can be repeated, and the shell's `>` empties the output first. So a run that fails
//! must not leave keys behind, or the retry would lose their lines.

use anyhow::Result;

use super::aftermath::Aftermath;
use super::destination::Destination;
use super::gather;
use super::tally::Tally;
use crate::input::Sources;
use crate::output::Lines;

pub fn run(
    sources: Sources,
    mut output: Lines,
    mut store: Destination,
    bookmark: Option<&[u8]>,
    aftermath: &mut Aftermath,
) -> Result<Tally> {
    let start = output.mark()?;
    let (keys, tally) = gather::for_writer(sources, &mut output, &mut store).inspect_err(|_| {
        *aftermath = match output.cut_back(start) {
            Ok(false) => Aftermath::Nothing,
            Ok(true) => Aftermath::CutBack,
            Err(reason) => Aftermath::NotCutBack(reason),
        }
    })?;
    *aftermath = Aftermath::Recording;
    store.writer.commit(keys, bookmark)?;
    Ok(tally)
}
