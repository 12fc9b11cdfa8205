//! An output never replaces an input or another output.

use super::Folder;

const SOURCE: &str = "const n = 1; qubits n; input t; rx(t) 0; expect Z(0)";

fn files() -> Folder {
    let folder = Folder::new();
    folder.write("circuit.qcc", SOURCE);
    folder.write("main.qasm", "OPENQASM 3; include \"gates.inc\"; qubit q; g q;");
    folder.write("gates.inc", "gate g a { h a; }");
    folder.write("t.csv", "0.5\n");
    folder.write("n.json", "1");
    folder.write("z.txt", "Z0");
    std::fs::create_dir(folder.0.path().join("sub")).unwrap();
    folder
}

#[track_caller]
fn assert_nothing_changes(folder: &Folder, run: impl FnOnce() -> super::Finished, other: &str) {
    let contents = || {
        let read = |name: String| (std::fs::read(folder.0.path().join(&name)).ok(), name);
        folder.list("").into_iter().map(read).collect::<Vec<_>>()
    };
    let before = contents();
    run().assert_fails(1, &format!("it is the same file as {other}"));
    assert_eq!(contents(), before);
}

#[test]
fn no_command_replaces_an_input() {
    let folder = files();
    folder.qcc("bench circuit.qcc --device cpu --seconds 1 -o results.json", "").text();
    for line in [
        "draw circuit.qcc -o circuit.qcc",
        "draw circuit.qcc -o sub/../circuit.qcc",
        "draw main.qasm -o gates.inc",
        "draw circuit.qcc -D n=@n.json -o ./n.json",
        "run circuit.qcc --set t=@t.csv --state t.csv",
        "run circuit.qcc --set t=1 --expect @z.txt --trace z.txt",
        "compile circuit.qcc --emit ir -o .",
        "bench circuit.qcc --set t=@t.csv -o t.csv",
        "bench main.qasm -o gates.inc",
        "bench report results.json -o results.json",
    ] {
        assert_nothing_changes(&folder, || folder.qcc(line, ""), "the input");
    }
}

#[test]
fn a_path_that_ends_in_a_dot_names_no_file() {
    let folder = files();
    for name in ["circuit.qcc", "t.csv"] {
        let before = folder.read(name);
        folder.qcc(&format!("draw circuit.qcc -o {name}/."), "").assert_fails(1, "it is a folder");
        assert_eq!(folder.read(name), before);
    }
}

#[cfg(unix)]
#[test]
fn a_descriptor_that_the_command_was_not_given_is_an_error() {
    let folder = files();
    for number in [3, 4, 9] {
        let script = format!("qcc draw main.qasm -o /dev/fd/{number} 3>&- 4>&- 9>&-");
        folder.shell(&script).assert_fails(1, "was not given this descriptor");
    }
}

#[test]
fn two_outputs_need_two_files() {
    let folder = files();
    assert_nothing_changes(
        &folder,
        || folder.qcc("run main.qasm --state out --trace sub/../out", ""),
        "the output out",
    );
    folder.qcc("run main.qasm --device cpu --state out --trace sub/out", "").text();
    assert!(folder.read("out").starts_with(b"\x93NUMPY") && folder.text("sub/out").contains("traceEvents"));
}

#[cfg(unix)]
#[test]
fn links_and_redirections_hide_no_clash() {
    let folder = files();
    folder
        .shell("ln -s circuit.qcc soft; ln circuit.qcc hard; ln -s . here; ln -s new dangling; : > log")
        .text();
    for (script, other) in [
        ("qcc draw circuit.qcc -o soft", "the input"),
        ("qcc draw soft -o circuit.qcc", "the input"),
        ("qcc draw circuit.qcc -o hard", "the input"),
        ("qcc draw circuit.qcc -o here/here/circuit.qcc", "the input"),
        ("qcc draw - -o circuit.qcc < circuit.qcc", "the input"),
        ("qcc draw circuit.qcc -o /dev/stdout 1<> circuit.qcc", "the input"),
        ("qcc draw circuit.qcc -o /dev/stdout >> circuit.qcc", "the input"),
        ("qcc run main.qasm --state new --trace dangling", "the output"),
        ("qcc run main.qasm --state /dev/fd/3 --trace log 3>> log", "the output"),
        ("qcc run main.qasm --state log > log", "the file that takes standard output"),
    ] {
        assert_nothing_changes(&folder, || folder.shell(script), other);
    }
    folder.shell("qcc draw main.qasm -o dangling && test -L dangling && test -s new").text();
    folder.shell("qcc run main.qasm --device cpu --state /dev/null --trace /dev/null").text();
}

#[cfg(unix)]
#[test]
fn an_open_descriptor_keeps_what_its_file_held() {
    let folder = files();
    let drawing = folder.qcc("draw main.qasm", "").text();
    for script in [
        "echo before > log; qcc draw main.qasm -o /dev/stdout >> log; echo after >> log",
        "{ echo before; qcc draw main.qasm -o /dev/stdout; echo after; } > log",
        "{ echo before; qcc draw main.qasm -o /dev/stderr 2>&1; echo after; } > log",
        "ln -s /dev/fd/5 five; { echo before; qcc draw main.qasm -o five 5>&1; echo after; } > log",
        "{ echo before; qcc draw main.qasm -o /dev/stdout; echo after; } | cat > log",
    ] {
        folder.shell(script).text();
        assert_eq!(folder.text("log"), format!("before\n{drawing}after\n"), "{script}");
    }
}

#[cfg(unix)]
#[test]
fn a_limit_on_the_size_of_files_is_an_error_that_keeps_the_old_file() {
    let folder = Folder::new();
    folder.write("out.npy", "old");
    let script = "ulimit -f 8; echo 'qubits 14; h 0..14' | qcc run - --device cpu --state out.npy";
    folder.shell(script).assert_fails(1, "cannot write out.npy: File too large");
    assert_eq!((folder.list(""), folder.text("out.npy")), (vec!["out.npy".to_owned()], "old".to_owned()));
}

#[test]
fn having_no_kernels_to_print_is_said() {
    let finished = super::qcc("compile - --emit wgsl", "qubits 2; h 0; cx 0, 1; expect Z(0)");
    assert!(finished.errors.contains("there are no kernels"), "{}", finished.errors);
    assert_eq!(finished.text(), "");
}
