//! The layout of `src/`, and which part may use which. Test-only code may use anything.

mod paths;

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

/// Each may name only itself and those before it.
const LAYERS: [&str; 7] = ["support", "ir", "front", "compile", "backend", "runtime", "cli"];

/// A module, or another crate after `::`, and the only modules that may name it.
const CONFINED: &[(&str, &[&str])] =
    &[("::wgpu", &["backend::gpu"]), ("compile", &["compile", "runtime"]), ("front", &["front", "cli"])];

fn is_within(path: &str, module: &str) -> bool {
    path.strip_prefix(module).is_some_and(|rest| rest.is_empty() || rest.starts_with("::"))
}

/// The paths in a module's source that break a rule. A name that `lib.rs` exports stands for its origin.
fn violations(module: &str, source: &str) -> Vec<String> {
    let exports = paths::named_in("", include_str!("../../src/lib.rs"));
    let layer = |path: &str| LAYERS.iter().position(|layer| is_within(path, layer));
    let origin = |path: String| {
        let name = path.split("::").next().unwrap_or_default();
        let mut origins = exports.iter().map(|export| export.trim_start_matches(':'));
        let origin = origins.find(|it| layer(it).is_some() && it.ends_with(&format!("::{name}")));
        origin.filter(|_| layer(&path).is_none()).map_or(path.clone(), str::to_owned)
    };
    let is_forbidden = |path: &String| {
        let escapes = |(confined, users): &(&str, &[&str])| {
            is_within(path, confined) && !users.iter().any(|user| is_within(module, user))
        };
        // `crate::*` would bring in every layer at once.
        path == "*" || layer(path) > layer(module) || CONFINED.iter().any(escapes)
    };
    let mut broken: Vec<_> =
        paths::named_in(module, source).into_iter().map(origin).filter(is_forbidden).collect();
    broken.dedup();
    broken
}

fn entries(folder: &Path) -> Vec<String> {
    let names = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    names.filter(|name| !name.starts_with('.')).collect()
}

/// Each module in a folder, and below it, with its source.
fn modules(folder: &Path, module: &str) -> Vec<(String, String)> {
    let of_entry = |name: String| match (folder.join(&name), name.strip_suffix(".rs")) {
        _ if name == "tests" || name == "tests.rs" => Vec::new(),
        (file, Some("mod")) => vec![(module.to_owned(), fs::read_to_string(file).unwrap())],
        (file, Some(stem)) => vec![(format!("{module}::{stem}"), fs::read_to_string(file).unwrap())],
        (inner, None) if inner.is_dir() => modules(&inner, &format!("{module}::{name}")),
        _ => Vec::new(),
    };
    entries(folder).into_iter().flat_map(of_entry).collect()
}

#[test]
fn the_top_of_src_holds_only_the_layers() {
    let (mut found, mut wanted) =
        (entries(Path::new("src")), [&LAYERS[..], &["lib.rs", "main.rs", "testing"]].concat());
    found.sort();
    wanted.sort();
    assert_eq!(found, wanted);
}

#[test]
fn imports_run_one_way() {
    let mut broken = Vec::new();
    for layer in LAYERS {
        let modules = modules(&Path::new("src").join(layer), layer);
        assert!(modules.len() > 1, "{layer} is empty");
        for (module, source) in modules {
            broken.extend(violations(&module, &source).iter().map(|path| format!("{module} names {path}")));
        }
    }
    assert!(broken.is_empty(), "{}", broken.join("\n"));
}

#[test]
fn a_broken_rule_is_found_however_it_is_written() {
    for (source, path) in [
        ("use crate::runtime::bind;", "runtime::bind"),
        ("use crate::{support::bits, front::{build, lower::Source}};", "front::lower::Source"),
        ("use super::super::compile::*;", "compile::*"),
        ("mod inner { use super::super::super::cli; }", "cli"),
        ("fn f() { println!(\"{}\", crate::backend::cpu::name()) }", "backend::cpu::name"),
        ("fn f(program: &crate::Program) {}", "runtime::program::Program"),
        ("use crate::*;", "*"),
        ("#[cfg(test)] mod tests; struct S { device: wgpu::Device }", "::wgpu::Device"),
        ("use wgpu as graphics;", "::wgpu"),
    ] {
        assert!(violations("ir::plan", source).iter().any(|it| it == path), "{source}");
    }
}

#[test]
fn lower_layers_comments_and_tests_break_no_rule() {
    let source = "//! See [`crate::Program`], and wgpu.
        use {crate::support::bits, super::job, crate::Error};
        const NAME: &str = \"crate::cli\";
        #[cfg(test)] mod tests { use crate::Program; }";
    assert_eq!(violations("ir::plan", source), [""; 0]);
    assert_eq!(violations("backend::gpu::device", "use wgpu::Device;"), [""; 0]);
}

#[test]
fn no_two_types_share_a_name() {
    let mut homes = BTreeMap::<String, Vec<String>>::new();
    for (module, source) in LAYERS.iter().flat_map(|layer| modules(&Path::new("src").join(layer), layer)) {
        for line in source.lines().filter(|line| !line.starts_with([' ', '/'])) {
            let mut words = line.split([' ', '<', '(', ')', ';', ':']);
            let is_defined = words.any(|word| ["struct", "enum", "trait", "type"].contains(&word));
            if let Some(name) = words.next().filter(|_| is_defined) {
                homes.entry(name.to_owned()).or_default().push(module.clone());
            }
        }
    }
    assert!(homes.contains_key("Plan"));
    homes.retain(|_, modules| modules.len() > 1);
    assert!(homes.is_empty(), "{homes:#?}");
}
