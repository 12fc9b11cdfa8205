//! The paths that Rust source names outside its test-only items.

use proc_macro2::{Delimiter, TokenStream, TokenTree};

/// The segments of a path.
pub type Path = Vec<String>;

/// Every path in the source of `module`, such as `ir::plan`, with `use` groups spelled out. Those that start
/// with `crate` or `super` are given from the crate's root.
pub fn named_in(module: &str, source: &str) -> Vec<String> {
    let module: Path = module.split("::").map(str::to_owned).collect();
    let mut found = Vec::new();
    collect(source.parse().expect("the source is Rust"), &module, &[], &mut found);
    found.iter().map(|path| path.join("::")).collect()
}

fn collect(tokens: TokenStream, module: &[String], prefix: &[String], found: &mut Vec<Path>) {
    let mut tokens = tokens.into_iter().peekable();
    let is_sign = |token: &TokenTree, sign| matches!(token, TokenTree::Punct(it) if it.as_char() == sign);
    let is_block =
        |token: &TokenTree| matches!(token, TokenTree::Group(it) if it.delimiter() == Delimiter::Brace);
    while let Some(token) = tokens.next() {
        match token {
            TokenTree::Group(group) if group.to_string().replace(' ', "") == "[cfg(test)]" => {
                tokens.find(|token| is_sign(token, ';') || is_block(token));
            }
            TokenTree::Group(group) => collect(group.stream(), module, &[], found),
            TokenTree::Ident(word) if word == "mod" => {
                let inner = [module, tokens.next().map(|name| name.to_string()).as_slice()].concat();
                if let Some(TokenTree::Group(body)) = tokens.next() {
                    collect(body.stream(), &inner, &[], found);
                }
            }
            TokenTree::Ident(word) => {
                let mut path = [prefix, &[word.to_string()]].concat();
                while tokens
                    .next_if(|it| is_sign(it, ':'))
                    .and(tokens.next_if(|it| is_sign(it, ':')))
                    .is_some()
                {
                    match tokens.next() {
                        Some(TokenTree::Group(group)) => collect(group.stream(), module, &path, found),
                        next => path.extend(next.map(|segment| segment.to_string())),
                    }
                }
                let ups = path.iter().take_while(|segment| *segment == "super").count();
                match path[0].as_str() {
                    "crate" => found.push(path[1..].to_vec()),
                    "super" => {
                        found.push([&module[..module.len().saturating_sub(ups)], &path[ups..]].concat())
                    }
                    // Other crates are told apart from this crate's modules by a leading `::`.
                    _ => found.push([&[String::new()], &path[..]].concat()),
                }
            }
            _ => {}
        }
    }
}
