//! The manual says what the command does.

use super::qcc;

const REFERENCE: &str = "docs/command-line.md";

fn read(path: &str) -> String {
    std::fs::read_to_string(path).unwrap().replace("\r\n", "\n")
}

/// The contents of the fenced blocks in this language.
fn blocks<'a>(page: &'a str, language: &'a str) -> impl Iterator<Item = &'a str> {
    page.split("```")
        .skip(1)
        .step_by(2)
        .filter_map(move |block| block.strip_prefix(language)?.strip_prefix('\n'))
}

/// To rewrite the page after a change, run this test with `UPDATE_DOCS=1`.
#[test]
fn the_reference_is_the_help_text() {
    let page = read(REFERENCE);
    let mut updated = page.clone();
    let mut documented = Vec::new();
    for block in blocks(&page, "text").filter(|block| block.starts_with("Usage: qcc ")) {
        let name = block["Usage: qcc ".len()..].split(['[', '<', '\n']).next().unwrap().trim();
        let help = qcc(&format!("{name} -h"), "").text();
        let mut usage = help[help.find("Usage:").unwrap()..].to_owned();
        if name == "compile" {
            // The page lists the flags that it shares with `run` once.
            let shared = qcc("run -h", "").text();
            let is_shared = |line: &str| {
                line.split_whitespace()
                    .next()
                    .is_some_and(|flag| shared.split_whitespace().any(|it| it == flag))
            };
            let options =
                usage.split("Options:\n").nth(1).unwrap().lines().take_while(|line| !is_shared(line));
            usage =
                format!("{}\n\n{}\n", usage.lines().next().unwrap(), options.collect::<Vec<_>>().join("\n"));
        }
        updated = updated.replace(&format!("```text\n{block}```"), &format!("```text\n{usage}```"));
        documented.push(name);
    }
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(REFERENCE, &updated).unwrap();
    }
    assert!(read(REFERENCE) == updated, "{REFERENCE} differs from --help; run this test with UPDATE_DOCS=1");
    let help = qcc("-h", "").text();
    let commands =
        help.split("Commands:\n").nth(1).unwrap().lines().map_while(|line| line.split_whitespace().next());
    assert!(commands.filter(|name| *name != "help").all(|name| documented.contains(&name)));
}

#[test]
fn the_commands_in_the_manual_work() {
    let mut commands = 0;
    for entry in std::fs::read_dir("docs").unwrap() {
        let path = entry.unwrap().path();
        if path.extension().is_some_and(|extension| extension == "md") {
            let page = read(path.to_str().unwrap());
            for line in blocks(&page, "sh").flat_map(str::lines).filter_map(|line| line.strip_prefix("qcc "))
            {
                assert!(!qcc(line.split(" #").next().unwrap(), "").text().is_empty(), "{line}");
                commands += 1;
            }
        }
    }
    assert!(commands >= 10);
}
