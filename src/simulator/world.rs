//! One process's run of a script: the hook that follows its system calls, and what it leaves.

use std::collections::BTreeMap;
use std::fmt;
use std::io;
use std::os::unix::fs::FileExt;
use std::panic::Location;

use super::action::Action;
use super::disk::{Disk, Loss, Node, ROOT};
use super::machine::Machine;
use super::promises::{Promises, Size};
use crate::os::seam::{Call, Kind};

#[derive(Clone)]
pub struct Moment {
    pub disk: Disk,
    pub promises: Promises,
    /// How many system calls its life had made.
    pub calls: usize,
    /// A call has failed, and the library has not yet returned the error.
    pub reacting: bool,
    /// Only one process has died, so an idle shared writer may have outlived it.
    pub may_have_survivor: bool,
    /// How it came about, for an objection.
    pub story: String,
}

impl Moment {
    pub fn first() -> Self {
        Self {
            disk: Disk::empty(),
            promises: Promises::default(),
            calls: 0,
            reacting: false,
            may_have_survivor: false,
            story: "an empty disk".into(),
        }
    }

    pub fn killed(&self) -> Self {
        let mut next = self.clone();
        // Only the process that gave a store its name can take it back after a failed sync, and
        // only if it lives that long.
        next.disk.shelter([ROOT], self.reacting);
        next.story += "; a kill";
        next
    }

    /// Killed, and the kernel has since dropped the pages that a failed flush left as clean.
    pub fn evicted(&self, mut loss: Loss) -> Self {
        let mut next = self.killed();
        next.disk.files().for_each(|file| file.evict(&mut loss));
        next.promises.forget_unsynced();
        next.may_have_survivor = false;
        next.story += "; an eviction";
        next
    }

    pub fn after_power_loss(&self, loss: Loss) -> Self {
        let mut promises = self.promises.clone();
        promises.forget_unsynced();
        Self {
            disk: self.disk.after_power_loss(loss),
            promises,
            calls: self.calls,
            reacting: false,
            may_have_survivor: false,
            story: format!("{}; a power loss", self.story),
        }
    }
}

/// A line of the library that flushes or re-dirties.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Site(pub &'static Location<'static>, pub Kind);

impl fmt::Debug for Site {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:?} at {}", self.1, self.0)
    }
}

/// Fails one system call, counted from the start of the life.
#[derive(Clone, Copy, Debug)]
pub struct Fault {
    pub call: usize,
    pub errno: i32,
}

/// Everything that decides how a life goes.
#[derive(Clone)]
pub struct Plan {
    pub start: Moment,
    pub size: Size,
    pub script: &'static [Action],
    pub fault: Option<Fault>,
    /// Left out, as if its line were deleted.
    pub removed: Option<Site>,
}

#[derive(Default)]
pub struct Life {
    /// From the fault on, if there is one.
    pub moments: Vec<Moment>,
    pub calls: Vec<(Action, Kind)>,
    /// Each site that was reached, and whether it had work to do.
    pub sites: Vec<(Site, bool)>,
    /// By the number of calls made.
    pub doubts: BTreeMap<usize, usize>,
    /// The errors that the user was given.
    pub errors: Vec<crate::Error>,
}

/// What another thread does in the middle of a call.
pub type Meanwhile = Box<dyn FnMut(&mut Promises)>;

/// What the user and the hook share.
pub struct World {
    pub machine: Machine,
    pub promises: Promises,
    pub action: Action,
    /// While this is so, no moment is recorded.
    pub promises_nothing: bool,
    /// Runs before and after each step.
    pub meanwhile: Option<Meanwhile>,
    pub life: Life,
    pub plan: Plan,
    /// Whether the disk differs from the last moment's.
    changed: bool,
}

impl World {
    pub fn new(plan: Plan) -> Self {
        Self {
            machine: Machine::start(plan.start.disk.clone()),
            promises: plan.start.promises.clone(),
            action: plan.script[0],
            promises_nothing: false,
            meanwhile: None,
            life: Life::default(),
            plan,
            changed: false,
        }
    }

    pub fn has_failed(&self) -> bool {
        (self.plan.fault).is_some_and(|fault| fault.call < self.life.calls.len())
    }

