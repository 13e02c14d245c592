//! The writer's background thread. It starts with the first log, and ends when the writer closes.

use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::{Builder, JoinHandle};
use std::time::Duration;

use crate::os::with_signals_blocked;

#[derive(Default)]
pub struct Worker {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    thread: Option<JoinHandle<()>>,
    has_work: bool,
    is_stopping: bool,
}

impl Worker {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Starts a thread that runs `body`, unless there is one. Returns false if that fails.
    pub fn start(&self, body: impl FnOnce() + Send + 'static) -> bool {
        // The crash simulator follows one thread, and does the chores on that.
        #[cfg(test)]
        if crate::os::seam::is_hooked() {
            return true;
        }
        let mut state = self.state();
        if state.thread.is_none() && !state.is_stopping {
            let builder = Builder::new().name("everbloom".into());
            state.thread = with_signals_blocked(|| builder.spawn(body)).ok();
        }
        state.thread.is_some()
    }

    pub fn call(&self) {
        self.state().has_work = true;
        self.changed.notify_one();
    }

    /// For the thread: waits for a [`call`](Self::call). Returns false when it is time to end.
    pub fn wait(&self) -> bool {
        self.wait_at_most(Duration::MAX)
    }

    pub fn wait_at_most(&self, limit: Duration) -> bool {
        let is_idle = |state: &mut State| !state.has_work && !state.is_stopping;
        let waited = (self.changed).wait_timeout_while(self.state(), limit, is_idle);
        let (mut state, _) = waited.unwrap_or_else(PoisonError::into_inner);
        state.has_work = false;
        !state.is_stopping
    }

    pub fn has_thread(&self) -> bool {
        self.state().thread.is_some()
    }

    pub fn is_stopping(&self) -> bool {
        self.state().is_stopping
    }

    /// Waits for the thread to finish what it is doing, and to end.
    pub fn stop(&self) {
        let mut state = self.state();
        state.is_stopping = true;
        let thread = state.thread.take();
        drop(state);
        self.changed.notify_one();
        // A panic has poisoned the locks that the thread held, and so the writer.
        let _ = thread.map(JoinHandle::join);
    }
}
