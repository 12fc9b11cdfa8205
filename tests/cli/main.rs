//! The `qcc` command, as users and scripts call it.
#![cfg(feature = "cli")]

mod bench;
mod distributed;
mod docs;
mod examples;
mod memory;
mod noise;
mod outputs;
mod run;
#[cfg(unix)]
mod signals;
mod tables;
mod tools;

use std::io::Write;
use std::process::{Command, Stdio};

use serde_json::Value;
use tempfile::TempDir;

struct Finished {
    status: i32,
    out: String,
    errors: String,
}

/// The command for a line of words, some in double quotes, in an environment that does not steer it.
fn command(line: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_qcc"));
    for (index, part) in line.split('"').enumerate() {
        if index % 2 == 0 {
            command.args(part.split_whitespace())
        } else {
            command.arg(part)
        };
    }
    for name in ["QCC_DEVICE", "COLUMNS", "CLICOLOR_FORCE", "LOCAL_RANK"] {
        command.env_remove(name);
    }
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

fn finish(command: &mut Command, input: &str) -> Finished {
    let mut child = command.spawn().unwrap();
    // Wrong usage ends the command before it reads.
    let _ = child.stdin.take().unwrap().write_all(input.as_bytes());
    let output = child.wait_with_output().unwrap();
    Finished {
        status: output.status.code().expect("no signal ends the command"),
        out: String::from_utf8(output.stdout).unwrap(),
        errors: String::from_utf8(output.stderr).unwrap(),
    }
}

/// Runs a line from the project's root, with `input` on standard input.
fn qcc(line: &str, input: &str) -> Finished {
    finish(&mut command(line), input)
}

/// A scratch folder to run commands in.
struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn qcc(&self, line: &str, input: &str) -> Finished {
        finish(command(line).current_dir(self.0.path()), input)
    }

    /// Runs a script in which `qcc` is the command.
    #[cfg(unix)]
    fn shell(&self, script: &str) -> Finished {
        finish(&mut self.shell_command(script), "")
    }

    #[cfg(unix)]
    fn shell_command(&self, script: &str) -> Command {
        let mut command = Command::new("sh");
        command.args(["-c", &format!("qcc() {{ \"$0\" \"$@\"; }}; {script}"), env!("CARGO_BIN_EXE_qcc")]);
        command.current_dir(self.0.path()).env_remove("QCC_DEVICE").env_remove("COLUMNS");
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::write(self.0.path().join(name), content).unwrap();
    }

    fn read(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.0.path().join(name)).unwrap()
    }

    fn text(&self, name: &str) -> String {
        String::from_utf8(self.read(name)).unwrap()
    }

    fn list(&self, inner: &str) -> Vec<String> {
        let entries = self.0.path().join(inner).read_dir().unwrap();
        let mut names: Vec<_> =
            entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }
}

impl Finished {
    #[track_caller]
    fn text(self) -> String {
        assert_eq!(self.status, 0, "{}", self.errors);
        self.out
    }

    #[track_caller]
    fn json(self) -> Value {
        serde_json::from_str(&self.text()).unwrap()
    }

    #[track_caller]
    fn assert_fails(self, status: i32, message: &str) {
        assert!(self.errors.contains(message), "{:?} lacks {message:?}", self.errors);
        assert_eq!((self.status, self.out.as_str()), (status, ""), "{}", self.errors);
    }
}

/// Two documents have the same shape, and numbers within f32's accuracy.
#[track_caller]
fn assert_close(found: &Value, wanted: &Value) {
    fn is_close(found: &Value, wanted: &Value) -> bool {
        match (found, wanted) {
            (Value::Number(a), Value::Number(b)) => (a.as_f64().unwrap() - b.as_f64().unwrap()).abs() < 1e-5,
            (Value::Array(a), Value::Array(b)) => {
                a.len() == b.len() && a.iter().zip(b).all(|(a, b)| is_close(a, b))
            }
            (Value::Object(a), Value::Object(b)) => {
                a.len() == b.len() && b.iter().all(|(key, b)| is_close(&found[key], b))
            }
            _ => found == wanted,
        }
    }
    assert!(is_close(found, wanted), "found {found}, wanted {wanted}");
}
