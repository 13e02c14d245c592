//! The model: what the cache holds, and everything that the disk may hold instead.
//!
//! Until a flush, each aligned 8-byte word may have any value that it has had since the last one,
//! and each change to a directory may be kept or dropped. A failed flush settles nothing, but what
//! it should have written counts as clean, so later flushes pass it by.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::ops::Range;
use std::rc::Rc;

use fastrand::Rng;

const PAGE: usize = 4096;

/// A position in [`Disk::nodes`].
pub type Id = usize;
pub const ROOT: Id = 0;

pub type Entries = BTreeMap<OsString, Id>;

#[derive(Clone)]
pub struct Disk {
    pub nodes: Vec<Node>,
}

#[derive(Clone)]
pub enum Node {
    File(FileNode),
    Directory(DirectoryNode),
}

/// Which of the possible values a power loss leaves.
pub enum Loss<'a> {
    Everything,
    /// Each page is old, new or torn, and each name kept or dropped.
    Random(&'a mut Rng),
}

impl Loss<'_> {
    fn pick(&mut self, choices: usize) -> usize {
        match self {
            Self::Everything => 0,
            Self::Random(random) => random.usize(..choices),
        }
    }
}

#[derive(Clone)]
struct Page {
    /// From the last that was flushed to the one in the cache.
    versions: Vec<Rc<[u8; PAGE]>>,
    dirty: bool,
}

impl Page {
    fn cached(&self) -> &Rc<[u8; PAGE]> {
        self.versions.last().unwrap()
    }

    fn is_forgotten(&self) -> bool {
        !self.dirty && self.versions.len() > 1
    }

    fn lose(&mut self, loss: &mut Loss) {
        let count = self.versions.len();
        if count > 1 {
            let kept = match loss.pick(3) {
                0 => self.versions[0].clone(),
                1 => self.cached().clone(),
                _ => {
                    let mut torn = [0; PAGE];
                    for at in (0..PAGE).step_by(8) {
                        let version = &self.versions[loss.pick(count)];
                        torn[at..at + 8].copy_from_slice(&version[at..at + 8]);
                    }
                    Rc::new(torn)
                }
            };
            self.versions = vec![kept];
        }
        self.dirty = false;
    }
}

#[derive(Clone)]
pub struct FileNode {
    /// From the last that was flushed to the one in the cache.
    lengths: Vec<usize>,
    pages: Vec<Page>,
}

impl FileNode {
    pub fn new() -> Self {
        Self {
            lengths: vec![0],
            pages: Vec::new(),
        }
    }

    fn length(&self) -> usize {
        *self.lengths.last().unwrap()
    }

    pub fn cached(&self) -> Vec<u8> {
        let pages: Vec<_> = self.pages.iter().map(|page| &page.cached()[..]).collect();
        let mut bytes = pages.concat();
        bytes.truncate(self.length());
        bytes
    }

    /// Takes in what the cache holds now, and says whether that changed.
    pub fn observe(&mut self, bytes: &[u8], on_disk_too: bool) -> bool {
        let mut changed = bytes.len() != self.length();
        if changed {
            if on_disk_too {
                self.lengths.clear();
            }
            self.lengths.push(bytes.len());
        }
        let count = self.pages.len().max(bytes.len().div_ceil(PAGE));
        self.pages.resize_with(count, || Page {
            versions: vec![Rc::new([0; PAGE])],
            dirty: false,
        });
        for (page, bytes) in self.pages.iter_mut().zip(bytes.chunks(PAGE)) {
            if !page.cached().starts_with(bytes) {
                let mut version = [0; PAGE];
                version[..bytes.len()].copy_from_slice(bytes);
                if on_disk_too {
                    page.versions.clear();
                }
                page.versions.push(Rc::new(version));
                (page.dirty, changed) = (true, true);
            }
        }
        changed
    }

    fn pages_in(&mut self, bytes: Range<usize>) -> impl Iterator<Item = &mut Page> {
        let pages = self.pages.iter_mut().take(bytes.end.div_ceil(PAGE));
        pages.skip(bytes.start / PAGE)
    }

    pub fn mark_dirty(&mut self, bytes: Range<usize>) {
        self.pages_in(bytes).for_each(|page| page.dirty = true);
    }

    pub fn flush(&mut self, bytes: Range<usize>, succeeds: bool) {
        for page in self.pages_in(bytes) {
            if std::mem::take(&mut page.dirty) && succeeds {
                page.versions = vec![page.cached().clone()];
            }
        }
        if succeeds {
            self.lengths = vec![self.length()];
        }
    }

    /// Reads back from the disk the pages that count as clean.
    pub fn evict(&mut self, loss: &mut Loss) {
        let forgotten = self.pages.iter_mut().filter(|page| page.is_forgotten());
        forgotten.for_each(|page| page.lose(loss));
    }
}

/// What one system call did to a directory. It is kept or dropped as a whole.
#[derive(Clone)]
struct Change {
    names: Vec<(OsString, Option<Id>)>,
    fate: Fate,
}

