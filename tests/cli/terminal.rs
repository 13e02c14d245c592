//! What is shown on a terminal and nowhere else.

use std::fs::File;
use std::io::{Read, Write};
use std::process::{Child, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::thread;

use rustix::fs::{Mode, OFlags};
use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};

use crate::sandbox::{Sandbox, wait_until};

/// Runs `script` with both outputs on a terminal, and gives the bytes as they are shown.
fn on_terminal(sandbox: &Sandbox, script: &str) -> (Child, Receiver<u8>) {
    let screen = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap();
    grantpt(&screen).and_then(|()| unlockpt(&screen)).unwrap();
    let name = ptsname(&screen, Vec::new()).unwrap();
    let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
    let terminal = rustix::fs::open(name, flags, Mode::empty()).unwrap();
    let mut shell = sandbox.shell(script);
    shell.env("TERM", "xterm").stdin(Stdio::piped());
    shell.stdout(terminal.try_clone().unwrap()).stderr(terminal);
    let (sender, shown) = mpsc::channel();
    let bytes = std::io::BufReader::new(File::from(screen)).bytes();
    thread::spawn(move || {
        bytes
            .map_while(Result::ok)
            .try_for_each(|byte| sender.send(byte))
    });
    (shell.spawn().unwrap(), shown)
}

fn rest((mut child, shown): (Child, Receiver<u8>)) -> String {
    child.wait().unwrap();
    String::from_utf8_lossy(&shown.iter().collect::<Vec<_>>()).into_owned()
}

#[test]
fn colour_follows_the_terminal_and_no_color() {
    let sandbox = Sandbox::with_store(500);
    for command in ["info s", "info typo", "--help"] {
        let script = format!("everbloom {command}");
        assert!(rest(on_terminal(&sandbox, &script)).contains('\x1b'));
        for plain in [
            format!("NO_COLOR=1 {script}"),
            format!("{script} 2>&1 | cat"),
        ] {
            let shown = rest(on_terminal(&sandbox, &plain));
            assert!(!shown.is_empty() && !shown.contains('\x1b'), "{plain}");
        }
    }
}

#[test]
fn long_work_shows_progress_and_ends_with_a_summary() {
    let sandbox = Sandbox::with_store(0);
    let (mut child, shown) = on_terminal(&sandbox, "everbloom add s");
    let mut screen = Vec::new();
    wait_until("there is progress", || {
        child.stdin.as_ref().unwrap().write_all(b"a\n").unwrap();
        screen.extend(shown.try_iter());
        String::from_utf8_lossy(&screen).contains("B/s")
    });
    child.stdin = None;
    assert!(rest((child, shown)).contains("1 added; the store has 1 key in"));
}
