//! The command on a store of four times the memory that it may use.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};

use everbloom::{Options, Reader, Writer};

use crate::installed::Installed;
use crate::measure::{figure, row, seconds, table};
use crate::settings::Settings;
use crate::system;
use crate::workload::scratch;

/// A control group with a limit on memory, below this process's own. Making one takes root.
struct Group(PathBuf);

impl Group {
    fn new(bytes: u64) -> Self {
        let groups = fs::read_to_string("/proc/self/cgroup").unwrap();
        let own = |prefix| {
            groups
                .lines()
                .find_map(|line| Some(line.split_once(prefix)?.1))
        };
        let (parent, limit) = match own(":memory:") {
            Some(own) => (
                format!("/sys/fs/cgroup/memory{own}"),
                "memory.limit_in_bytes",
            ),
            // In version 2, a group that has processes cannot limit its children.
            None => ("/sys/fs/cgroup".into(), "memory.max"),
        };
        let path = Path::new(&parent).join(format!("everbloom-bench-{}", std::process::id()));
        fs::create_dir(&path).expect("this suite needs the right to make a control group");
        let group = Self(path);
        fs::write(group.0.join(limit), bytes.to_string()).unwrap();
        group
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        let _ = fs::remove_dir(&self.0);
    }
}

fn line(number: u64) -> String {
    format!("{:016x}", number.wrapping_mul(0x9e37_79b9_7f4a_7c15))
}

fn write_lines(path: &Path, numbers: impl Iterator<Item = u64>) {
    let mut file = BufWriter::new(File::create(path).unwrap());
    numbers.for_each(|number| writeln!(file, "{}", line(number)).unwrap());
    file.flush().unwrap();
}

fn fill(store: &Path, error_rate: f64, numbers: Range<u64>) {
    const BATCH: u64 = 4096;
    let writer = Writer::create(store, &Options::new().error_rate(error_rate)).unwrap();
    for first in numbers.clone().step_by(BATCH as usize) {
        let lines: Vec<_> = (first..numbers.end.min(first + BATCH)).map(line).collect();
        writer.append_batch(&lines).unwrap();
    }
    writer.close().unwrap();
}

pub fn run(settings: &Settings) {
    let (count, installed, directory) = (settings.keys, Installed::new(), scratch());
    let (asked, new) = (count / 2, count / 10);
    // Every other line is in the store, and those are spread over all of its sub-filters.
    let half_present = (0..asked).map(|at| if at % 2 == 0 { 2 * at } else { 2 * count + at });
    write_lines(&directory.path().join("asked"), half_present);
    write_lines(&directory.path().join("new"), count..count + new);
    write_lines(
        &directory.path().join("newer"),
        count + new..count + 2 * new,
    );
    system::evict(&directory);

    table(
        &format!("{count} keys, with a quarter of the store's size in memory"),
        &[
            "rate",
            "store, MiB",
            "",
            "lines",
            "µs a line",
            "MiB read",
            "MiB written",
        ],
    );
    for (name, error_rate) in [("1%", 0.01), ("1e-9", 1e-9)] {
        if !settings.includes(name) {
            continue;
        }
        let store = directory.path().join("store");
        fill(&store, error_rate, 0..count);
        let bytes = Reader::open(&store).unwrap().stats().unwrap().bytes;
        for (command, lines) in [
            ("check store asked --count", asked),
            ("add store new", new),
            ("dedupe store newer > /dev/null", new),
        ] {
            system::evict(&store);
            let group = Group::new(bytes / 4);
            let script = format!(
                r#"echo $$ > "$0/cgroup.procs" && exec time -f '%I %O' "$PREFIX/bin/everbloom" {command}"#
            );
            let mut shell = installed.command("sh");
            shell
                .args(["-c", &script])
                .arg(&group.0)
                .current_dir(&directory);
            let mut output = None;
            let time = seconds(|| output = Some(shell.output().unwrap()));
            let output = output.unwrap();
            assert!(output.status.success(), "{command}: {output:?}");
            let [printed, messages] =
                [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
            match printed.trim().parse::<u64>() {
                Ok(found) => assert!((asked / 2..asked / 2 + asked / 100).contains(&found)),
                Err(_) => assert!(messages.contains("does not fit"), "{command}: {messages}"),
            }
            let sectors = messages.lines().last().unwrap().split(' ');
            let mebibytes = sectors.map(|it| (it.parse::<u64>().unwrap() >> 11).to_string());
            row!(
                name,
                bytes >> 20,
                format!("`{}`", command.split(' ').next().unwrap()),
                lines,
                figure(time * 1e6 / lines as f64),
                mebibytes.collect::<Vec<_>>().join(" | ")
            );
        }
        fs::remove_dir_all(store).unwrap();
    }
}
