//! The life of a handle: opening, sharing between threads, opening again in another process, closing.

use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use everbloom::{Footprint, Hashing, Options};
use pyo3::prelude::*;

use crate::batch::{Target, Work};
use crate::errors::{OrRaise, raise};
use crate::interpreter::{call, lookup};
use crate::options::Settings;
use crate::patience::wait_for_lock;

/// How often a close looks whether other threads are done.
const POLL: Duration = Duration::from_millis(1);

#[allow(clippy::large_enum_variant, reason = "it is always behind an `Arc`")]
pub enum Store {
    Reader(everbloom::Reader),
    Writer(everbloom::Writer),
}

/// Makes the same call on a reader or a writer.
macro_rules! either {
    ($store:expr, $($call:tt)+) => {
        match $store {
            $crate::slot::Store::Reader(reader) => reader.$($call)+,
            $crate::slot::Store::Writer(writer) => writer.$($call)+,
        }
    };
}
pub(crate) use either;

impl Store {
    #[inline(always)]
    pub fn writer(&self) -> &everbloom::Writer {
        match self {
            Self::Writer(writer) => writer,
            Self::Reader(_) => unreachable!("only a writer has this method"),
        }
    }

    fn close(self) -> everbloom::Result<()> {
        match self {
            Self::Reader(_) => Ok(()),
            Self::Writer(writer) => writer.close(),
        }
    }
}

pub type Opener = fn(&Path, &Options) -> everbloom::Result<everbloom::Writer>;

pub fn open_writer(
    py: Python<'_>,
    path: &Path,
    settings: &Settings,
    open: Opener,
) -> PyResult<Store> {
    let hook = lookup(py, "everbloom._writers", "close_at_worker_exit")?;
    call(&hook, ())?;
    let attempt = || Ok(py.detach(|| open(path, &settings.options)));
    wait_for_lock(py, settings.wait, attempt).map(Store::Writer)
}

pub enum Role {
    Reader,
    /// It holds the store's lock, so it cannot be opened again elsewhere.
    ExclusiveWriter,
    /// With the settings to open it again.
    SharedWriter(Box<Settings>),
}

enum State {
    /// A call that runs without the GIL has a clone.
    Open(Arc<Store>),
    /// It opens at its first use. A pool's worker hangs the pool if unpickling fails.
    Unopened,
    /// An exclusive writer, in a forked child.
    Inherited,
    Closing,
    Closed,
}

/// A value that the GIL guards, which spares each single call the atomic operations of a lock.
struct GilCell<T>(RefCell<T>);

// SAFETY: `get` asks for proof that this thread has the GIL, which the module declares that it needs.
// A reference could outlive a release of the GIL only by crossing `detach`, which needs it to be `Send`.
#[allow(unsafe_code)]
unsafe impl<T: Send> Sync for GilCell<T> {}

impl<T> GilCell<T> {
    #[inline(always)]
    fn get<'a>(&'a self, _: Python<'a>) -> &'a RefCell<T> {
        &self.0
    }
}

pub struct Slot {
    state: GilCell<State>,
    pub path: PathBuf,
    pub role: Role,
}

impl Slot {
    pub fn new(path: PathBuf, role: Role, store: Option<Store>) -> Self {
        let state = store.map_or(State::Unopened, |store| State::Open(Arc::new(store)));
        Self {
            state: GilCell(RefCell::new(state)),
            path,
            role,
        }
    }

    /// Runs a call that takes nanoseconds, with the GIL. `None` if the store is not open.
    #[inline(always)]
    pub fn briefly<T>(&self, py: Python<'_>, work: impl FnOnce(&Store) -> T + Send) -> Option<T> {
        match &*self.state.get(py).borrow() {
            State::Open(store) => Some(work(store)),
            _ => None,
        }
    }

    /// The store, kept open until the result is dropped.
    pub fn pin(&self, py: Python<'_>) -> PyResult<Arc<Store>> {
        loop {
            let state = self.state.get(py).borrow();
            let refusal: fn(&Self, Python<'_>) -> PyErr = match &*state {
                State::Open(store) => return Ok(store.clone()),
                State::Inherited => Self::inherited,
                State::Closing | State::Closed => Self::closed,
                State::Unopened => {
                    drop(state);
                    self.open_again(py)?;
                    continue;
                }
            };
            drop(state);
            return Err(refusal(self, py));
        }
    }