#[derive(Clone, Copy, PartialEq)]
enum Fate {
    Dirty,
    /// Dirty until a sync succeeds.
    Sheltered,
    Forgotten,
    Durable,
}

#[derive(Clone, Default)]
pub struct DirectoryNode {
    pub cached: Entries,
    changes: Vec<Change>,
}

impl DirectoryNode {
    /// Takes in what the cache holds now, and says whether that changed.
    pub fn observe(&mut self, entries: Entries, on_disk_too: bool) -> bool {
        let names: Vec<_> = (entries.keys().chain(self.cached.keys()))
            .filter(|&name| entries.get(name) != self.cached.get(name))
            .map(|name| (name.clone(), entries.get(name).copied()))
            .collect();
        if names.is_empty() {
            return false;
        }
        let fate = if on_disk_too {
            Fate::Durable
        } else {
            Fate::Dirty
        };
        self.changes.push(Change { names, fate });
        self.cached = entries;
        true
    }

    pub fn sync(&mut self, succeeds: bool) {
        for change in &mut self.changes {
            change.fate = match (change.fate, succeeds) {
                (Fate::Dirty | Fate::Sheltered, true) => Fate::Durable,
                (Fate::Dirty, false) => Fate::Forgotten,
                (fate, _) => fate,
            };
        }
    }

    fn lose(&mut self, loss: &mut Loss) {
        self.changes
            .retain(|change| change.fate == Fate::Durable || loss.pick(2) == 1);
        let mut entries = Entries::new();
        for (name, id) in self.changes.drain(..).flat_map(|change| change.names) {
            match id {
                Some(id) => entries.insert(name, id),
                None => entries.remove(&name),
            };
        }
        self.cached.clear();
        self.observe(entries, true);
    }
}

impl Disk {
    pub fn empty() -> Self {
        Self {
            nodes: vec![Node::Directory(DirectoryNode::default())],
        }
    }

    pub fn add(&mut self, node: Node) -> Id {
        self.nodes.push(node);
        self.nodes.len() - 1
    }

    /// How many changes to pages, lengths and names may not be on the disk.
    pub fn doubts(&self) -> usize {
        let doubts = self.nodes.iter().map(|node| match node {
            Node::File(file) => {
                let pages = file.pages.iter().map(|page| page.versions.len() - 1);
                pages.sum::<usize>() + file.lengths.len() - 1
            }
            Node::Directory(directory) => {
                let changes = directory.changes.iter();
                changes
                    .filter(|change| change.fate != Fate::Durable)
                    .count()
            }
        });
        doubts.sum()
    }

    /// Whether a failed flush has left something that counts as clean and may not be on the disk.
    pub fn has_forgotten(&self) -> bool {
        self.nodes.iter().any(|node| match node {
            Node::File(file) => file.pages.iter().any(Page::is_forgotten),
            Node::Directory(directory) => {
                (directory.changes.iter()).any(|change| change.fate == Fate::Forgotten)
            }
        })
    }

    /// Keeps a failed sync from forgetting the changes that these directories have so far. This is
    /// for names that nothing could write again without hiding keys for a moment.
    pub fn shelter(&mut self, directories: impl IntoIterator<Item = Id>, forgotten_too: bool) {
        for id in directories {
            let Node::Directory(directory) = &mut self.nodes[id] else {
                continue;
            };
            for change in &mut directory.changes {
                if change.fate == Fate::Dirty || change.fate == Fate::Forgotten && forgotten_too {
                    change.fate = Fate::Sheltered;
                }
            }
        }
    }

    pub fn files(&mut self) -> impl Iterator<Item = &mut FileNode> {
        self.nodes.iter_mut().filter_map(|node| match node {
            Node::File(file) => Some(file),
            Node::Directory(_) => None,
        })
    }

    pub fn after_power_loss(&self, mut loss: Loss) -> Self {
        let mut lost = self.clone();
        for node in &mut lost.nodes {
            match node {
                Node::File(file) => {
                    file.lengths = vec![file.lengths[loss.pick(file.lengths.len())]];
                    file.pages.iter_mut().for_each(|page| page.lose(&mut loss));
                    file.pages.truncate(file.length().div_ceil(PAGE));
                }
                Node::Directory(directory) => directory.lose(&mut loss),
            }
        }
        let mut image = Self { nodes: Vec::new() };
        image.copy_tree(&lost, ROOT);
        image
    }

    /// Leaves out what has no name, and makes two of what a dropped rename left with two.
    fn copy_tree(&mut self, from: &Self, id: Id) -> Id {
        let copy = self.add(from.nodes[id].clone());
        if let Node::Directory(directory) = &from.nodes[id] {
            let mut entries: Vec<_> = directory.cached.clone().into_iter().collect();
            // Temporary names are random, and must not steer a seeded run.
            entries.sort_by_key(|&(_, child)| child);
            let entries = (entries.into_iter())
                .map(|(name, child)| (name, self.copy_tree(from, child)))
                .collect();
            let mut directory = DirectoryNode::default();
            directory.observe(entries, true);
            self.nodes[copy] = Node::Directory(directory);
        }
        copy
    }
}
