//! Ctrl-C and closed pipes.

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
    assert!(
        Command::new("sh").args(["-c", &format!("kill -INT {}", child.id())]).status().unwrap().success()
    );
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
