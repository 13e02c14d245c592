//! Making edited bytes pass their checksum.

/// Gives the envelope that starts `bytes` a body that ends at `end`, and a valid checksum.
pub fn reseal(bytes: &mut [u8], end: usize) {
    bytes[16..20].copy_from_slice(&(end as u32 - 24).to_le_bytes());
    let crc = crc32fast::hash(&[&bytes[..20], &bytes[24..end]].concat());
    bytes[20..24].copy_from_slice(&crc.to_le_bytes());
}
