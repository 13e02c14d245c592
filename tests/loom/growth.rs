//! Lookups read the chain while other threads add sub-filters to it.

use std::rc::Rc;

use loom::cell::Cell;

use crate::library::growing_list::GrowingList;
use crate::spawn;

/// Loom fails the model if a cell is read by a thread that is not ordered after its making.
type List = GrowingList<Cell<usize>, 3>;

pub fn every_item_below_the_length_is_whole() {
    let list = Rc::new(List::new(Cell::new(0)));
    let grower = spawn(&list, |list| {
        (1..3).for_each(|index| list.set(index, Cell::new(index)));
    });
    let length = list.len();
    assert!(list.range(0..length).map(Cell::get).eq(0..length));
    assert!(list.last().get() >= length - 1);
    grower.join().unwrap();
}

/// Threads that share a reader may all see the seal, and each map the next file.
pub fn racing_threads_agree_on_each_item() {
    let list = Rc::new(List::new(Cell::new(0)));
    let slow = spawn(&list, |list| {
        list.set(1, Cell::new(10));
        list.get(1).get()
    });
    list.set(1, Cell::new(11));
    list.set(2, Cell::new(20));
    assert_eq!(slow.join().unwrap(), list.get(1).get());
    assert_eq!((list.len(), list.last().get()), (3, 20));
}
