//! An archive's file, which is made under a temporary name and appears whole.

use std::path::{Path, PathBuf};

use super::snapshot::access_within;
use super::workspace::{Workspace, place_of};
use crate::format::archive::BLOCK_BYTES;
use crate::format::manifest;
use crate::format::names::MANIFEST;
use crate::os::directory::{Directory, Staged};
use crate::os::file::StoreFile;
use crate::{Error, ErrorKind, Result};

pub struct ArchiveFile {
    pub workspace: Workspace,
    name: PathBuf,
}

impl ArchiveFile {
    /// The file gets the owner and permissions of the one that it replaces. A new one gets what `cp`
    /// would give it, less what the directory of `store` forbids.
    pub fn begin(store: &Directory, path: &Path, may_replace: bool) -> Result<Self> {
        if path.as_os_str().as_encoded_bytes().ends_with(b"/") {
            return Err(is_a_directory(path));
        }
        if path.is_symlink() && !path.exists() {
            let problem = "is a link to nothing; name the file to make";
            return Err(Error::invalid(format!("{path:?} {problem}")));
        }
        let (parent, name) = place_of(path, "a file")?;
        let (directory_access, file_access) = access_within(store)?;
        let file_access = match parent.find(&name, false)? {
            Some(existing) => {
                require_replaceable(&existing, path, may_replace)?;
                existing.access()?
            }
            None => file_access.behind(&directory_access),
        };
        let workspace = Workspace::begin(parent, path, &directory_access, file_access)?;
        Ok(Self { workspace, name })
    }

    /// Durably gives a finished file of the workspace its name.
    pub fn commit(self, archive: Staged) -> Result<()> {
        let Workspace {
            parent, temporary, ..
        } = &self.workspace;
        let workspace = temporary.as_ref().expect("the workspace keeps its name");
        archive.file.sync()?;
        parent.place_from(workspace, archive, &self.name)?;
        parent.sync()
    }
}

/// An earlier export is replaced without being asked, as is an empty file such as `mktemp` makes.
fn require_replaceable(existing: &StoreFile, path: &Path, may_replace: bool) -> Result<()> {
    if !existing.metadata()?.is_file() {
        return Err(is_a_directory(path));
    }
    let start = existing.read_start(2 * BLOCK_BYTES as u64)?;
    // Other programs' archives may start with a file of that name too.
    let is_export = start.starts_with(format!("{MANIFEST}\0").as_bytes())
        && (start.get(BLOCK_BYTES..)).is_some_and(|first| first.starts_with(manifest::MAGIC));
    if may_replace || start.is_empty() || is_export {
        return Ok(());
    }
    let message =
        format!("{path:?} already exists and is not an earlier export; choose another path");
    Err(Error::new(ErrorKind::AlreadyExists, message))
}

fn is_a_directory(path: &Path) -> Error {
    Error::invalid(format!("{path:?} is a directory; name the file to make"))
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use crate::os::seam::{Kind, unobserved, with_hook};
    use crate::{Options, ShipOptions, Writer, export};

    #[test]
    fn the_file_is_flushed_before_it_is_named_and_its_name_after() {
        let place = tempfile::tempdir().unwrap();
        let [store, file] = ["store", "file"].map(|name| place.path().join(name));
        let options = Options::new().error_rate(0.01).capacity(10);
        unobserved(|| Writer::create(&store, &options).unwrap().close().unwrap());
        let (sender, calls) = mpsc::channel();
        with_hook(
            Box::new(move |call, _| {
                sender.send(Kind::of(&call)).unwrap();
                Ok(call.is_flush())
            }),
            || export(&store, &file, &ShipOptions::new(), |_, _| ()).unwrap(),
        );
        let last = [
            Kind::Write,
            Kind::FlushFile,
            Kind::Rename,
            Kind::FlushDirectory,
        ];
        let calls: Vec<_> = calls
            .into_iter()
            .filter(|kind| last.contains(kind))
            .collect();
        assert!(calls.ends_with(&last), "{calls:?}");
    }
}
