//! The file after a tail that is not sealed. Only an unfinished growth should have left one.

use crate::disk::directory::Directory;
use crate::disk::filter_file::FilterFile;
use crate::disk::header::{State, Status};
use crate::disk::names;
use crate::disk::record::Identity;
use crate::filter::kernel::Kernel;
use crate::{Error, ErrorKind, Result};

#[derive(Clone, Copy, PartialEq)]
pub enum Spare {
    Missing,
    /// As growth made it.
    Unused,
    Used,
    /// Its header, length or state is wrong.
    Unreadable,
}

impl Spare {
    pub fn find(
        directory: &Directory,
        identity: &Identity,
        index: usize,
        kernel: Kernel,
    ) -> Result<Self> {
        let Some(file) = directory.find(names::sub_filter(index), false)? else {
            return Ok(Self::Missing);
        };
        match FilterFile::open(file, identity, index, kernel, false).and_then(|file| file.status())
        {
            Ok(status) if status == Status::unused(State::Open) => Ok(Self::Unused),
            Ok(_) => Ok(Self::Used),
            Err(error) if error.kind() == ErrorKind::Damaged => Ok(Self::Unreadable),
            Err(error) => Err(error),
        }
    }

    /// What is wrong with it. No repair helps, since none can tell whether the tail is the true one.
    pub fn problem(self) -> Option<&'static str> {
        match self {
            Self::Missing | Self::Unused => None,
            Self::Used => Some(
                "it has been used, but the file before it is not sealed, so one of the two is from \
                 another time; put the right file back",
            ),
            Self::Unreadable => Some(
                "it is unreadable, and the file before it is not sealed; unless that one is an \
                 older copy, this one has no keys, so delete it",
            ),
        }
    }

    pub fn require_harmless(self, directory: &Directory, index: usize) -> Result<()> {
        self.problem().map_or(Ok(()), |problem| {
            let path = directory.path_of(names::sub_filter(index));
            Err(Error::new(
                ErrorKind::Damaged,
                format!("{path:?} is damaged: {problem}"),
            ))
        })
    }
}
