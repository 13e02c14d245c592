//! A digest that tells one run's input from another's.

use std::io::{self, Read};

use twox_hash::XxHash3_128;

/// XXH3-128 of the options and then of each file. Each is followed by its length, so that moving
/// bytes from one file to the next changes the digest.
pub struct Digest {
    hasher: XxHash3_128,
    /// The length so far of the part that is being hashed.
    length: u64,
}

impl Digest {
    pub fn new(options: &str) -> Self {
        let mut digest = Self {
            hasher: XxHash3_128::new(),
            length: 0,
        };
        digest.write(options.as_bytes());
        digest
    }

    /// Starts the next file, and takes in all that is read through the result.
    pub fn of_file(&mut self, file: impl Read) -> impl Read {
        self.end_part();
        Digesting { file, digest: self }
    }

    pub fn finish(mut self) -> u128 {
        self.end_part();
        self.hasher.finish_128()
    }

    fn write(&mut self, bytes: &[u8]) {
        self.hasher.write(bytes);
        self.length += bytes.len() as u64;
    }

    fn end_part(&mut self) {
        self.hasher.write(&self.length.to_le_bytes());
        self.length = 0;
    }
}

struct Digesting<'a, R> {
    file: R,
    digest: &'a mut Digest,
}

impl<R: Read> Read for Digesting<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.file.read(buffer)?;
        self.digest.write(&buffer[..read]);
        Ok(read)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    fn digest(options: &str, files: &[&str]) -> u128 {
        let mut digest = Digest::new(options);
        for file in files {
            io::copy(&mut digest.of_file(file.as_bytes()), &mut io::sink()).unwrap();
        }
        digest.finish()
    }

    #[test]
    fn options_bytes_and_file_boundaries_all_count() {
        let digests = HashSet::from([
            digest("", &["ab"]),
            digest("", &["ac"]),
            digest("", &["a", "b"]),
            digest("", &["ab", ""]),
            digest("a", &["b"]),
            digest("a", &["ab"]),
        ]);
        assert_eq!(digests.len(), 6);
    }

    #[test]
    fn the_sizes_of_the_reads_do_not_count() {
        let mut in_pieces = Digest::new("");
        let file = b"a".chain(&b"b"[..]);
        io::copy(&mut in_pieces.of_file(file), &mut io::sink()).unwrap();
        assert_eq!(in_pieces.finish(), digest("", &["ab"]));
    }
}
