//! Taking a store's files out of an archive that cannot be trusted.
//!
//! A path from the archive is only ever compared with the names that a store has. The file that is made
//! gets our own spelling of that name, so nothing is written outside the directory.

use std::collections::BTreeSet;
use std::io::Read;
use std::path::{Component, Path, PathBuf};

use super::members::{Folder, member_path};
use super::pack::CHUNK_BYTES;
use crate::filter::page::PAGE_BYTES;
use crate::format::archive::{self, ArchiveReader, Member};
use crate::format::filter_file::wrong_length;
use crate::format::header::Header;
use crate::format::manifest::{self, Manifest};
use crate::format::names::{self, MANIFEST, Name};
use crate::format::record::Fault;
use crate::os::directory::Directory;
use crate::store::progress::Report;
use crate::{Error, Result};

/// Several times what a window can list.
const MAX_GENERATIONS: usize = 256;

/// The files that an archive has given.
pub struct Unpacked<'a> {
    directory: &'a Directory,
    paths: BTreeSet<String>,
    generations: BTreeSet<u64>,
    /// The directory that the archive has the store in, as when someone has run `tar` on it.
    top: Option<PathBuf>,
    /// The bytes that the manifests have announced.
    announced: u64,
    pub bytes: u64,
}

impl<'a> Unpacked<'a> {
    /// Writes the archive's files durably into an empty directory. They have yet to be verified. The
    /// total that `report` gets grows as the archive tells more.
    pub fn from(input: &mut dyn Read, directory: &'a Directory, report: Report) -> Result<Self> {
        let mut unpacked = Self {
            directory,
            paths: BTreeSet::new(),
            generations: BTreeSet::new(),
            top: None,
            announced: 0,
            bytes: 0,
        };
        report(0, 0)?;
        let mut archive = ArchiveReader::new(input);
        while let Some(member) = archive.next_member()? {
            unpacked.take(&member, &mut archive, report)?;
        }
        if !unpacked.paths.contains(MANIFEST) {
            return Err(archive::foreign(format!("it has no {MANIFEST}")));
        }
        for &number in &unpacked.generations {
            unpacked.folder(Some(number))?.sync()?;
        }
        directory.sync()?;
        Ok(unpacked)
    }

    fn folder(&self, generation: Option<u64>) -> Result<Directory> {
        match generation {
            Some(number) => (self.directory).open_or_make_child(&names::generation(number)),
            None => Ok(self.directory.clone()),
        }
    }

    /// The generation and the name of a file that is new and that a closed store can have.
    fn place(&mut self, path: &Path) -> Result<(Option<u64>, Name, String)> {
        let mut parts = Vec::new();
        for component in path.components() {
            match component {
                Component::CurDir => {}
                Component::Normal(part) => parts.push(part),
                _ => return Err(stray(path)),
            }
        }
        let kind = parts.pop().map_or(Name::Foreign, Name::of);
        let generation = match parts.last().map(|part| Name::of(part)) {
            Some(Name::Generation(number)) => parts.pop().and(Some(number)),
            _ => None,
        };
        let name = match kind {
            Name::Manifest => MANIFEST.into(),
            Name::Bookmark => names::BOOKMARK.into(),
            Name::Generations => names::GENERATIONS.into(),
            Name::Clock => names::CLOCK.into(),
            Name::SubFilter(index) => names::sub_filter(index),
            Name::Log | Name::Transaction | Name::Writers | Name::Temporary => {
                return Err(in_use());
            }
            _ => return Err(stray(path)),
        };
        let top = PathBuf::from_iter(parts);
        self.generations.extend(generation);
        if *self.top.get_or_insert(top.clone()) != top || self.generations.len() > MAX_GENERATIONS {
            return Err(stray(path));
        }
        if !self.paths.insert(member_path(generation, &name)) {
            return Err(archive::damaged(format!("it has {path:?} twice")));
        }
        Ok((generation, kind, name))
    }

    fn take(&mut self, member: &Member, archive: &mut ArchiveReader, report: Report) -> Result<()> {
        let (generation, kind, name) = self.place(&member.path)?;
        let (path, length) = (member_path(generation, &name), member.bytes);
        self.directory.require_free_space(length)?;
        let first_bytes = match kind {
            Name::SubFilter(_) => length.min(PAGE_BYTES),
            _ if length <= manifest::MAX_BYTES => length,
            _ => return Err(archive::damaged(format!("{path} has {length} bytes"))),
        };
        let mut start = vec![0; first_bytes as usize];
        archive.read(&mut start)?;
        self.check_start(kind, &path, &start, length)?;

        let file = self.folder(generation)?.put(&name, |file| {
            file.allocate(length.max(1))?;
            file.write(0, &start)?;
            let mut buffer = vec![0; (length - first_bytes).min(CHUNK_BYTES as u64) as usize];
            for offset in (first_bytes..length).step_by(CHUNK_BYTES) {
                let chunk = &mut buffer[..(length - offset).min(CHUNK_BYTES as u64) as usize];
                archive.read(chunk)?;
                file.write_through(offset, chunk)?;
                report(self.bytes + offset, self.announced.max(self.bytes + length))?;
            }
            Ok(())
        })?;
        // As in a snapshot, this makes the check read from the disk, and drops the large folios.
        file.drop_cache();
        self.bytes += length;
        Ok(())
    }

    /// Refuses what the first bytes of a file show to be wrong or too large, before the rest is read.
    fn check_start(&mut self, kind: Name, path: &str, start: &[u8], length: u64) -> Result<()> {
        let refusal = |fault: Fault| match fault.problem(Path::new(path)) {
            Ok(problem) => archive::damaged(format!("{path}: {problem}")),
            Err(too_new) => too_new,
        };
        match kind {
            Name::Manifest => {
                let listings = Manifest::decode(start).map_err(refusal)?.listings;
                let files = listings.iter().map(|listing| listing.header.file_bytes());
                self.announced += files.sum::<u64>();
                (self.directory).require_free_space(self.announced.saturating_sub(self.bytes))
            }
            Name::SubFilter(_) => {
                let header = Header::decode(start).map_err(refusal)?;
                wrong_length(&header, length)
                    .map_or(Ok(()), |problem| Err(refusal(Fault::damaged(problem))))
            }
            _ => Ok(()),
        }
    }

    /// Refuses a file that is not among these, since nothing would have checked it.
    pub fn require_only(mut self, folders: &[Folder]) -> Result<()> {
        for folder in folders {
            for name in &folder.names {
                self.paths.remove(&member_path(folder.generation, name));
            }
        }
        (self.paths.first()).map_or(Ok(()), |path| Err(stray(path.as_ref())))
    }
}

fn stray(path: &Path) -> Error {
    archive::foreign(format!("it holds {path:?}, which is no part of the store"))
}

/// Files that were read one by one beside a writer can lack keys, and no check would show it.
pub fn in_use() -> Error {
    archive::foreign("it was made of a store that was not closed; export the store instead")
}
