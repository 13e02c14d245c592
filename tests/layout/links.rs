//! The relative links of the Markdown files.

use std::collections::HashMap;
use std::fs;
use std::path::Path;

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

const FOLDERS: [&str; 3] = [".", "docs", "tests/golden"];

/// The anchors that GitHub gives a page's headings.
fn anchors(page: &str) -> Vec<String> {
    let (mut anchors, mut uses) = (Vec::new(), HashMap::new());
    let mut text = String::new();
    for event in Parser::new(page) {
        match event {
            Event::Start(Tag::Heading { .. }) => text.clear(),
            Event::Text(piece) | Event::Code(piece) => text += &piece,
            Event::End(TagEnd::Heading(_)) => {
                let mut anchor = text.to_lowercase().replace(' ', "-");
                anchor.retain(|letter| letter.is_alphanumeric() || "-_".contains(letter));
                let earlier = uses.entry(anchor.clone()).or_insert(0);
                anchors.push(match *earlier {
                    0 => anchor,
                    count => format!("{anchor}-{count}"),
                });
                *earlier += 1;
            }
            _ => {}
        }
    }
    anchors
}

fn resolves(page: &Path, link: &str) -> bool {
    let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
    let target = match file {
        "" => page.to_owned(),
        _ => page.parent().unwrap().join(file),
    };
    let has_anchor = |text: String| anchors(&text).iter().any(|found| found == anchor);
    target.exists() && (anchor.is_empty() || fs::read_to_string(target).is_ok_and(has_anchor))
}

fn broken_links(page: &Path) -> Vec<String> {
    let text = fs::read_to_string(page).unwrap();
    let links = Parser::new_ext(&text, Options::ENABLE_TABLES).filter_map(|event| match event {
        Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => Some(dest_url),
        _ => None,
    });
    let broken = links.filter(|link| !link.contains("://") && !resolves(page, link));
    broken.map(|link| link.to_string()).collect()
}

#[test]
fn every_relative_link_resolves() {
    let mut broken = Vec::new();
    for folder in FOLDERS {
        for entry in fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join(folder)).unwrap() {
            let page = entry.unwrap().path();
            if page.extension().is_some_and(|extension| extension == "md") {
                let links = broken_links(&page).into_iter();
                broken.extend(links.map(|link| format!("{}: {link}", page.display())));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn a_missing_file_or_anchor_is_found() {
    let directory = tempfile::tempdir().unwrap();
    let page = directory.path().join("page.md");
    let text = "# Use `--this`, too\n## Twice\n## Twice\n```sh\n# comment\n```\n\
                [a](#use---this-too) [b](page.md#twice-1) [c](https://example.com/#x)\n\
                [d](#twice-2) [e](page.md#comment) ![f](gone.svg)";
    fs::write(&page, text).unwrap();
    assert_eq!(
        broken_links(&page),
        ["#twice-2", "page.md#comment", "gone.svg"]
    );
}
