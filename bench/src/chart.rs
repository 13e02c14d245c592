//! The README's chart, as SVG.

use crate::measure::{Samples, figure};
use crate::peers::Outcome;

const LABELS: usize = 220;
const PANEL: usize = 200;
const BAR: f64 = 150.0;
const TOP: usize = 62;
const ROW: usize = 24;

type Column = (&'static str, fn(&Outcome) -> &Samples);

const COLUMNS: [Column; 3] = [
    ("insert", |outcome| &outcome.insert),
    ("look up an absent key", |outcome| &outcome.absent),
    ("look up a present key", |outcome| &outcome.present),
];

pub fn draw(outcomes: &[Outcome], keys: u64) -> String {
    let (width, height) = (
        LABELS + COLUMNS.len() * PANEL,
        TOP + outcomes.len() * ROW + 8,
    );
    let medians = outcomes
        .iter()
        .flat_map(|outcome| COLUMNS.map(|(_, samples)| samples(outcome).median()));
    let slowest = medians.fold(0.0, f64::max);
    let text = |x: usize, y: usize, style: &str, words: &str| {
        format!(r#"<text x="{x}" y="{y}" {style}>{words}</text>"#)
    };

    let title = format!(
        "Nanoseconds a key, with {} million keys at a 1% error rate. Shorter is faster.",
        keys / 1_000_000
    );
    let mut parts = vec![
        format!(
            r#"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" font-family="sans-serif" font-size="13">"#
        ),
        r#"<rect width="100%" height="100%" fill="white"/>"#.into(),
        text(10, 22, r#"font-weight="bold""#, &title),
    ];
    for (column, (heading, _)) in COLUMNS.iter().enumerate() {
        parts.push(text(
            LABELS + column * PANEL,
            TOP - 10,
            r##"fill="#555""##,
            heading,
        ));
    }
    for (row, outcome) in outcomes.iter().enumerate() {
        let y = TOP + row * ROW;
        let colour = if outcome.name.starts_with("everbloom") {
            "#1a7f5a"
        } else {
            "#a6adb4"
        };
        parts.push(text(
            LABELS - 10,
            y + 13,
            r#"text-anchor="end""#,
            outcome.name,
        ));
        for (column, (_, samples)) in COLUMNS.iter().enumerate() {
            let (x, median) = (LABELS + column * PANEL, samples(outcome).median());
            let length = (BAR * median / slowest).ceil() as usize;
            parts.push(format!(
                r#"<rect x="{x}" y="{y}" width="{length}" height="17" fill="{colour}"/>"#
            ));
            parts.push(text(x + length + 5, y + 13, "", &figure(median)));
        }
    }
    parts.join("\n") + "\n</svg>\n"
}
