//! Keeps the source in the shape that `docs/architecture.md` describes, and the docs' links whole.

mod imports;
mod links;

use std::collections::{BTreeSet, VecDeque};
use std::path::Path;

use imports::{Imports, imports, read_crate};

/// The library's layers, from the top. A file is in the first that its path starts with, and the
/// files directly in `src` are below them all.
const LAYERS: [&str; 14] = [
    "lib.rs",
    "simulator/",
    "ffi/",
    "api/",
    "window/",
    "store/publish/",
    "store/check/",
    "store/write/",
    "store/read/",
    "store/chain/",
    "store/",
    "format/",
    "os/",
    "filter/",
];

fn imports_in(folder: &str) -> Imports {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join(folder);
    imports(&read_crate(&folder))
}

fn depth(file: &str) -> usize {
    let layer = LAYERS.iter().position(|layer| file.starts_with(layer));
    assert!(
        layer.is_some() || !file.contains('/'),
        "give {file} a layer"
    );
    layer.unwrap_or(LAYERS.len())
}

#[test]
fn no_import_points_up() {
    let mut upward = Vec::new();
    for (file, imported) in imports_in("src") {
        let above = imported.iter().filter(|other| depth(other) < depth(&file));
        upward.extend(above.map(|other| format!("{file} imports {other}")));
    }
    assert!(upward.is_empty(), "{upward:#?}");
}

/// The shortest way from `start` through its imports back to itself, if there is one.
fn shortest_circle<'a>(imports: &'a Imports, start: &'a str) -> Option<Vec<&'a str>> {
    let (mut seen, mut ways) = (BTreeSet::new(), VecDeque::from([vec![start]]));
    while let Some(way) = ways.pop_front() {
        for next in &imports[way[way.len() - 1]] {
            if next == start {
                return Some(way);
            }
            if seen.insert(next) {
                ways.push_back([&way[..], &[next]].concat());
            }
        }
    }
    None
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    for folder in ["src", "src/bin/everbloom", "bench/src", "python/src"] {
        let imports = imports_in(folder);
        let circles = (imports.keys()).filter_map(|file| shortest_circle(&imports, file));
        if let Some(circle) = circles.min_by_key(Vec::len) {
            panic!("in {folder}, each of {circle:?} imports the next, and the last the first");
        }
    }
}
