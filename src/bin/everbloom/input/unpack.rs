//! Tells what a stream holds from its first bytes, and unpacks it if it is compressed.

use std::io::{self, BufRead, BufReader, Cursor, ErrorKind, Read};
use std::path::Path;

use anyhow::{Result, bail};
use bzip2::bufread::BzDecoder;
use file_format::{FileFormat, Kind};
use flate2::bufread::GzDecoder;
use liblzma::bufread::XzDecoder;

use super::split::{READ_BYTES, read_some};

/// A tar header, which is the longest signature that matters.
const HEAD_BYTES: usize = 512;
/// An archive can be made to contain itself.
const MAX_LAYERS: usize = 4;
/// The largest window that `zstd --long` makes.
const ZSTD_WINDOW_LOG: u32 = 31;
/// File names that promise something other than text.
const PACKED_EXTENSIONS: [&str; 18] = [
    "gz", "gzip", "zst", "zstd", "xz", "bz2", "bzip2", "tgz", "tzst", "txz", "tbz2", "lz4", "lzma",
    "zip", "7z", "tar", "parquet", "xlsx",
];

type Stream = Box<dyn Read>;
type Buffered = BufReader<Stream>;

/// What is needed to tell text from other contents.
#[derive(Clone, Copy)]
pub struct Sniffer {
    pub terminator: u8,
    pub delimiter: u8,
    /// Whether a read may wait for a producer, as on a pipe.
    pub is_live: bool,
}

impl Sniffer {
    /// The text in `stream`, which was opened at `path`.
    pub fn unpack(self, mut stream: Stream, path: Option<&Path>) -> Result<Stream> {
        for layer in 0..=MAX_LAYERS {
            let head = self.read_head(&mut stream)?;
            let compression = Compression::of(&head);
            if compression.is_none() {
                self.refuse_binary(&head)?;
                if let (0, Some(extension)) = (layer, path.and_then(packed_extension)) {
                    bail!(
                        "its name says .{extension}, but it {}; fetch it again, or rename it",
                        describe_start(&head)
                    );
                }
            }
            stream = Box::new(Cursor::new(head).chain(stream));
            match compression {
                Some(compression) => stream = compression.decoder(stream)?,
                None => return Ok(stream),
            }
        }
        bail!("it is compressed more than {MAX_LAYERS} times over; unpack it first")
    }

    /// Reads enough to know the contents, but never lets a whole line wait on a pipe.
    fn read_head(self, stream: &mut Stream) -> io::Result<Vec<u8>> {
        let mut head = vec![0; HEAD_BYTES];
        let mut length = 0;
        while length < HEAD_BYTES {
            let read = read_some(stream, &mut head[length..])?;
            length += read;
            let so_far = &head[..length];
            let has_line = self.is_live && so_far.contains(&self.terminator);
            if read == 0 || has_line || Compression::of(so_far).is_some() {
                break;
            }
        }
        head.truncate(length);
        Ok(head)
    }

    fn refuse_binary(self, head: &[u8]) -> Result<()> {
        // Many signatures are a few letters, such as PAR1, with which a list may well start.
        if self.could_be_text(head) {
            return Ok(());
        }
        use FileFormat::{ApacheArrowColumnar, ApacheAvro, ApacheParquet, CompoundFileBinary, Zip};
        const EXPORT: &str = "export it as CSV or JSON Lines";
        const UNPACK: &str = "unpack it, and give the text that is in it";
        let format = FileFormat::from_bytes(head);
        let (name, cure) = match (format, format.kind()) {
            // The library does not know these.
            _ if head.starts_with(b"ORC") => ("Apache ORC", EXPORT),
            _ if head.starts_with(b"\x89HDF") => ("HDF5", EXPORT),
            _ if head.get(8..12) == Some(b"DUCK") => ("DuckDB", EXPORT),
            _ if has_tar_checksum(head) => ("tar", UNPACK),
            _ if head.starts_with(b"]\0\0") => ("LZMA", UNPACK),
            (Zip, _) => (
                "zip",
                "unpack it or, if it is a spreadsheet, save it as CSV",
            ),
            (FileFormat::TapeArchive, _) => ("tar", UNPACK),
            // These have only a part of the signature, or they would have been unpacked.
            (FileFormat::Gzip | FileFormat::Bzip2, _) => return Ok(()),
            (CompoundFileBinary, _) => ("Microsoft Office", EXPORT),
            (ApacheArrowColumnar | ApacheAvro | ApacheParquet, _)
            | (_, Kind::Database | Kind::Spreadsheet | Kind::Document) => (format.name(), EXPORT),
            (_, Kind::Archive | Kind::Compressed | Kind::Package) => (format.name(), UNPACK),
            _ => return Ok(()),
        };
        bail!("it holds {name} data, not lines of text; {cure}")
    }

    fn could_be_text(self, head: &[u8]) -> bool {
        // Hive separates its columns with 0x01, and logs have colour codes.
        let allowed = [b'\t', b'\n', b'\r', 0x01, 0x0C, 0x1B];
        let is_text = |byte: &u8| {
            *byte >= b' '
                || allowed.contains(byte)
                || [self.terminator, self.delimiter].contains(byte)
        };
        head.iter().all(is_text) && !head.windows(2).any(|pair| pair == [0, 0])
    }
}

