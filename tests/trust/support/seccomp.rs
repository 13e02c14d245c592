//! Seccomp filters, to play a sandbox or a file system that lacks a call.
//!
//! A filter cannot be taken off, so install one only in a [`Fork`](super::process::Fork).

use std::mem::offset_of;

use libc::{
    BPF_ABS, BPF_JEQ, BPF_JGT, BPF_JMP, BPF_LD, BPF_RET, BPF_W, SECCOMP_RET_ALLOW,
    SECCOMP_RET_ERRNO, SECCOMP_RET_KILL_PROCESS, c_long, seccomp_data, sock_filter,
};

/// Kills the process at any other call.
pub fn allow_only(calls: &[c_long]) {
    answer(calls, SECCOMP_RET_ALLOW, SECCOMP_RET_KILL_PROCESS);
}

pub fn kill_at(call: c_long) {
    answer(&[call], SECCOMP_RET_KILL_PROCESS, SECCOMP_RET_ALLOW);
}

pub fn fail(calls: &[c_long], errno: i32) {
    answer(calls, SECCOMP_RET_ERRNO | errno as u32, SECCOMP_RET_ALLOW);
}

/// Fails a call if the low half of the argument at `index` is more than `limit`.
pub fn fail_above(call: c_long, index: usize, limit: u32, errno: i32) {
    install(&mut [
        load(offset_of!(seccomp_data, nr)),
        skip_unless(BPF_JEQ, call as u32, 3),
        load(offset_of!(seccomp_data, args) + 8 * index),
        skip_unless(BPF_JGT, limit, 1),
        finish(SECCOMP_RET_ERRNO | errno as u32),
        finish(SECCOMP_RET_ALLOW),
    ]);
}

fn answer(calls: &[c_long], listed: u32, others: u32) {
    let mut program = vec![load(offset_of!(seccomp_data, nr))];
    for &call in calls {
        program.extend([skip_unless(BPF_JEQ, call as u32, 1), finish(listed)]);
    }
    program.push(finish(others));
    install(&mut program);
}

fn load(offset: usize) -> sock_filter {
    instruction(BPF_LD | BPF_W | BPF_ABS, offset as u32, 0)
}

fn skip_unless(comparison: u32, value: u32, instructions: u8) -> sock_filter {
    instruction(BPF_JMP | comparison, value, instructions)
}

fn finish(action: u32) -> sock_filter {
    instruction(BPF_RET, action, 0)
}

fn instruction(code: u32, k: u32, jf: u8) -> sock_filter {
    let (code, jt) = (code as u16, 0);
    sock_filter { code, jt, jf, k }
}

fn install(instructions: &mut [sock_filter]) {
    let program = libc::sock_fprog {
        len: instructions.len() as u16,
        filter: instructions.as_mut_ptr(),
    };
    rustix::thread::set_no_new_privs(true).unwrap();
    let mode = libc::c_ulong::from(libc::SECCOMP_MODE_FILTER);
    // SAFETY: the pointer is to a live program, which the kernel copies.
    let installed = unsafe { libc::prctl(libc::PR_SET_SECCOMP, mode, &program) };
    assert_eq!(installed, 0);
}
