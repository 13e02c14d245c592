//! What a failed run has left in the store and the output, which decides how to try again.

use std::io;
use std::path::PathBuf;

use crate::failure::Noted;
use crate::text;

/// What would be left if the run failed now.
pub enum Aftermath {
    /// The run has recorded no key and left no line.
    Nothing,
    /// It has recorded no key, and has taken its lines back.
    CutBack,
    /// It has recorded no key, but its lines are still in the output for this reason.
    NotCutBack(io::Error),
    /// It has written and recorded this many lines as it went.
    Recorded(u64),
    /// After recording this many lines it has written more, some of which may be recorded too.
    RecordingMore(u64),
    /// Its redirected output is complete, and any number of the keys may be recorded.
    Recording,
    /// Its `--output` file is complete, and the next run will record any keys that are missing.
    Published(PathBuf),
}

impl Aftermath {
    /// Adds to `cause` a note of what the user must know.
    pub fn add_to(self, cause: anyhow::Error) -> anyhow::Error {
        let note = match self {
            Self::Nothing | Self::Recorded(0) => return cause,
            Self::CutBack => "nothing was recorded, and the output was cut back".to_owned(),
            Self::NotCutBack(reason) => format!(
                "nothing was recorded, but the output was not cut back ({reason}); remove this \
                 run's lines from it, or a retry will repeat them"
            ),
            Self::Recorded(lines) => format!(
                "this run wrote and recorded {}, which no later run will print; keep the output, \
                 and have the retry append to it (>>)",
                text::counted(lines, "line"),
            ),
            Self::RecordingMore(lines) => format!(
                "this run recorded at least {}, and wrote more that a retry may repeat; keep the \
                 output, and have the retry append to it (>>)",
                text::counted(lines, "line"),
            ),
            Self::Recording => "the output is complete, and some or all of its lines are \
                                recorded; keep it, and `everbloom add` the same input to record \
                                the rest"
                .to_owned(),
            Self::Published(path) => format!(
                "{path:?} is complete; keep it, and run the same command again to finish \
                 recording its lines"
            ),
        };
        Noted { cause, note }.into()
    }
}