/// The bytes of `stream`, decompressed if they are compressed.
pub fn decompress(mut stream: Stream) -> io::Result<Stream> {
    let mut head = Vec::new();
    (stream.by_ref().take(HEAD_BYTES as u64)).read_to_end(&mut head)?;
    let compression = Compression::of(&head);
    let whole = Box::new(Cursor::new(head).chain(stream));
    match compression {
        Some(compression) => compression.decoder(whole),
        None => Ok(whole),
    }
}

/// The oldest kind of tar header has no signature, but it has six octal digits in this place.
fn has_tar_checksum(head: &[u8]) -> bool {
    matches!(head.get(148..156), Some([digits @ .., 0, b' '])
        if digits.iter().all(|digit| matches!(digit, b'0'..=b'7')))
}

/// The extension of `list.gz`, and of `list.gz.1` as log rotation and wget name it.
fn packed_extension(path: &Path) -> Option<&'static str> {
    let name = path.file_name()?.to_string_lossy();
    let mut extensions = name.split_once('.')?.1.rsplit('.');
    let last = extensions.find(|part| !part.bytes().all(|byte| byte.is_ascii_digit()))?;
    PACKED_EXTENSIONS
        .into_iter()
        .find(|known| known.eq_ignore_ascii_case(last))
}

fn describe_start(head: &[u8]) -> String {
    match head {
        [] => "is empty".to_owned(),
        _ => format!(
            "starts with \"{}\"",
            head[..head.len().min(24)].escape_ascii()
        ),
    }
}

#[derive(Clone, Copy)]
enum Compression {
    Gzip,
    Zstd,
    Xz,
    Bzip2,
}

impl Compression {
    /// These are longer than the library's signatures, which would take the line "BZh" for bzip2.
    fn of(head: &[u8]) -> Option<Self> {
        const BZIP2_BLOCK: &[u8] = b"1AY&SY";
        const BZIP2_END: &[u8] = b"\x17\x72\x45\x38\x50\x90";
        match head {
            [0x1F, 0x8B, 0x08, ..] => Some(Self::Gzip),
            // The second is a skippable frame, with which pzstd starts.
            [0x28, 0xB5, 0x2F, 0xFD, ..] | [0x50..=0x5F, 0x2A, 0x4D, 0x18, ..] => Some(Self::Zstd),
            [0xFD, b'7', b'z', b'X', b'Z', 0, ..] => Some(Self::Xz),
            [b'B', b'Z', b'h', b'1'..=b'9', rest @ ..] => (rest.starts_with(BZIP2_BLOCK)
                || rest.starts_with(BZIP2_END))
            .then_some(Self::Bzip2),
            _ => None,
        }
    }

    fn decoder(self, packed: Stream) -> io::Result<Stream> {
        let packed = BufReader::with_capacity(READ_BYTES / 4, packed);
        let (name, decoder): (_, Stream) = match self {
            Self::Gzip => (
                "gzip",
                Members::boxed(packed, GzDecoder::new, GzDecoder::into_inner),
            ),
            Self::Bzip2 => (
                "bzip2",
                Members::boxed(packed, BzDecoder::new, BzDecoder::into_inner),
            ),
            Self::Xz => ("xz", Box::new(XzDecoder::new_multi_decoder(packed))),
            Self::Zstd => {
                let mut decoder = zstd::Decoder::with_buffer(packed)?;
                decoder.window_log_max(ZSTD_WINDOW_LOG)?;
                ("zstd", Box::new(decoder))
            }
        };
        Ok(Box::new(Named { name, decoder }))
    }
}

/// Decodes one gzip or bzip2 member after another. Unlike the libraries' own readers for that, it
/// accepts the zeros with which tapes and `dd` pad a file, as the formats' tools do.
struct Members<D> {
    /// `None` after the last member.
    member: Option<D>,
    start: fn(Buffered) -> D,
    finish: fn(D) -> Buffered,
}

impl<D: Read + 'static> Members<D> {
    fn boxed(packed: Buffered, start: fn(Buffered) -> D, finish: fn(D) -> Buffered) -> Stream {
        Box::new(Self {
            member: Some(start(packed)),
            start,
            finish,
        })
    }
}

impl<D: Read> Read for Members<D> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(member) = &mut self.member {
            let read = member.read(buffer)?;
            if read > 0 || buffer.is_empty() {
                return Ok(read);
            }
            if let Some(mut rest) = self.member.take().map(self.finish)
                && skip_zeros(&mut rest)?
            {
                self.member = Some((self.start)(rest));
            }
        }
        Ok(0)
    }
}

/// Returns whether anything follows them.
fn skip_zeros(stream: &mut Buffered) -> io::Result<bool> {
    loop {
        let bytes = match stream.fill_buf() {
            // The caller would try again, and take the lack of a member for the end.
            Err(error) if error.kind() == ErrorKind::Interrupted => continue,
            bytes => bytes?,
        };
        match bytes.iter().take_while(|&&byte| byte == 0).count() {
            0 => return Ok(!bytes.is_empty()),
            zeros => stream.consume(zeros),
        }
    }
}

/// Adds the format and a cure to a decoder's errors, which are as terse as "premature eof".
struct Named {
    name: &'static str,
    decoder: Stream,
}

impl Read for Named {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.decoder.read(buffer).map_err(|error| {
            if error.raw_os_error().is_some() {
                return error;
            }
            let name = self.name;
            io::Error::other(format!(
                "its {name} data is cut short, damaged or followed by other bytes ({error}); \
                 fetch it again"
            ))
        })
    }
}
