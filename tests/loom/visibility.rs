//! Why `Tail` in `src/store/write/tail.rs` has a full fence before it unlocks.
//!
//! That file sets bits with inline assembly and leaves the fence out on x86-64, so loom cannot run
//! it. This model repeats its steps on other processors, and `tests/trust/threads.rs` tests the real code.

use std::rc::Rc;

use loom::sync::Mutex;
use loom::sync::atomic::AtomicBool;

use crate::atomic::Ordering::{Relaxed, SeqCst};
use crate::atomic::fence;
use crate::spawn;

#[derive(Default)]
struct Shared {
    tail_lock: Mutex<()>,
    bit: AtomicBool,
    asked: AtomicBool,
}

/// If the question had not been put when the insert returned, the answer must be "present".
pub fn a_key_is_visible_before_its_insert_returns() {
    let shared = Rc::new(Shared::default());
    let inserter = spawn(&shared, |shared| {
        let tail = shared.tail_lock.lock().unwrap();
        shared.bit.store(true, Relaxed);
        fence(SeqCst);
        drop(tail);
        !shared.asked.load(Relaxed)
    });
    shared.asked.store(true, Relaxed);
    fence(SeqCst);
    let is_found = shared.bit.load(Relaxed);
    let returned_first = inserter.join().unwrap();
    assert!(is_found || !returned_first);
}
