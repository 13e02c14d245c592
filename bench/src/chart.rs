//! The README's chart, as SVG.

use crate::measure::figure;

const LABELS: usize = 220;
const PANEL: usize = 200;
const BAR: f64 = 150.0;
const TOP: usize = 62;
const ROW: usize = 24;

const COLUMNS: [&str; 3] = ["insert", "look up an absent key", "look up a present key"];

/// Each row has a contender's name, and its time for each of the [`COLUMNS`].
pub fn draw(rows: &[(&str, [f64; 3])], keys: u64) -> String {
    let (width, height) = (LABELS + COLUMNS.len() * PANEL, TOP + rows.len() * ROW + 8);
    let medians = rows.iter().flat_map(|&(_, medians)| medians);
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
    for (column, heading) in COLUMNS.iter().enumerate() {
        parts.push(text(
            LABELS + column * PANEL,
            TOP - 10,
            r##"fill="#555""##,
            heading,
        ));
    }
    for (row, &(name, medians)) in rows.iter().enumerate() {
        let y = TOP + row * ROW;
        let colour = if name.starts_with("everbloom") {
            "#1a7f5a"
        } else {
            "#a6adb4"
        };
        parts.push(text(LABELS - 10, y + 13, r#"text-anchor="end""#, name));
        for (column, median) in medians.into_iter().enumerate() {
            let x = LABELS + column * PANEL;
            let length = (BAR * median / slowest).ceil() as usize;
            parts.push(format!(
                r#"<rect x="{x}" y="{y}" width="{length}" height="17" fill="{colour}"/>"#
            ));
            parts.push(text(x + length + 5, y + 13, "", &figure(median)));
        }
    }
    parts.join("\n") + "\n</svg>\n"
}
