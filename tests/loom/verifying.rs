//! Threads that share a writer race to verify a page, while one of them already changes it.

use std::rc::Rc;

use crate::atomic::AtomicU64;
use crate::atomic::Ordering::Relaxed;
use crate::library::verified_pages::VerifiedPages;
use crate::spawn;

/// A writer's tail. Its first page matches its checksum only until it is changed.
struct Tail {
    page: AtomicU64,
    verified: VerifiedPages,
}

impl Tail {
    fn new(pages: u64) -> Rc<Self> {
        Rc::new(Self {
            page: AtomicU64::new(0),
            verified: VerifiedPages::none_of(pages).unwrap(),
        })
    }

    /// The steps of `SubFilter::verify_line`.
    fn look_up(&self) {
        let verified = &self.verified;
        let is_sound = || self.page.load(Relaxed) == 0;
        let is_usable = verified.has_all() || verified.has(0) || verified.verify(0, is_sound);
        assert!(is_usable, "a sound page was reported as damaged");
    }

    /// The steps of `Tail::set`.
    fn insert(&self) {
        self.look_up();
        self.verified.before_changing();
        self.page.store(1, Relaxed);
    }
}

fn race(pages: u64, calls: &[fn(&Tail)]) -> Rc<Tail> {
    let tail = Tail::new(pages);
    let threads: Vec<_> = calls.iter().map(|&call| spawn(&tail, call)).collect();
    for thread in threads {
        thread.join().unwrap();
    }
    tail
}

pub fn a_page_that_its_verifier_changes_is_not_damaged() {
    race(2, &[Tail::insert, Tail::look_up]);
}

/// With one page, the inserter may learn of the verification from `has_all` and not from the flag.
pub fn a_page_that_a_third_thread_changes_is_not_damaged() {
    race(1, &[Tail::look_up, Tail::insert, Tail::look_up]);
}

/// Otherwise the other page would be used without a check.
pub fn racing_verifiers_count_a_page_once() {
    assert!(!race(2, &[Tail::look_up, Tail::look_up]).verified.has_all());
}
