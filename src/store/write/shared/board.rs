//! What shared writers keep in their roster's page. None of it outlives them.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::time::Duration;

use crate::Result;
use crate::format::log_file::LogFile;
use crate::os::roster::{Entrance, Member, Turn};
use crate::store::write::log::appender::Appender;
use crate::store::write::log::signals::Signals;

/// Change it with any of the indexes below, or with the fields of [`Appender`].
const LAYOUT: &[u8; 8] = b"EVBLSHR2";

const APPENDER: usize = Duty::Append as usize + 1;
const APPENDER_WORDS: usize = size_of::<Appender>() / 8;
const _: () = assert!(APPENDER + APPENDER_WORDS <= SIGNALS);

// These seldom change and each insert reads them, so they have cache lines of their own.
const SIGNALS: usize = 32;
const IS_SOUND: usize = 34;
const FAILED_FLUSHES: usize = 35;
const LOG_ID: usize = 36;

const DURABLE: usize = Duty::Flush as usize + 1;

/// What only one thread of all the writers may do at a time. Turns are taken in this order.
#[derive(Clone, Copy, PartialEq)]
pub enum Duty {
    /// Changing any file but the log.
    Chain = 64,
    Flush = 48,
    Append = 0,
}

pub struct Board {
    pub member: Member,
}

/// A turn that leaves the board unsound if a panic ends it.
pub struct DutyTurn<'a> {
    board: &'a Board,
    /// A writer that is dropped during a panic takes whole turns.
    was_panicking: bool,
    _turn: Turn<'a>,
}

impl Drop for DutyTurn<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        if std::thread::panicking() && !self.was_panicking {
            self.board.set_sound(false);
        }
    }
}

impl Board {
    /// The first writer finds the board unsound, and so starts with a recovery.
    pub fn join(entrance: Entrance, wait: Duration) -> Result<Self> {
        entrance.join(LAYOUT, wait).map(|member| Self { member })
    }

    #[inline(always)]
    fn word(&self, index: usize) -> &AtomicU64 {
        &self.member.words()[index]
    }

    #[inline(always)]
    pub fn turn(&self, duty: Duty) -> Result<DutyTurn<'_>> {
        self.turn_within(duty, self.member.wait)
    }

    #[inline(always)]
    pub fn turn_within(&self, duty: Duty, wait: Duration) -> Result<DutyTurn<'_>> {
        let turn = self.member.turn(duty as usize, wait)?;
        // A flush that was cut short has promised nothing, and the next one covers its records.
        if turn.was_abandoned && duty != Duty::Flush {
            self.set_sound(false);
        }
        Ok(DutyTurn {
            board: self,
            was_panicking: std::thread::panicking(),
            _turn: turn,
        })
    }

    /// Whether the appender describes the store's log, and no work on the chain was left half done.
    #[inline(always)]
    pub fn is_sound(&self) -> bool {
        self.word(IS_SOUND).load(Acquire) != 0
    }

    pub fn set_sound(&self, is_sound: bool) {
        self.word(IS_SOUND).store(is_sound.into(), SeqCst);
    }

    /// How many flushes of the log have failed. Each one poisons all who had joined before it.
    #[inline(always)]
    pub fn failed_flushes(&self) -> u64 {
        self.word(FAILED_FLUSHES).load(Acquire)
    }

    pub fn note_failed_flush(&self) {
        // In this order, whoever joins too late to be poisoned recovers the store.
        self.set_sound(false);
        self.word(FAILED_FLUSHES).fetch_add(1, SeqCst);
        // No writer is left that counts on the log's records, so that recovery takes them as they are.
        self.word(LOG_ID).store(0, SeqCst);
    }

    #[inline(always)]
    pub fn signals(&self) -> Signals<'_> {
        let words = self.member.words()[SIGNALS..].first_chunk();
        Signals(words.expect("the page is long enough"))
    }

    /// Every record before this position is on the disk, in the log or in the chain. Positions go on
    /// rising from one log to the next.
    #[inline(always)]
    pub fn durable(&self) -> u64 {
        self.word(DURABLE).load(Acquire)
    }

    pub fn set_durable(&self, position: u64) {
        self.word(DURABLE).store(position, Release);
    }

    /// Without the turn to append, its fields may be from different moments.
    #[inline(always)]
    pub fn appender(&self) -> Appender {
        let words: [u64; APPENDER_WORDS] =
            std::array::from_fn(|at| self.word(APPENDER + at).load(Relaxed));
        zerocopy::transmute!(words)
    }

    #[inline(always)]
    pub fn set_appender(&self, appender: Appender) {
        let values: [u64; APPENDER_WORDS] = zerocopy::transmute!(appender);
        for (word, value) in self.member.words()[APPENDER..].iter().zip(values) {
            // A store would take the cache line from the other processors even if it changed nothing.
            if word.load(Relaxed) != value {
                word.store(value, Relaxed);
            }
        }
    }

    /// Whether this is the log that the appender describes.
    #[inline(always)]
    pub fn is_about(&self, log: &LogFile) -> bool {
        self.word(LOG_ID).load(Relaxed) == log.id_word()
    }

    /// Sends the writers to a new log. The caller must have every turn.
    pub fn announce(&self, log: &LogFile, appender: Appender) {
        self.set_appender(appender);
        self.word(LOG_ID).store(log.id_word(), Relaxed);
        self.set_durable(appender.start);
        self.signals().set_unflushed_bits(false);
        self.signals().next_round();
        self.set_sound(true);
    }
}
