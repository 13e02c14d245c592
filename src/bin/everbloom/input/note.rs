//! The key options that a store has noted, and what they mean for a run.
//!
//! A note is the options as they would be typed in a shell, or `whole lines`.

use std::mem::discriminant;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use clap::{Args, Command, FromArgMatches};
use everbloom::{Reader, Stats, Writer};

use super::options::{KeyOptions, Parts, WHOLE_LINES};
use crate::warning;

/// `None` for a note that a later release or another program wrote.
pub(super) fn parse(note: &str) -> Option<KeyOptions> {
    let words = match note {
        WHOLE_LINES => Vec::new(),
        _ => shlex::split(note)?,
    };
    let command = KeyOptions::augment_args(Command::new("note").no_binary_name(true));
    KeyOptions::from_arg_matches(&command.try_get_matches_from(words).ok()?).ok()
}

/// The note, with anything that a terminal would obey escaped.
pub fn printable(note: &str) -> String {
    let escape = |character: char| match character.is_control() {
        true => character.escape_debug().to_string(),
        false => character.to_string(),
    };
    note.chars().map(escape).collect()
}

/// Takes over the store's `--quotes` or `--no-quotes`, unless the run has its own. Returns whether
/// a key in quotes is ambiguous, as it is in a store that release 0.1 may have filled.
pub fn settle_quotes(options: &mut KeyOptions, store: &Stats) -> bool {
    if options.given_quotes().is_some() || !options.is_table() {
        return false;
    }
    let Some(note) = &store.key_options else {
        return store.keys > 0 && !options.has_header();
    };
    if let Some(noted) = parse(note)
        && noted.delimiter() == options.delimiter()
        && discriminant(&noted.parts()) == discriminant(&options.parts())
        && let Some(quotes) = noted.given_quotes()
    {
        options.set_quotes(quotes);
    }
    false
}

/// How a run of lookups treats quotes. It splits each record once, so all of its stores must want the
/// same, or one of them would be asked for the wrong key.
pub struct Quoting {
    given: KeyOptions,
    /// The first store, and whether quotes are honoured for it.
    first: Option<(PathBuf, bool)>,
    refuses_quoted_keys: bool,
}

impl Quoting {
    pub(super) fn new(given: KeyOptions) -> Self {
        Self {
            given,
            first: None,
            refuses_quoted_keys: false,
        }
    }

    /// Fails if a run with only this store would treat quotes otherwise than one with the first.
    pub fn agree_with(&mut self, path: &Path, reader: &Reader) -> Result<()> {
        // Statistics take time in step with the store's size, so they are fetched only if needed.
        if !self.given.is_table() || self.given.given_quotes().is_some() {
            return Ok(());
        }
        let mut options = self.given.clone();
        self.refuses_quoted_keys |= settle_quotes(&mut options, &reader.stats()?);
        let own = options.honours_quotes();
        let (first, quotes) = self.first.get_or_insert_with(|| (path.into(), own));
        let flag = |quotes| if quotes { "--quotes" } else { "--no-quotes" };
        ensure!(
            own == *quotes,
            "the store that is now at {path:?} needs {}, but this run took {} for the one at \
             {first:?}, and would miss keys; check each store in a run of its own, or give one of \
             the two options if no key has quotes",
            flag(own),
            flag(*quotes),
        );
        Ok(())
    }

    /// Like [`settle_quotes`].
    pub(super) fn apply_to(&self, options: &mut KeyOptions) -> bool {
        if let Some((_, quotes)) = self.first {
            options.set_quotes(quotes);
        }
        self.refuses_quoted_keys
    }
}

/// Whether a writing run is to note its options. A store without keys takes any, so that a mistyped
/// first run leaves no trace. One with keys of unknown origin takes only a decision on quotes.
pub fn is_due(options: &KeyOptions, store: &Stats) -> bool {
    match &store.key_options {
        Some(note) => store.keys == 0 && *note != options.to_string(),
        None => store.keys == 0 || options.given_quotes().is_some(),
    }
}

/// The key options of a shared writer. A store that is still empty may be about to get another writer's
/// keys, so its note is never replaced. A mistyped run leaves none, since it gets no key to note it for.
pub struct SharedNote {
    options: KeyOptions,
    is_due: bool,
    has_warned: bool,
}

impl SharedNote {
    /// `store` is as it was when the run began.
    pub(super) fn new(options: KeyOptions, store: &Stats) -> Self {
        Self {
            is_due: store.key_options.is_none() && is_due(&options, store),
            has_warned: warning(&options, store, store.keys > 0).is_some(),
            options,
        }
    }

    /// Notes the options, or warns if another run's were first and are unlike them.
    pub fn before_first_key(self, writer: &Writer) -> Result<()> {
        if self.is_due {
            writer.offer_key_options(&self.options.to_string())?;
        }
        if !self.has_warned
            && let Some(message) = warning(&self.options, &writer.stats()?, true)
        {
            warning::print(&message);
        }
        Ok(())
    }
}

/// A warning, if the run's keys are unlike the store's. Unless the note `is_binding`, only forgetting
/// all options counts.
pub fn warning(options: &KeyOptions, store: &Stats, is_binding: bool) -> Option<String> {
    let note = store.key_options.as_deref()?;
    let given = options.to_string();
    let was_forgotten = given == WHOLE_LINES && note != WHOLE_LINES;
    let differs = is_binding && parse(note).is_some_and(|noted| changes_keys(&noted, options));
    (was_forgotten || differs).then(|| {
        format!(
            "the store was made with {}, but this run uses {}; if that gives other keys, repeats \
             will pass for new",
            printable(note),
            printable(&given),
        )
    })
}

fn changes_keys(one: &KeyOptions, other: &KeyOptions) -> bool {
    use Parts::{Columns, Fields, JsonFields, Whole};
    one.trim != other.trim
        || match (one.parts(), other.parts()) {
            (Whole, Whole) => false,
            (Whole, _) | (_, Whole) => true,
            (Fields(_), Fields(_)) | (Columns(_), Columns(_)) | (JsonFields(_), JsonFields(_)) => {
                let quotes_differ = one.honours_quotes() != other.honours_quotes();
                one.parts() != other.parts()
                    || quotes_differ && one.delimiter() == other.delimiter()
            }
            // The same ids may come as a column on one day and as a JSON field on the next.
            (one, other) => one.count() != other.count(),
        }
}
