//! What the user has been told so far, and so what an image must hold.

use std::ops::Range;
use std::time::{Duration, SystemTime};

use crate::{Options, Writer};

/// What the path may hold.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Promises {
    /// The stores that may be there: several while one is taking another's place.
    pub stores: Vec<Promise>,
    pub exists: bool,
    /// Whether the store may need a repair. It still must never give a wrong answer.
    pub damaged: bool,
    /// A repair's flush failed, so damage that looks mended in the cache may come back.
    pub relapses: bool,
}

/// One store. Its keys are numbered from zero, and go in in order.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Promise {
    /// Tells the stores apart.
    pub seed: u64,
    pub acknowledged: u64,
    pub synced: u64,
    pub bookmark: u64,
    pub max_size: Option<u64>,
    /// A recovery without a log, or a snapshot, has had to measure the count of keys.
    pub count_is_estimate: bool,
    /// The transaction has been prepared, so its keys must be there, or be recoverable.
    pub is_prepared: bool,
    /// For a window: how many keys had been acknowledged when each further span was about to begin.
    pub spans: Vec<u64>,
    /// How many of those spans a sync has covered.
    pub synced_spans: u64,
    /// The last writer of a window has closed it, which makes its count of keys durable too.
    pub is_closed: bool,
}

/// A window has event time, and this many spans of this length.
const GENERATIONS: usize = 2;
pub const SPAN: Duration = Duration::from_secs(1000);

impl Promise {
    /// The first key that cannot have expired.
    pub fn first_alive(&self) -> u64 {
        let oldest = self.spans.len().checked_sub(GENERATIONS + 1);
        oldest.map_or(0, |oldest| self.spans[oldest])
    }

    pub fn time(&self) -> SystemTime {
        SystemTime::UNIX_EPOCH + SPAN * self.spans.len() as u32
    }
}

impl Promises {
    pub fn allow(&mut self, store: Promise) {
        self.stores.retain(|other| other.seed != store.seed);
        self.stores.push(store);
    }

    /// From now on, the path must hold this store.
    pub fn settle_on(&mut self, seed: u64) -> &mut Promise {
        self.stores.retain(|store| store.seed == seed);
        self.exists = true;
        self.stores.first_mut().expect("a store that was allowed")
    }

    pub fn forget_unsynced(&mut self) {
        for store in &mut self.stores {
            store.acknowledged = store.synced;
            (store.spans.iter_mut()).for_each(|keys| *keys = store.synced.min(*keys));
        }
    }
}

/// The keys and the receipt of the one transaction that a scenario may make.
pub const TRANSACTION_KEYS: Range<u64> = 1 << 50..(1 << 50) + 900;
pub const RECEIPT: [u8; 16] = *b"the only receipt";

pub fn keys(numbers: Range<u64>) -> Vec<[u8; 8]> {
    numbers.map(u64::to_le_bytes).collect()
}

/// A bookmark that says which it is and how many keys came before it.
#[derive(Clone, Copy, Default)]
pub struct Mark {
    pub serial: u64,
    pub keys: u64,
}

impl Mark {
    /// Short and long in turn, so that a slot can be torn across pages and left with an old end.
    pub fn encode(self) -> Vec<u8> {
        let repeats = [1, 256, 20][self.serial as usize % 3];
        [self.serial, self.keys]
            .map(u64::to_le_bytes)
            .concat()
            .repeat(repeats)
    }

    /// `None` for bytes that no one gave.
    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let (&[serial, keys, ..], _) = bytes.as_chunks() else {
            return bytes.is_empty().then(Self::default);
        };
        let mark = Self {
            serial: u64::from_le_bytes(serial),
            keys: u64::from_le_bytes(keys),
        };
        (mark.encode() == bytes).then_some(mark)
    }

    /// The bookmark to give next.
    pub fn after(writer: &Writer, keys: u64) -> crate::Result<Self> {
        let last = Self::decode(&writer.bookmark()?).expect("a bookmark that was given");
        Ok(Self {
            serial: last.serial + 1,
            keys,
        })
    }
}

/// The parameters of a scenario's stores.
#[derive(Clone, Copy, Debug)]
pub struct Size {
    pub error_rate: f64,
    pub capacity: u64,
    pub is_window: bool,
}

impl Size {
    /// Without the capacity, which a build takes from its input.
    pub fn options(self, seed: u64) -> Options {
        let options = Options::new().error_rate(self.error_rate).seed(seed);
        let options = options.growth(1.5).tightening(0.5);
        // Without refresh, a key that is offered again after a crash would keep its first time.
        let window = options
            .clone()
            .window(SPAN * GENERATIONS as u32)
            .event_time(true);
        match self.is_window {
            true => window.generations(GENERATIONS as u32).refresh(true),
            false => options,
        }
    }
}
