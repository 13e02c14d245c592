//! The command beside the usual ways to drop repeated lines.

use std::path::Path;
use std::process::Stdio;

use crate::installed::Installed;
use crate::measure::{Samples, figure, row, seconds, table};
use crate::settings::Settings;
use crate::workload::scratch;

/// Each runs in a shell, in one directory for the round, with `$1` as the file of lines.
const COMMANDS: [&str; 10] = [
    r#"everbloom dedupe seen --error-rate 1e-6 "$1""#,
    r#"awk '!s[$0]++' "$1""#,
    r#"sort -u "$1""#,
    r#"everbloom dedupe seen "$1""#,
    r#"everbloom dedupe sized --error-rate 1e-6 --capacity 7.5M "$1""#,
    r#"everbloom dedupe to-file --error-rate 1e-6 "$1" > new"#,
    r#"dd if="$1" of=copy bs=8M oflag=dsync status=none"#,
    r#"everbloom add added --error-rate 1e-6 "$1""#,
    r#"everbloom check added "$1""#,
    r#"everbloom build built --error-rate 1e-6 "$1""#,
];

/// Seconds, and the most MiB resident.
pub fn measure(installed: &Installed, script: &str, lines: &Path, directory: &Path) -> (f64, f64) {
    let mut timed = installed.command("time");
    timed
        .args([
            "-f",
            "%M",
            "sh",
            "-c",
            &format!(r#"PATH="$PREFIX/bin:$PATH"; exec {script}"#),
            "sh",
        ])
        .arg(lines)
        .env("LC_ALL", "C")
        .current_dir(directory)
        .stdout(Stdio::null());
    let mut kibibytes = 0.0;
    let time = seconds(|| {
        let output = timed.output().unwrap();
        assert!(output.status.success(), "{script}: {output:?}");
        kibibytes = String::from_utf8(output.stderr)
            .unwrap()
            .trim()
            .parse()
            .unwrap();
    });
    (time, kibibytes / 1024.0)
}

pub fn run(settings: &Settings) {
    let lines = settings.lines();
    let count = std::fs::read(&lines)
        .unwrap()
        .iter()
        .filter(|&&byte| byte == b'\n')
        .count();
    let installed = Installed::new();
    let mut results = COMMANDS.map(|_| (Samples::default(), Samples::default()));
    for _ in 0..settings.rounds + 2 {
        let directory = scratch();
        for (script, (times, sizes)) in COMMANDS.iter().zip(&mut results) {
            let (time, size) = measure(&installed, script, &lines, directory.path());
            times.push(time);
            sizes.push(size);
        }
    }
    let bytes = lines.metadata().unwrap().len();
    table(
        &format!("{count} lines in {bytes} bytes"),
        &["", "seconds", "times the first", "peak MiB"],
    );
    for (script, (times, sizes)) in COMMANDS.iter().zip(&results) {
        let name = format!("`{}`", script.replace(r#""$1""#, "FILE"));
        row!(
            name,
            times,
            figure(times.median() / results[0].0.median()),
            figure(sizes.median())
        );
    }
}
