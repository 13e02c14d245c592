//! A copy of one page of lines, which no writer can change while it is checksummed or measured.

use zerocopy::{Immutable, IntoBytes};

use super::kernel::{Kernel, LANES, Line, with_simd};

pub const PAGE_BYTES: u64 = 4096;
pub const PAGE_BITS: u32 = 8 * PAGE_BYTES as u32;
pub const LINES_PER_PAGE: usize = PAGE_BYTES as usize / size_of::<Line>();

#[derive(IntoBytes, Immutable)]
#[repr(C, align(64))]
pub struct Page(pub [[u64; LANES]; LINES_PER_PAGE]);

impl Page {
    pub const fn filled_with(word: u64) -> Self {
        Self([[word; LANES]; LINES_PER_PAGE])
    }

    pub fn copy_from(&mut self, kernel: Kernel, lines: &[Line; LINES_PER_PAGE]) {
        with_simd!(kernel, |simd| {
            for (copy, line) in self.0.iter_mut().zip(lines) {
                *copy = simd.lanes(simd.load(line));
            }
        });
    }

    pub fn set_bits(&self, kernel: Kernel) -> u32 {
        with_simd!(kernel, |_simd| {
            let mut bits = 0;
            for word in self.0.as_flattened() {
                bits += u64::from(word.count_ones());
            }
            bits as u32
        })
    }

    /// Sets the bits that `other` has.
    pub fn include(&mut self, kernel: Kernel, other: &Self) {
        with_simd!(kernel, |_simd| {
            let words = self.0.as_flattened_mut().iter_mut();
            for (own, others) in words.zip(other.0.as_flattened()) {
                *own |= others;
            }
        });
    }

    /// The chance that a random line of this page has all eight bits of a random key.
    pub fn exact_line_rate(&self, kernel: Kernel) -> f64 {
        let matching_masks = with_simd!(kernel, |_simd| {
            let mut masks = 0;
            for line in &self.0 {
                let mut of_line = 1;
                for lane in line {
                    of_line *= u64::from(lane.count_ones());
                }
                masks += of_line;
            }
            masks
        });
        matching_masks as f64 / (64_u64.pow(LANES as u32) * LINES_PER_PAGE as u64) as f64
    }

    /// The chance that a random line of this page has all eight bits of a random key, if each line's
    /// set bits were spread evenly over its lanes.
    ///
    /// That is never below the true chance, and close to it unless a power loss tore the line. One
    /// empty lane makes the true chance zero, and would hide the load on the other seven.
    pub fn line_rate(&self, kernel: Kernel) -> f64 {
        let rates = with_simd!(kernel, |_simd| {
            let mut rates = 0.0;
            for line in &self.0 {
                let mut bits = 0;
                for lane in line {
                    bits += lane.count_ones();
                }
                let mut rate = f64::from(bits) / (LANES * 64) as f64;
                for _ in 0..LANES.ilog2() {
                    rate *= rate;
                }
                rates += rate;
            }
            rates
        });
        rates / LINES_PER_PAGE as f64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_line_rate_is_the_mean_over_lines_of_their_fill_to_the_eighth() {
        let mut page = Page::filled_with(0);
        page.0[0] = [u64::MAX; LANES];
        page.0[1][..LANES / 2].fill(u64::MAX);
        for kernel in Kernel::available() {
            assert_eq!(page.line_rate(kernel), (1.0 + 1.0 / 256.0) / 64.0);
        }
    }

    #[test]
    fn the_exact_line_rate_multiplies_the_fill_of_each_lane() {
        let mut page = Page::filled_with(0);
        page.0[0] = [u64::MAX; LANES];
        page.0[0][0] = 0xffff;
        page.0[1][..LANES / 2].fill(u64::MAX);
        for kernel in Kernel::available() {
            assert_eq!(page.exact_line_rate(kernel), 0.25 / 64.0);
            assert_eq!(Page::filled_with(u64::MAX).exact_line_rate(kernel), 1.0);
        }
    }
}
