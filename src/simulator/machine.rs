//! A real directory that stands for the cache, kept in step with the model.

use std::collections::HashMap;
use std::fs::{self, File};
use std::os::unix::fs::{DirEntryExt, FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use super::disk::{DirectoryNode, Disk, Entries, FileNode, Id, Node, ROOT};
use crate::format::names::Name;

pub struct Machine {
    pub disk: Disk,
    root: TempDir,
    /// By inode number. Holding each file open keeps its number from being used again.
    known: HashMap<u64, (Id, File)>,
}

impl Machine {
    /// Writes the disk's cache into a fresh directory.
    pub fn start(disk: Disk) -> Self {
        let mut machine = Self {
            disk,
            root: super::scratch(),
            known: HashMap::new(),
        };
        machine.write(ROOT, machine.root.path().to_owned());
        machine
    }

    fn write(&mut self, id: Id, path: PathBuf) {
        match &self.disk.nodes[id] {
            Node::File(file) => fs::write(&path, file.cached()).unwrap(),
            Node::Directory(directory) => {
                fs::create_dir_all(&path).unwrap();
                for (name, child) in directory.cached.clone() {
                    self.write(child, path.join(name));
                }
            }
        }
        self.remember(id, &path);
    }

    fn remember(&mut self, id: Id, path: &Path) {
        let file = File::open(path).unwrap();
        self.known
            .insert(file.metadata().unwrap().ino(), (id, file));
    }

    /// The path that every scenario is about.
    pub fn store(&self) -> PathBuf {
        self.root.path().join("store")
    }

    /// `None` for a file outside the simulation.
    pub fn node(&mut self, file: &File) -> Option<&mut Node> {
        let (id, _) = self.known.get(&file.metadata().unwrap().ino())?;
        Some(&mut self.disk.nodes[*id])
    }

    /// Brings the model's cache up to date, and says whether it changed.
    pub fn observe(&mut self, on_disk_too: bool) -> bool {
        self.observe_directory(ROOT, self.root.path().to_owned(), on_disk_too)
    }

    fn observe_directory(&mut self, id: Id, path: PathBuf, on_disk_too: bool) -> bool {
        let (mut entries, mut changed) = (Entries::new(), false);
        for entry in fs::read_dir(path).unwrap().map(Result::unwrap) {
            if !self.known.contains_key(&entry.ino()) {
                let child = self.disk.add(match entry.file_type().unwrap().is_dir() {
                    true => Node::Directory(DirectoryNode::default()),
                    false => Node::File(FileNode::new()),
                });
                self.remember(child, &entry.path());
            }
            let (child, ref file) = self.known[&entry.ino()];
            changed |= match &mut self.disk.nodes[child] {
                Node::File(node) => {
                    let mut bytes = vec![0; file.metadata().unwrap().len() as usize];
                    file.read_exact_at(&mut bytes, 0).unwrap();
                    node.observe(&bytes, on_disk_too)
                }
                Node::Directory(_) => self.observe_directory(child, entry.path(), on_disk_too),
            };
            entries.insert(entry.file_name(), child);
        }
        let Node::Directory(directory) = &mut self.disk.nodes[id] else {
            unreachable!("only directories are listed");
        };
        directory.observe(entries, on_disk_too) | changed
    }
}

pub fn has_temporaries(directory: &Path) -> bool {
    let mut entries = std::fs::read_dir(directory).unwrap();
    entries.any(|entry| Name::of(&entry.unwrap().file_name()) == Name::Temporary)
}