    #[cold]
    fn open_again(&self, py: Python<'_>) -> PyResult<()> {
        let store = match &self.role {
            Role::Reader => Store::Reader(
                py.detach(|| everbloom::Reader::open(&self.path))
                    .or_raise(py)?,
            ),
            Role::SharedWriter(settings) => {
                open_writer(py, &self.path, settings, |path, options| {
                    everbloom::Writer::open(path, options)
                })?
            }
            Role::ExclusiveWriter => unreachable!("an exclusive writer is opened at once"),
        };
        // Another thread may have opened or closed the handle meanwhile.
        if self.is(py, |state| matches!(state, State::Unopened)) {
            self.state.get(py).replace(State::Open(Arc::new(store)));
            return Ok(());
        }
        py.detach(|| store.close()).or_raise(py)
    }

    fn is(&self, py: Python<'_>, test: fn(&State) -> bool) -> bool {
        test(&self.state.get(py).borrow())
    }

    pub fn is_closed(&self, py: Python<'_>) -> bool {
        self.is(py, |state| matches!(state, State::Closing | State::Closed))
    }

    pub fn require_not_closed(&self, py: Python<'_>) -> PyResult<()> {
        match self.is_closed(py) {
            true => Err(self.closed(py)),
            false => Ok(()),
        }
    }

    fn closed(&self, py: Python<'_>) -> PyErr {
        raise(
            py,
            "ClosedError",
            format!("this handle of {:?} is closed", self.path),
        )
    }

    pub fn inherited(&self, py: Python<'_>) -> PyErr {
        let message = format!(
            "the writer of {:?} is exclusive, so it works only in the process that opened it; \
             open it with shared=True, or give other processes a Reader",
            self.path
        );
        raise(py, "ForkedError", message)
    }

    /// Refuses new calls, waits for a writer's running ones, and closes the store.
    pub fn close(&self, py: Python<'_>) -> PyResult<()> {
        while self.is(py, |state| matches!(state, State::Closing)) {
            py.detach(|| std::thread::sleep(POLL));
        }
        let State::Open(mut store) = self.state.get(py).replace(State::Closed) else {
            return Ok(());
        };
        if let Role::Reader = self.role {
            return Ok(());
        }
        self.state.get(py).replace(State::Closing);
        let _closed_even_after_a_panic = scopeguard::guard((), |()| {
            self.state.get(py).replace(State::Closed);
        });
        let outcome = py.detach(|| {
            loop {
                match Arc::try_unwrap(store) {
                    Ok(store) => return store.close(),
                    Err(in_use) => store = in_use,
                }
                std::thread::sleep(POLL);
            }
        });
        outcome.or_raise(py)
    }

    /// Lets go of the parent's writer in a forked child. The parent's other threads are gone, so
    /// nothing may wait for them.
    pub fn after_fork(&self, py: Python<'_>) {
        let state = match self.role {
            _ if self.is_closed(py) => State::Closed,
            Role::Reader => return,
            Role::ExclusiveWriter => State::Inherited,
            Role::SharedWriter(_) => State::Unopened,
        };
        self.state.get(py).replace(state);
    }
}

impl Target for Slot {
    type Inner<'a> = &'a Store;

    fn hashing(&self, py: Python<'_>) -> PyResult<Hashing> {
        Ok(either!(&*self.pin(py)?, hashing()))
    }

    fn footprint(store: &&Store, work: Work) -> Option<Footprint> {
        // The batch's own call meets an error again.
        match work {
            Work::LookUp => either!(store, footprint()).ok(),
            _ => store
                .writer()
                .footprint_of_adding(work == Work::Append)
                .ok(),
        }
    }

    fn detached<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&Store) -> everbloom::Result<T> + Send,
    ) -> PyResult<T> {
        let store = self.pin(py)?;
        // The pin goes before the GIL is taken again, which a daemon thread may never manage.
        py.detach(move || work(&store)).or_raise(py)
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        Python::try_attach(|py| {
            // An exception may be on its way up, past the variable that held this.
            let passing = PyErr::take(py);
            if let Err(error) = self.close(py) {
                error.write_unraisable(py, None);
            }
            if let Some(passing) = passing {
                passing.restore(py);
            }
        });
    }
}
