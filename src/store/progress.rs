//! Telling a caller how far long work has come.

pub struct Progress<'a> {
    report: &'a mut dyn FnMut(u64, u64),
    done: u64,
    total: u64,
}

impl<'a> Progress<'a> {
    pub fn new(report: &'a mut dyn FnMut(u64, u64), total: u64) -> Self {
        report(0, total);
        Self {
            report,
            done: 0,
            total,
        }
    }

    /// Reports only about once in a million units, since a report may cross into another language.
    pub fn advance(&mut self, units: u64) {
        let before = self.done;
        self.done += units;
        if before >> 20 != self.done >> 20 {
            (self.report)(self.done.min(self.total), self.total);
        }
    }

    pub fn finish(self) {
        (self.report)(self.total, self.total);
    }
}
