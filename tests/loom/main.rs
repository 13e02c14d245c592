//! Checks the lock-free code with loom, which runs each model under every interleaving, and lets
//! loads see the stale values that a weakly ordered processor such as arm64 could give them.
//!
//! The library's own source files are compiled here, against the stand-in `atomic` module. In the
//! models, one word stands for a whole page.

mod atomic;
mod growth;
mod pending;
mod syncing;
mod verifying;
mod visibility;

#[allow(dead_code, unused_imports)]
#[path = "../../src"]
mod library {
    #[path = "store/write/dirty_pages.rs"]
    pub mod dirty_pages;
    #[path = "store/chain/growing_list.rs"]
    pub mod growing_list;
    #[path = "format/live_words.rs"]
    pub mod live_words;
    #[path = "store/chain/pending_index.rs"]
    pub mod pending_index;
    #[path = "store/chain/verified_pages.rs"]
    pub mod verified_pages;
}

use std::rc::Rc;

macro_rules! check {
    ($($model:path),+ $(,)?) => {$(
        println!("model {}", stringify!($model));
        loom::model($model);
    )+};
}

fn main() {
    check!(
        growth::every_item_below_the_length_is_whole,
        growth::racing_threads_agree_on_each_item,
        pending::an_entry_comes_with_its_record,
        pending::a_key_that_has_left_the_index_is_in_the_chain,
        pending::a_sweep_spares_an_entry_that_is_added_meanwhile,
        pending::an_entry_that_overflows_during_a_sweep_is_found,
        pending::an_entry_that_has_overflowed_is_found_during_a_sweep,
        pending::racing_threads_add_each_entry_once,
        syncing::no_change_is_lost_by_a_racing_sync,
        syncing::a_copy_of_a_page_never_lags_its_entry,
        syncing::a_closed_state_comes_with_its_own_count,
        verifying::a_page_that_its_verifier_changes_is_not_damaged,
        verifying::a_page_that_a_third_thread_changes_is_not_damaged,
        verifying::racing_verifiers_count_a_page_once,
        visibility::a_key_is_visible_before_its_insert_returns,
    );
}

/// Runs `work` on a new thread of the model. Those share one real thread, so an `Rc` is enough.
fn spawn<S: 'static, T: 'static>(
    shared: &Rc<S>,
    work: impl FnOnce(&S) -> T + 'static,
) -> loom::thread::JoinHandle<T> {
    let shared = shared.clone();
    loom::thread::spawn(move || work(&shared))
}
