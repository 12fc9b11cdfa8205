//! Ctrl-C, other signals and closed pipes.

use std::fs::File;
use std::io::{Read, Write};
use std::process::{Child, Command};

use super::{Folder, command};

/// Starts a command that reads the pipe `in`. Once this returns it has opened the pipe, so it is watching
/// for Ctrl-C.
fn start_reading(folder: &Folder, line: &str) -> (Child, File) {
    let pipe = folder.0.path().join("in");
    assert!(Command::new("mkfifo").arg(&pipe).status().unwrap().success());
    let child = command(line).current_dir(folder.0.path()).spawn().unwrap();
    (child, File::options().write(true).open(pipe).unwrap())
}

fn assert_interrupted(child: Child) {
    send(&child, libc::SIGINT);
    let output = child.wait_with_output().unwrap();
    assert_eq!((output.status.code(), &output.stdout[..]), (Some(130), &b""[..]));
    assert!(output.stderr.starts_with(b"interrupted\n"));
}

#[test]
fn ctrl_c_stops_a_run_and_leaves_no_file() {
    let folder = Folder::new();
    let (child, mut pipe) = start_reading(&folder, "run in --device cpu --state out.npy --repeat 1e9");
    pipe.write_all(b"qubits 12; h 0..12").unwrap();
    drop(pipe);
    assert_interrupted(child);
    assert_eq!(folder.list(""), ["in"]);
}

#[test]
fn ctrl_c_stops_a_step_that_never_looks() {
    let folder = Folder::new();
    let (child, _open_pipe) = start_reading(&folder, "check in");
    assert_interrupted(child);
}

/// Stops the command at a moment when it has written a part of a file in the folder, unless it ends first.
#[cfg(target_os = "linux")]
fn pause_while_writing(child: &mut Child, folder: &Folder) -> bool {
    let (process, place) = (child.id(), folder.0.path().canonicalize().unwrap());
    let is_writing = || {
        let mut open = std::fs::read_dir(format!("/proc/{process}/fd")).into_iter().flatten().flatten();
        open.any(|entry| {
            entry.path().read_link().is_ok_and(|file| file.starts_with(&place))
                && entry.path().metadata().is_ok_and(|file| (1 << 20..8 << 20).contains(&file.len()))
        })
    };
    while child.try_wait().unwrap().is_none() {
        if is_writing() {
            send(child, libc::SIGSTOP);
            return true;
        }
        std::thread::yield_now();
    }
    false
}

fn send(child: &Child, signal: libc::c_int) {
    // SAFETY: the child has not been waited for, so the number is still its own.
    assert_eq!(unsafe { libc::kill(child.id() as libc::pid_t, signal) }, 0);
}

#[cfg(target_os = "linux")]
#[test]
fn no_signal_leaves_a_part_of_a_file() {
    use std::os::unix::process::{CommandExt, ExitStatusExt};

    for signal in [libc::SIGTERM, libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGXCPU, libc::SIGUSR1] {
        let folder = Folder::new();
        folder.write("a.qcc", "qubits 23; h 0");
        let script = "ulimit -c 0; exec \"$0\" run a.qcc --device cpu --threads 1 --state out.npy";
        // On a busy machine the file may be whole before the signal arrives.
        let was_cut_short = (0..20).any(|_| {
            folder.write("out.npy", "old");
            let mut command = folder.shell_command(script);
            // SAFETY: `signal` may be called after a fork. A shell's background jobs inherit some as ignored.
            unsafe {
                command.pre_exec(move || {
                    libc::signal(signal, libc::SIG_DFL);
                    Ok(())
                })
            };
            let mut child = command.spawn().unwrap();
            if pause_while_writing(&mut child, &folder) {
                send(&child, signal);
                send(&child, libc::SIGCONT);
            }
            let (status, file) = (child.wait().unwrap(), folder.read("out.npy"));
            assert_eq!(folder.list(""), ["a.qcc", "out.npy"]);
            assert!(file == b"old" || file.len() > 8 << 23);
            file == b"old" && (status.signal() == Some(signal) || status.code() == Some(128 + signal))
        });
        assert!(was_cut_short, "signal {signal}");
    }
}

#[test]
fn a_signal_that_was_ignored_stays_so() {
    let folder = Folder::new();
    folder.shell("mkfifo in").text();
    let child = folder.shell_command("trap '' HUP; exec \"$0\" check in").spawn().unwrap();
    let mut pipe = File::options().write(true).open(folder.0.path().join("in")).unwrap();
    send(&child, libc::SIGHUP);
    pipe.write_all(b"qubits 1").unwrap();
    drop(pipe);
    assert!(child.wait_with_output().unwrap().status.success());
}

#[test]
fn a_reader_that_leaves_early_is_no_error() {
    for flags in ["--json", ""] {
        let mut child = command(&format!("run - --top 16384 {flags}")).spawn().unwrap();
        child.stdin.take().unwrap().write_all(b"qubits 14; h 0..14").unwrap();
        child.stdout.take().unwrap().read_exact(&mut [0; 10]).unwrap();
        let output = child.wait_with_output().unwrap();
        assert_eq!((output.status.code(), &output.stderr[..]), (Some(0), &b""[..]));
    }
}
