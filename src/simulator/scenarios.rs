//! The scripts that the tests share.

use super::action::Action::{self, *};
use super::action::Harm::*;
use super::promises::Size;
use super::world::{Moment, Plan};

/// A handful of keys, so that each page and word matters.
const TINY: Size = Size {
    error_rate: 0.01,
    capacity: 20,
    is_window: false,
};
/// Several pages, with each key on several of them.
const SPARSE: Size = Size {
    error_rate: 1e-15,
    capacity: 800,
    is_window: false,
};
/// Many acknowledged keys are skipped as false positives, and rest on other keys' bits.
const CROWDED: Size = Size {
    error_rate: 0.5,
    capacity: 6000,
    is_window: false,
};

pub struct Scenario {
    pub size: Size,
    /// Run beforehand, without a crash.
    setup: &'static [Action],
    script: &'static [Action],
    /// What the next process may do, after a crash at any moment of the script.
    pub sequels: &'static [&'static [Action]],
}

const LIFETIME: &[Action] = &[
    Open,
    Insert(30),
    Sync,
    Insert(20),
    Bookmark,
    BusySync,
    Insert(10),
    Close,
    Open,
    Insert(90),
    Bookmark,
    SetCap,
    Insert(20),
    Close,
];
/// Syncs before it adds any keys, then grows.
const RESUME: &[Action] = &[Open, Sync, Insert(5), Bookmark, Insert(130), Sync, Close];
const BRIEFLY: &[Action] = &[Open, Insert(10), Bookmark, Close];
const CLOSED: &[Action] = &[Open, Insert(150), Bookmark, Close];
const LEFT_OPEN: &[Action] = &[Open, Insert(150), Bookmark, Insert(20)];

const fn writing(size: Size) -> Scenario {
    Scenario {
        size,
        setup: &[],
        script: LIFETIME,
        sequels: &[RESUME],
    }
}

/// Large enough that its second sub-filter gets a larger log than its first.
const WIDE: Size = Size {
    error_rate: 1e-15,
    capacity: 5600,
    is_window: false,
};

const LOGGED_LIFETIME: &[Action] = &[
    Open,
    Insert(10),
    StartLog,
    Insert(15),
    Bookmark,
    Insert(20),
    BusyCheckpoint,
    Bookmark,
    Insert(75),
    Sync,
    Chores,
    Insert(10),
    Bookmark,
    Insert(5),
    Close,
];
const LEFT_LOGGING: &[Action] = &[
    Open,
    Insert(150),
    Close,
    StartLog,
    Insert(20),
    Bookmark,
    Insert(5),
];
/// Stops its log and starts another.
const RESUME_LOGGING: &[Action] = &[
    Open,
    StartLog,
    Insert(5),
    Bookmark,
    SetCap,
    Insert(5),
    StartLog,
    Insert(5),
    Sync,
];

const fn logging(size: Size) -> Scenario {
    Scenario {
        size,
        setup: &[Open, Close],
        script: LOGGED_LIFETIME,
        sequels: &[BRIEFLY, RESUME_LOGGING],
    }
}

const SHARED_LIFETIME: &[Action] = &[
    Share,
    Insert(10),
    Insert(15),
    Bookmark,
    Insert(20),
    BusyCheckpoint,
    Bookmark,
    Insert(75),
    Sync,
    Chores,
    Insert(10),
    SetCap,
    Bookmark,
    Insert(5),
    Close,
];
/// Syncs before it adds any keys, and then needs the chain.
const RESUME_SHARING: &[Action] = &[Share, Sync, Insert(5), Bookmark, BusyCheckpoint, Close];

const fn sharing(size: Size) -> Scenario {
    Scenario {
        size,
        setup: &[],
        script: SHARED_LIFETIME,
        sequels: &[RESUME_SHARING, BRIEFLY],
    }
}

const WINDOW: Size = Size {
    error_rate: 1e-12,
    capacity: 400,
    is_window: true,
};
/// The first generation is dropped at the third advance.
const TURNING: &[Action] = &[
    Insert(20),
    Advance,
    Insert(20),
    Bookmark,
    Advance,
    Sync,
    Insert(10),
    Advance,
    SetCap,
    Insert(5),
    Close,
];
const TURNED: &[Action] = &[Insert(20), Advance, Insert(20), Bookmark, Close];
const RESUME_TURNING: &[Action] = &[Open, Sync, Advance, Insert(5), Bookmark];

const fn turning(setup: &'static [Action], script: &'static [Action]) -> Scenario {
    Scenario {
        size: WINDOW,
        setup,
        script,
        sequels: &[RESUME_TURNING],
    }
}

const fn shipping(size: Size, setup: &'static [Action], script: &'static [Action]) -> Scenario {
    Scenario {
        size,
        setup,
        script,
        sequels: &[BRIEFLY, &[Build]],
    }
}

const fn repairing(size: Size, setup: &'static [Action], script: &'static [Action]) -> Scenario {
    Scenario {
        size,
        setup,
        script,
        sequels: &[BRIEFLY, &[Repair, Insert(10), Close]],
    }
}