    pub fn story(&self) -> String {
        let Plan {
            start,
            size,
            script,
            ..
        } = &self.plan;
        let fault = self.plan.fault.and_then(|fault| {
            let call = self.life.calls.get(fault.call)?;
            Some(format!(" with {fault:?} in {call:?}"))
        });
        format!(
            "{};\n  {script:?} at {size:?}{}, up to call {} in {:?}",
            start.story,
            fault.unwrap_or_default(),
            self.life.calls.len(),
            self.action
        )
    }

    /// Records a moment, unless it is the same as the last.
    pub fn pause(&mut self) {
        self.changed |= self.machine.observe(false);
        let doubts = self.machine.disk.doubts();
        self.life
            .doubts
            .entry(self.life.calls.len())
            .or_insert(doubts);
        let last = self.life.moments.last();
        let reacting = self.has_failed() && self.life.errors.is_empty();
        let is_new = self.changed
            || last.is_none_or(|last| last.promises != self.promises || last.reacting != reacting);
        if is_new && !self.promises_nothing && (self.plan.fault.is_none() || self.has_failed()) {
            self.changed = false;
            self.life.moments.push(Moment {
                disk: self.machine.disk.clone(),
                promises: self.promises.clone(),
                calls: self.life.calls.len(),
                reacting,
                may_have_survivor: true,
                story: self.story(),
            });
        }
    }

    fn let_others_run(&mut self) {
        if let Some(meanwhile) = &mut self.meanwhile {
            meanwhile(&mut self.promises);
        }
    }

    pub fn intercept(
        &mut self,
        call: Call,
        caller: &'static Location<'static>,
    ) -> io::Result<bool> {
        let kind = Kind::of(&call);
        if !kind.changes_nothing() {
            self.let_others_run();
            self.pause();
        }
        let site = Site(caller, kind);
        let removed = self.plan.removed == Some(site);
        if kind == Kind::Redirty {
            let has_work = self.machine.disk.has_forgotten();
            self.life.sites.push((site, has_work));
            if !removed {
                self.apply(&call, true);
            }
            return Ok(removed);
        }

        // A removed flush keeps its number, so that a fault stays on the same call.
        let fault = (self.plan.fault).filter(|fault| fault.call == self.life.calls.len());
        self.life.calls.push((self.action, kind));
        if removed {
            return Ok(true);
        }
        let doubts = self.machine.disk.doubts();
        self.apply(&call, fault.is_none());
        if kind.is_flush() {
            let has_work = self.machine.disk.doubts() < doubts;
            self.life.sites.push((site, has_work));
            self.promises.relapses |= fault.is_some() && self.promises.damaged;
            self.changed |= has_work || fault.is_some();
            self.let_others_run();
            // A process may be killed before it has told anyone of the failure.
            if fault.is_some() {
                self.pause();
            }
        }
        match fault {
            Some(fault) => Err(io::Error::from_raw_os_error(fault.errno)),
            None => Ok(kind.is_flush()),
        }
    }

    /// Does to the model what reading the files will not show.
    fn apply(&mut self, call: &Call, succeeds: bool) {
        let (file, bytes) = match *call {
            Call::Sync(file) => (file, 0..usize::MAX),
            Call::Flush(file, ref bytes) | Call::MarkDirty(file, ref bytes) => {
                (file, bytes.clone())
            }
            Call::Write(file, offset, mut bytes) => {
                if !succeeds {
                    bytes = &bytes[..bytes.len() / 16 * 8];
                    file.write_all_at(bytes, offset).unwrap();
                }
                (file, offset as usize..offset as usize + bytes.len())
            }
            Call::WriteOut(file, ref bytes) if !succeeds => {
                if let Some(Node::File(node)) = self.machine.node(file) {
                    node.flush(bytes.clone(), false);
                }
                return;
            }
            _ => return,
        };
        match self.machine.node(file) {
            Some(Node::File(node)) if call.is_flush() => node.flush(bytes, succeeds),
            Some(Node::File(node)) => node.mark_dirty(bytes),
            Some(Node::Directory(node)) => node.sync(succeeds),
            None => {}
        }
    }
}
