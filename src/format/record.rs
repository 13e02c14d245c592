//! The checksummed envelope that starts every file, and the records that files have in common.

use std::fmt;
use std::path::Path;
use std::time::Duration;

use zerocopy::little_endian::{F64, U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use crate::filter::schedule::{Parameters, Shape};
use crate::filter::window::{Window, WindowLength};
use crate::{Error, ErrorKind, Result};

const FORMAT_VERSION: u32 = 1;

/// The required features, which keep out the releases that would misread a file. The store may have a log.
pub const HAS_LOG: u32 = 1;
/// The store is a window, whose manifest has a [`WindowRecord`] in place of listings.
pub const IS_WINDOW: u32 = 2;
/// The store ignores case. Its sub-filters require this too, since a repair can make a manifest of them.
pub const IGNORES_CASE: u32 = 4;

/// Why bytes could not be decoded.
#[derive(Debug, PartialEq)]
pub enum Fault {
    /// They lack the magic number.
    Foreign,
    Damaged(String),
    TooNew(String),
}

impl Fault {
    pub fn damaged(problem: impl Into<String>) -> Self {
        Self::Damaged(problem.into())
    }

    /// What is wrong with a file at `path` that is known to be ours, or an error if it is only new.
    pub fn problem(self, path: &Path) -> Result<String> {
        match self {
            Self::Foreign => Ok("it does not start with the magic number".into()),
            Self::Damaged(problem) => Ok(problem),
            Self::TooNew(need) => Err(Error::new(
                ErrorKind::TooNew,
                format!("{path:?} needs {need}, which this release lacks; upgrade everbloom"),
            )),
        }
    }

    pub fn at(self, path: &Path) -> Error {
        self.problem(path)
            .map_or_else(|error| error, |problem| Error::damaged(path, problem))
    }
}

/// This layout holds for every format version, so that a new file is told from a damaged one.
#[derive(FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
struct Envelope {
    magic: [u8; 8],
    version: U32,
    required_features: U32,
    body_length: U32,
    crc: U32,
}

pub const ENVELOPE_BYTES: usize = size_of::<Envelope>();

impl Envelope {
    fn crc(&self, body: &[u8]) -> u32 {
        crc(
            0,
            &[&self.as_bytes()[..std::mem::offset_of!(Self, crc)], body],
        )
    }
}

/// Continues the CRC-32 `so_far` over `parts`.
pub fn crc(so_far: u32, parts: &[&[u8]]) -> u32 {
    let mut hasher = crc32fast::Hasher::new_with_initial(so_far);
    parts.iter().for_each(|part| hasher.update(part));
    hasher.finalize()
}

pub fn wrap(magic: &[u8; 8], body: &[&[u8]]) -> Vec<u8> {
    wrap_with_features(magic, 0, body)
}

pub fn wrap_with_features(magic: &[u8; 8], features: u32, body: &[&[u8]]) -> Vec<u8> {
    let body = body.concat();
    let mut envelope = Envelope {
        magic: *magic,
        version: FORMAT_VERSION.into(),
        required_features: features.into(),
        body_length: (body.len() as u32).into(),
        crc: 0.into(),
    };
    envelope.crc = envelope.crc(&body).into();
    [envelope.as_bytes(), &body].concat()
}

/// Splits `bytes` into a checked body and whatever follows it.
pub fn unwrap<'a>(magic: &[u8; 8], bytes: &'a [u8]) -> Result<(&'a [u8], &'a [u8]), Fault> {
    unwrap_with_features(magic, 0, bytes).map(|(_, body, rest)| (body, rest))
}

/// [`unwrap`] for a file that may require the `known` features. Those that it does come first.
pub fn unwrap_with_features<'a>(
    magic: &[u8; 8],
    known: u32,
    bytes: &'a [u8],
) -> Result<(u32, &'a [u8], &'a [u8]), Fault> {
    if !bytes.starts_with(magic) {
        return Err(Fault::Foreign);
    }
    let mut rest = bytes;
    let envelope: &Envelope = take(&mut rest)?;
    let body = take_bytes(&mut rest, envelope.body_length.get() as usize)?;
    if envelope.crc != envelope.crc(body) {
        return Err(Fault::damaged("its checksum is wrong"));
    }
    let features = envelope.required_features.get();
    match (envelope.version.get(), features & !known) {
        (FORMAT_VERSION, 0) => Ok((features, body, rest)),
        (0, _) => Err(Fault::damaged("its format version is 0")),
        (FORMAT_VERSION, features) => Err(Fault::TooNew(format!("the features {features:#x}"))),
        (version, _) => Err(Fault::TooNew(format!("format version {version}"))),
    }
}

pub fn take_bytes<'a>(bytes: &mut &'a [u8], length: usize) -> Result<&'a [u8], Fault> {
    bytes
        .split_off(..length)
        .ok_or_else(|| Fault::damaged("it is cut short"))
}

/// Takes one record from the front of `bytes`.
pub fn take<'a, T>(bytes: &mut &'a [u8]) -> Result<&'a T, Fault>
where
    T: FromBytes + Immutable + KnownLayout + Unaligned,
{
    let record = take_bytes(bytes, size_of::<T>())?;
    Ok(T::ref_from_bytes(record).expect("the size is right and any alignment will do"))
}