pub const SCENARIOS: &[Scenario] = &[
    writing(TINY),
    writing(SPARSE),
    writing(CROWDED),
    logging(TINY),
    logging(SPARSE),
    logging(CROWDED),
    Scenario {
        size: WIDE,
        setup: &[Open, Insert(98), Close],
        script: &[StartLog, Insert(3), BusyCheckpoint, Insert(1), Bookmark],
        sequels: &[BRIEFLY],
    },
    sharing(SPARSE),
    sharing(CROWDED),
    // The log is replaced by a larger one.
    Scenario {
        size: WIDE,
        setup: &[Open, Insert(98), Close],
        script: &[Share, Insert(3), Chores, Insert(1), Bookmark],
        sequels: &[&[Share, Insert(1), Sync]],
    },
    turning(&[], TURNING),
    turning(
        &[Insert(5), StartLog],
        &[Insert(5), StartLog, Insert(5), Advance, Insert(5), Sync],
    ),
    turning(TURNED, &[OpenCopy, Insert(5), Sync]),
    turning(&[], &[Snapshot]),
    turning(&[], &[Import]),
    Scenario {
        size: WINDOW,
        setup: &[Open, Close],
        script: &[
            Share,
            Insert(10),
            Advance,
            Insert(10),
            Bookmark,
            Advance,
            Sync,
            Close,
        ],
        sequels: &[&[Share, Sync, Insert(5), Bookmark]],
    },
    repairing(WINDOW, TURNED, &[Harm(NoList), Repair]),
    repairing(WINDOW, TURNED, &[Harm(NoClock), Repair]),
    repairing(WINDOW, TURNED, &[Harm(NoManifest), Repair]),
    shipping(SPARSE, &[], &[SnapshotOfLog]),
    repairing(SPARSE, LEFT_LOGGING, &[Harm(Pages), Repair]),
    repairing(
        TINY,
        &[Open, StartLog, Insert(50), Bookmark],
        &[Harm(State), Repair],
    ),
    // The transaction has more keys than the tail has room for.
    Scenario {
        size: SPARSE,
        setup: &[Open, Insert(50), Close],
        script: &[Open, Transaction, Close],
        sequels: &[&[Open, Transaction, Close]],
    },
    shipping(SPARSE, &[], &[Snapshot]),
    shipping(CROWDED, CLOSED, &[Snapshot]),
    shipping(TINY, CLOSED, &[Import]),
    shipping(TINY, &[], &[Merge]),
    shipping(TINY, &[], &[CreateLike]),
    shipping(CROWDED, &[], &[Build]),
    shipping(TINY, LEFT_OPEN, &[Build]),
    repairing(SPARSE, LEFT_OPEN, &[Harm(Pages), Repair]),
    repairing(CROWDED, CLOSED, &[Harm(Pages), Repair]),
    repairing(TINY, CLOSED, &[Harm(State), Repair]),
    repairing(SPARSE, CLOSED, &[Harm(Cut), Repair]),
    repairing(
        TINY,
        &[Open, Insert(50), Bookmark],
        &[Harm(Emptied), Repair],
    ),
    repairing(TINY, CLOSED, &[Harm(Litter), Repair]),
    repairing(TINY, LEFT_OPEN, &[Harm(NoManifest), Repair]),
    repairing(TINY, CLOSED, &[Harm(NoBookmark), Repair]),
    repairing(TINY, CLOSED, &[Harm(SlotEnd), Repair, Bookmark]),
    // Lost bits show only against an entry that the sync has taken to the disk.
    repairing(
        SPARSE,
        &[Open, Close],
        &[Insert(50), Sync, Harm(Pages), Repair],
    ),
    Scenario {
        size: TINY,
        setup: CLOSED,
        script: &[OpenCopy, Insert(10), Sync, Close],
        sequels: &[BRIEFLY],
    },
    // Damage or a copy on top of a crash in the middle of growth.
    Scenario {
        size: TINY,
        setup: &[Open, Insert(100), Close],
        script: &[Insert(10)],
        sequels: &[
            &[Harm(State), Repair],
            &[Harm(NoManifest), Repair],
            &[OpenCopy, Insert(10)],
        ],
    },
];

impl Scenario {
    pub fn plan(&self, start: Moment, script: &'static [Action]) -> Plan {
        Plan {
            start,
            size: self.size,
            script,
            fault: None,
            removed: None,
        }
    }

    pub fn first_life(&self) -> Plan {
        let mut start = Moment::first();
        if !self.setup.is_empty() {
            let mut setup = self.plan(start, self.setup).live().unwrap();
            start = setup.moments.pop().unwrap().killed();
        }
        self.plan(start, self.script)
    }
}

#[test]
fn a_crowded_store_skips_many_of_its_keys() {
    let life = writing(CROWDED).first_life().live().unwrap();
    let last = life.moments.last().unwrap();
    let machine = super::machine::Machine::start(last.disk.clone());
    let stats = crate::Reader::open(machine.store())
        .unwrap()
        .stats()
        .unwrap();
    let skipped = last.promises.stores[0].synced - stats.keys;
    assert!(skipped > 500, "{skipped}");
    assert_eq!(stats.sub_filters.len(), 2);
}
