//! Who may use a new file or directory.

use std::fs::{File, Metadata};
use std::io::{self, ErrorKind::PermissionDenied};
use std::os::unix::fs::MetadataExt;

use super::sys;

#[derive(Clone, Debug)]
pub struct Access {
    mode: u32,
    /// With a model, the mode is exact. Without, the umask applies.
    model: Option<Model>,
}

#[derive(Clone, Debug)]
struct Model {
    user: u32,
    group: u32,
    /// If not, a new file has the group only if it gets it from its creator or its directory.
    may_set_group: bool,
    /// If there is one, the mode's group bits are its mask, and not the group's rights.
    acl: Vec<u8>,
}

impl Access {
    /// Whatever the umask allows.
    pub const DEFAULT: Self = Self {
        mode: 0o777,
        model: None,
    };

    /// For its owner alone.
    pub const PRIVATE: Self = Self {
        mode: 0o700,
        model: None,
    };

    /// No wider than `model` or the umask, as `cp` would make it, and always open to its owner.
    pub fn within(model: &Metadata) -> Self {
        Self {
            mode: model.mode() & 0o3777 | 0o700,
            model: None,
        }
    }

    /// No wider than `other` either.
    pub fn and(self, other: &Self) -> Self {
        let mode = self.mode & other.mode;
        Self { mode, ..self }
    }

    /// For a file that leaves its directory: closed to those who could not enter that.
    pub fn behind(mut self, directory: &Self) -> Self {
        for (search, class) in [(0o010, 0o070), (0o001, 0o007)] {
            if directory.mode & search == 0 {
                self.mode &= !class;
            }
        }
        self
    }

    /// The same as `model`, and always open to its owner.
    pub(super) fn same_as(model: &File) -> io::Result<Self> {
        let metadata = sys::metadata(model)?;
        Ok(Self {
            model: Some(Model {
                user: metadata.uid(),
                group: metadata.gid(),
                may_set_group: true,
                acl: sys::acl(model)?,
            }),
            ..Self::within(&metadata)
        })
    }

    /// For a file outside the store, which cannot get its group from the store's setgid directory. A
    /// seccomp filter may kill a process that sets the group, so under one the file does without.
    pub(super) fn outside_the_store(mut self) -> Self {
        if let Some(model) = &mut self.model {
            model.may_set_group = !sys::is_sandboxed();
        }
        self
    }

    pub(super) fn for_file(&self) -> Self {
        Self {
            mode: self.mode & 0o666,
            ..self.clone()
        }
    }

    /// The mode to create with. Whoever opened the file before it had its group would keep it open.
    pub(super) fn first_mode(&self) -> u32 {
        match self.model {
            Some(_) => self.mode & 0o700,
            None => self.mode,
        }
    }

    /// Gives a new file its model's owner and permissions, as far as the file system lets it.
    pub(super) fn apply(&self, file: &File) -> io::Result<()> {
        let Some(model) = &self.model else {
            return Ok(());
        };
        let before = sys::metadata(file)?;
        let has_group = (model.may_set_group || before.gid() == model.group)
            && sys::set_group(file, &before, model.group);
        match self.set_permissions(file, model, has_group) {
            // SMB and FAT may refuse. The file was created for its owner alone, so it stays as
            // private as this file system can make it.
            Err(cause) if cause.kind() == PermissionDenied || sys::is_unsupported(&cause) => {}
            result => result?,
        }
        // Last, since the permissions of another user's file may not be ours to set.
        sys::set_user(file, &before, model.user);
        Ok(())
    }

    /// Without the model's group, the file's own gets no more than everyone does.
    fn set_permissions(&self, file: &File, model: &Model, has_group: bool) -> io::Result<()> {
        let others = self.mode & 0o007;
        let mut acl = model.acl.clone();
        if !has_group {
            limit_owning_group(&mut acl, others as u8);
        }
        let has_acl = sys::set_acl(file, &acl)?;
        let mode = match has_acl || has_group && acl.is_empty() {
            true => self.mode,
            false => self.mode & (!0o070 | others << 3),
        };
        sys::set_mode(file, mode)
    }
}

/// A list is a `u32` version, then entries of a `u16` tag, `u16` rights and a `u32` id.
fn limit_owning_group(acl: &mut [u8], limit: u8) {
    const OWNING_GROUP: u8 = 0x04;
    for entry in acl.rchunks_exact_mut(8) {
        if let [OWNING_GROUP, 0, rights, ..] = entry {
            *rights &= limit;
        }
    }
}
