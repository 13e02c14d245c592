//! The C header is generated from `src/ffi`, and the lists of errors, options and statistics in C++
//! and Go are generated from the C header. `scripts/generate` makes this test write them.
//!
//! A generated region starts with a line such as `// Generated: fields of everbloom_stats.`, and runs
//! to the next `// End of generated code.`

mod cpp;
mod declarations;
mod go;

use std::fs;

use crate::toolchain::source;
use declarations::HEADER;

const START: &str = "// Generated: ";
const END: &str = "// End of generated code.";

/// Gives the lines of a region, from what it holds and the C type that this comes from.
type Generator = fn(part: &str, c_type: &str) -> Vec<String>;

fn with_regions_filled(text: &str, generate: Generator) -> String {
    assert!(text.contains(START));
    let mut filled = String::new();
    let mut lines = text.lines();
    while let Some(line) = lines.next() {
        filled += &format!("{line}\n");
        let Some((indent, title)) = line.split_once(START) else {
            continue;
        };
        let (part, c_type) = title.trim_end_matches('.').split_once(" of ").unwrap();
        for line in generate(part, c_type) {
            filled += format!("{indent}{line}").trim_end();
            filled += "\n";
        }
        let end = lines.find(|line| line.trim() == END).expect(END);
        filled += &format!("{end}\n");
    }
    filled
}

#[test]
fn the_committed_files_are_up_to_date() {
    let check = |path: &str, regenerate: &dyn Fn(&str) -> String| {
        let committed = fs::read_to_string(source(path)).unwrap();
        let wanted = regenerate(&committed);
        if wanted != committed {
            let may_write = std::env::var_os("EVERBLOOM_GENERATE").is_some();
            assert!(may_write, "{path} is out of date; run scripts/generate");
            fs::write(source(path), wanted).unwrap();
        }
    };
    check("include/everbloom.h", &|_| HEADER.to_owned());
    check("include/everbloom.hpp", &|text| {
        with_regions_filled(text, cpp::generate)
    });
    for path in [
        "go/counters.go",
        "go/errors.go",
        "go/options.go",
        "go/stats.go",
    ] {
        check(path, &|text| with_regions_filled(text, go::generate));
    }
}
