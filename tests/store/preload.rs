//! `preload` reads and checks every page.

use std::ops::ControlFlow;

use everbloom::{ErrorKind, Options, Reader, Writer};

use crate::{closed_store, edit, options, stats};

#[test]
fn it_reports_damage_in_any_page() {
    let store = closed_store(&options(1e-6, 3000), 8000);
    let sub_filters = stats(&store).sub_filters;
    assert!(sub_filters.len() >= 2);
    for (index, sub_filter) in sub_filters.iter().enumerate() {
        let name = format!("{index:04}.filter");
        for page in 0..sub_filter.bits / 8 / 4096 {
            let at = (sub_filter.bytes - 1 - page * 4096) as usize;
            edit(&store, &name, |bytes| bytes[at] ^= 1);
            let error = Reader::open(&store)
                .unwrap()
                .preload(|_, _| ())
                .unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Damaged);
            assert!(error.to_string().contains(&name), "{error}");
            edit(&store, &name, |bytes| bytes[at] ^= 1);
        }
    }
    Reader::open(&store).unwrap().preload(|_, _| ()).unwrap();

    edit(&store, "0000.filter", |bytes| {
        *bytes.last_mut().unwrap() ^= 1
    });
    let writer = Writer::open(&store, &Options::new()).unwrap();
    assert_eq!(
        writer.preload(|_, _| ()).unwrap_err().kind(),
        ErrorKind::Damaged
    );
}

#[test]
fn it_reports_its_progress_and_can_be_cancelled_at_each_report() {
    let store = closed_store(&options(0.01, 2_000_000), 10);
    let (reader, total) = (
        Reader::open(&store).unwrap(),
        stats(&store).sub_filters[0].bits / 8,
    );
    let mut reports = Vec::new();
    reader
        .preload(|done, total| reports.push((done, total)))
        .unwrap();
    assert!(reports.len() > 3 && reports.is_sorted());
    assert_eq!(
        (reports[0], reports[reports.len() - 1]),
        ((0, total), (total, total))
    );

    let writer = Writer::open(&store, &Options::new()).unwrap();
    for (stop, _) in reports {
        let cancel = |done, _| match done >= stop {
            true => ControlFlow::Break(()),
            false => ControlFlow::Continue(()),
        };
        for outcome in [reader.preload(cancel), writer.preload(cancel)] {
            assert_eq!(outcome.unwrap_err().kind(), ErrorKind::Cancelled);
        }
    }
    assert!(writer.insert("key").unwrap() && reader.contains("key").unwrap());
}
