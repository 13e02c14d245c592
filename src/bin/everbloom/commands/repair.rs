//! `everbloom repair`.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use everbloom::RepairOptions;

use crate::arguments::{Locking, store_path};
use crate::progress::{Progress, Unit};
use crate::{output, text};

/// Mend a damaged store without losing a key
///
/// Damaged pages are filled with ones, which raises the error rate. If keys cannot be vouched for,
/// it refuses and says what is lost. It is safe to interrupt and run again.
#[derive(Args)]
#[command(after_help = "Example:\n  everbloom repair seen.bloom --dry-run")]
pub struct Repair {
    /// The store's directory
    #[arg(value_parser = store_path())]
    store: PathBuf,
    /// Say what would be done, and change nothing
    #[arg(short = 'n', long)]
    dry_run: bool,
    /// Go ahead even if the error rate would pass the promised one
    #[arg(long)]
    accept_rate: bool,
    #[command(flatten)]
    locking: Locking,
}

impl Repair {
    pub fn run(self) -> Result<()> {
        let store = &self.store;
        let options = RepairOptions::new()
            .dry_run(self.dry_run)
            .accept_rate(self.accept_rate)
            .wait(self.locking.wait)
            .single_host(self.locking.single_host);
        let progress = Progress::callback("repairing", Unit::Bytes);
        let repair = everbloom::repair(store, &options, progress)?;
        if repair.damage.is_empty() {
            return output::print(&format!("{store:?} is sound: nothing to repair\n"));
        }
        let mut report = format!(
            "{}{store:?} {} repaired: {} filled with ones, error rate up to {} ({} promised)\n",
            text::damage(&repair.damage),
            if self.dry_run { "would be" } else { "was" },
            text::counted(repair.filled_pages, "page"),
            text::rate(repair.compound_error_rate),
            text::rate(repair.promised_error_rate),
        );
        if self.dry_run && repair.exceeds_promised_rate() && !self.accept_rate {
            report += "that passes the promised rate, so the repair needs --accept-rate\n";
        }
        output::print(&report)
    }
}
