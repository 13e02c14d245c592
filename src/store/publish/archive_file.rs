//! An archive's file, which is made under a temporary name and appears whole.

use std::path::{Path, PathBuf};

use super::snapshot::access_within;
use super::workspace::{Workspace, place_of};
use crate::format::names::MANIFEST;
use crate::os::directory::{Directory, Staged};
use crate::os::file::StoreFile;
use crate::{Error, ErrorKind, Result};

pub struct ArchiveFile {
    pub workspace: Workspace,
    name: PathBuf,
}

impl ArchiveFile {
    /// The file will be no more open to others than `store` is.
    pub fn begin(store: &Directory, path: &Path, may_replace: bool) -> Result<Self> {
        let (parent, name) = place_of(path, "a file")?;
        let (directory_access, mut file_access) = access_within(store)?;
        file_access = file_access.behind(&directory_access);
        if let Some(existing) = parent.find(&name, false)? {
            require_replaceable(&existing, path, may_replace)?;
            file_access = file_access.and(&existing.access()?);
        }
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
    let refusal = |message| Err(Error::new(ErrorKind::AlreadyExists, message));
    if !existing.metadata()?.is_file() {
        return refusal(format!("{path:?} is a directory; name the file to make"));
    }
    let first_name = format!("{MANIFEST}\0");
    let start = existing.read_start(first_name.len() as u64)?;
    match may_replace || start.is_empty() || start == first_name.as_bytes() {
        true => Ok(()),
        false => refusal(format!(
            "{path:?} already exists and is not an earlier export; choose another path"
        )),
    }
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
