//! Errors as users see them. After a deliberate change, review the snapshots with `cargo insta review`.

use qcc::Source;

use super::{files, read};

/// Each file holds programs with `---` between them.
#[test]
fn snapshots() {
    for path in files("tests/language/errors", &["qcc", "qasm"]) {
        let name = path.file_name().unwrap().to_str().unwrap();
        let errors = |text| Source::text(text).named(name).parse().expect_err(text).to_string();
        let text = read(&path);
        insta::assert_snapshot!(
            name,
            text.split("---\n").map(errors).collect::<Vec<_>>().join("\n\n---\n\n"),
            ""
        );
    }
}

#[test]
fn a_file_full_of_errors_reports_the_first_twenty() {
    let Err(qcc::Error::Source(errors)) = Source::text(format!("qubits 1\n{}", "zap 0\n".repeat(99))).parse()
    else {
        panic!("no diagnostics");
    };
    assert!(errors.iter().map(|error| (error.line(), error.column())).eq((2..22).map(|line| (line, 1))));
}

#[test]
fn long_lines_are_cut_and_control_characters_hidden() {
    let error = Source::text(format!("qubits 1; {}zap 0 # \x1b[2J", "h 0; ".repeat(9999)))
        .parse()
        .unwrap_err()
        .to_string();
    assert!(error.starts_with("<source>:1:50006") && error.len() < 500 && !error.contains('\x1b'), "{error}");
}