/// A store's random name, which is in each of its checksums.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct StoreId(pub [u8; 16]);

impl fmt::Display for StoreId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:032x}", u128::from_be_bytes(self.0))
    }
}

/// What the manifest and every header say of the store as a whole.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Identity {
    pub id: StoreId,
    pub parameters: Parameters,
}

impl Identity {
    /// What the manifest and every header must require, on account of the parameters.
    pub fn features(&self) -> u32 {
        flag(self.parameters.ignore_case, IGNORES_CASE)
    }

    /// Checks the required features of the file that this came from, and gives those that remain.
    pub fn other_features(&self, features: u32) -> Result<u32, Fault> {
        match features & IGNORES_CASE == self.features() {
            true => Ok(features & !IGNORES_CASE),
            false => Err(Fault::damaged(
                "it contradicts itself on whether case is ignored",
            )),
        }
    }
}

fn flag(is_set: bool, bit: u32) -> u32 {
    u32::from(is_set) * bit
}

#[derive(FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
pub struct IdentityRecord {
    id: [u8; 16],
    error_rate: F64,
    capacity: U64,
    growth: F64,
    tightening: F64,
    seed: U64,
    flags: U64,
}

impl IdentityRecord {
    const NO_GROWTH: u32 = 1;
    const IGNORE_CASE: u32 = 2;

    pub fn new(Identity { id, parameters }: &Identity) -> Self {
        let flags = flag(parameters.no_growth, Self::NO_GROWTH)
            | flag(parameters.ignore_case, Self::IGNORE_CASE);
        Self {
            id: id.0,
            error_rate: parameters.error_rate.into(),
            capacity: parameters.capacity.into(),
            growth: parameters.growth.into(),
            tightening: parameters.tightening.into(),
            seed: parameters.seed.into(),
            flags: u64::from(flags).into(),
        }
    }

    pub fn decode(&self) -> Result<Identity, Fault> {
        let flags = self.flags.get();
        if flags > (Self::NO_GROWTH | Self::IGNORE_CASE).into() {
            return Err(Fault::damaged(format!("its flags {flags:#x} are unknown")));
        }
        let has = |bit: u32| flags & u64::from(bit) != 0;
        let parameters = Parameters {
            error_rate: self.error_rate.get(),
            capacity: self.capacity.get(),
            growth: self.growth.get(),
            tightening: self.tightening.get(),
            seed: self.seed.get(),
            window: None,
            no_growth: has(Self::NO_GROWTH),
            ignore_case: has(Self::IGNORE_CASE),
        };
        parameters.validate().map_err(Fault::Damaged)?;
        let id = StoreId(self.id);
        Ok(Identity { id, parameters })
    }
}

/// What a window has besides its identity.
#[derive(FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
pub struct WindowRecord {
    extent: U64,
    generations: U32,
    flags: U32,
}

impl WindowRecord {
    const COUNTS_KEYS: u32 = 1;
    const REFRESH: u32 = 2;
    const EVENT_TIME: u32 = 4;

    pub fn new(window: &Window) -> Self {
        let flags = flag(window.counts_keys(), Self::COUNTS_KEYS)
            | flag(window.refresh, Self::REFRESH)
            | flag(window.event_time, Self::EVENT_TIME);
        Self {
            extent: window.extent().into(),
            generations: window.generations.into(),
            flags: flags.into(),
        }
    }

    /// Gives the identity with this window among its parameters.
    pub fn decode(&self, mut identity: Identity) -> Result<Identity, Fault> {
        let (extent, flags) = (self.extent.get(), self.flags.get());
        if flags > Self::COUNTS_KEYS | Self::REFRESH | Self::EVENT_TIME {
            return Err(Fault::TooNew(format!("the window flags {flags:#x}")));
        }
        identity.parameters.window = Some(Window {
            length: match flags & Self::COUNTS_KEYS {
                0 => WindowLength::Time(Duration::from_millis(extent)),
                _ => WindowLength::Keys(extent),
            },
            generations: self.generations.get(),
            refresh: flags & Self::REFRESH != 0,
            event_time: flags & Self::EVENT_TIME != 0,
        });
        identity.parameters.validate().map_err(Fault::Damaged)?;
        Ok(identity)
    }
}

#[derive(FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
pub struct ShapeRecord {
    index: U32,
    lines_per_key: U32,
    pages: U64,
    capacity: U64,
    target: F64,
}

impl ShapeRecord {
    pub fn new(index: usize, shape: &Shape) -> Self {
        Self {
            index: (index as u32).into(),
            lines_per_key: shape.lines_per_key.into(),
            pages: shape.pages.into(),
            capacity: shape.capacity.into(),
            target: shape.target.into(),
        }
    }

    pub fn decode(&self, parameters: &Parameters) -> Result<(usize, Shape), Fault> {
        let index = self.index.get() as usize;
        let shape = Shape {
            lines_per_key: self.lines_per_key.get(),
            pages: self.pages.get(),
            capacity: self.capacity.get(),
            target: self.target.get(),
        };
        match index < parameters.max_sub_filters() && shape.is_valid(parameters) {
            true => Ok((index, shape)),
            false => Err(Fault::damaged(format!(
                "it describes an impossible sub-filter {index}"
            ))),
        }
    }
}
