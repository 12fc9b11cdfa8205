//! Checks the files of `grammar/` against the parsers.

use std::collections::{BTreeMap, BTreeSet};

use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::{Language, Syntax};
use crate::ir::spelling::is_plain_name;

#[derive(Debug)]
enum Rule {
    /// A literal in its quotes or a class in capitals, and whether it touches the token before it.
    Token(&'static str, bool),
    Named(&'static str),
    Sequence(Vec<Rule>),
    Choice(Vec<Rule>),
    Optional(Box<Rule>),
    Repeated(Box<Rule>),
}

/// A token's text, and whether it touches the one before it.
type Lexeme = (&'static str, bool);

struct Grammar {
    start: &'static str,
    rules: BTreeMap<&'static str, Rule>,
    tokens: BTreeSet<&'static str>,
    imaginary: &'static str,
}

fn lex(mut text: &'static str) -> Vec<&'static str> {
    let mut tokens = Vec::new();
    while let Some(first) = text.chars().next() {
        let length = match first {
            '(' if text.starts_with("(*") => text.find("*)").unwrap() + 2,
            '"' => text[1..].find('"').unwrap() + 2,
            _ => text.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap().max(1),
        };
        let token;
        (token, text) = text.split_at(length);
        tokens.extend((!token.trim().is_empty() && !token.starts_with("(*")).then_some(token));
    }
    tokens
}

fn is_token(word: &str) -> bool {
    word.starts_with(|c: char| c == '"' || c.is_uppercase())
}

/// The alternatives up to and including the bracket or semicolon that ends them.
fn alternatives(words: &mut impl Iterator<Item = &'static str>) -> Rule {
    let (mut choices, mut sequence) = (Vec::new(), Vec::new());
    loop {
        let word = words.next().unwrap();
        match word {
            "|" | ";" | ")" | "]" | "}" => choices.push(Rule::Sequence(std::mem::take(&mut sequence))),
            "(" => sequence.push(alternatives(words)),
            "[" => sequence.push(Rule::Optional(Box::new(alternatives(words)))),
            "{" => sequence.push(Rule::Repeated(Box::new(alternatives(words)))),
            "~" => sequence.push(Rule::Token(words.next().unwrap(), true)),
            _ if is_token(word) => sequence.push(Rule::Token(word, false)),
            _ => sequence.push(Rule::Named(word)),
        }
        if matches!(word, ";" | ")" | "]" | "}") {
            return Rule::Choice(choices);
        }
    }
}

impl Grammar {
    fn new(text: &'static str, imaginary: &'static str) -> Self {
        let words = lex(text);
        let tokens = words.iter().copied().filter(|word| is_token(word)).collect();
        let (start, mut words, mut rules) = (words[0], words.into_iter(), BTreeMap::new());
        while let Some(name) = words.next() {
            assert_eq!(words.next(), Some("="), "after {name}");
            rules.insert(name, alternatives(&mut words));
        }
        Self { start, rules, tokens, imaginary }
    }

    fn spellings(&self, token: &'static str) -> Vec<&'static str> {
        match token {
            "NAME" => vec!["a", "_θ1", "iffy"],
            "INTEGER" => vec!["0", "1", "2", "3"],
            "REAL" => vec!["0.5", ".5", "2.", "1e-3", "2.0", "3.0", "3.1"],
            "IMAGINARY" => vec![self.imaginary],
            "DURATION" => vec!["160dt", "1.5us"],
            "BITS" => vec!["\"01\""],
            "STRING" => vec!["\"gates.inc\"", "\"01\""],
            "PHYSICAL" => vec!["$3"],
            "PRAGMA" => vec!["#pragma any ( text\n"],
            "ANNOTATION" => vec!["pragma any ( text\n", "@note any ( text\n"],
            "NEWLINE" => vec!["\n"],
            _ => vec![token.strip_prefix('"').and_then(|it| it.strip_suffix('"')).expect(token)],
        }
    }

    /// How many forms the rule has near its top, so that rare ones come up too.
    fn variety(&self, rule: &Rule) -> usize {
        match rule {
            Rule::Named(name) => match &self.rules[name] {
                Rule::Choice(choices) => choices.len(),
                _ => 1,
            },
            Rule::Sequence(parts) => parts.iter().map(|part| self.variety(part)).max().unwrap_or(1),
            Rule::Choice(choices) => choices.iter().map(|choice| self.variety(choice)).sum(),
            _ => 1,
        }
    }

    /// Adds a random sentence of the rule. Depth and length make each further part less likely.
    fn generate(&self, rule: &Rule, room: f64, random: &mut SmallRng, words: &mut Vec<Lexeme>) {
        match rule {
            Rule::Token(token, touches) => {
                words.push((self.spellings(token).choose(random).unwrap(), *touches))
            }
            Rule::Named(name) => self.generate(&self.rules[name], room * 0.85, random, words),
            Rule::Sequence(parts) => parts.iter().for_each(|part| self.generate(part, room, random, words)),
            Rule::Choice(choices) => {
                let choice = choices.choose_weighted(random, |choice| self.variety(choice)).unwrap();
                self.generate(choice, room, random, words);
            }
            Rule::Optional(inner) | Rule::Repeated(inner) => {
                let most = if matches!(rule, Rule::Optional(_)) { 1 } else { 2 };
                for _ in 0..most {
                    if random.random_bool(room.min(0.6) * 0.9f64.powi(words.len() as i32)) {
                        self.generate(inner, room * 0.7, random, words);
                    }
                }
            }
        }
    }

    /// Where a match of the rule that starts at `start` can end.
    fn ends(&self, rule: &Rule, words: &[Lexeme], start: usize, known: &mut RuleEnds) -> BTreeSet<usize> {
        match rule {
            Rule::Token(token, touches) => {
                let matches = |(text, touching): &&Lexeme| {
                    let spelt =
                        self.spellings(token).contains(text) || (*token == "NAME" && is_plain_name(text));
                    spelt && (*touching || !touches)
                };
                words.get(start).filter(matches).map(|_| start + 1).into_iter().collect()
            }
            Rule::Named(name) => known.get(&(*name, start)).cloned().unwrap_or_else(|| {
                let ends = self.ends(&self.rules[name], words, start, known);
                known.insert((name, start), ends.clone());
                ends
            }),
            Rule::Sequence(parts) => parts.iter().fold([start].into(), |starts, part| {
                starts.into_iter().flat_map(|start| self.ends(part, words, start, known)).collect()
            }),
            Rule::Choice(choices) => {
                choices.iter().flat_map(|it| self.ends(it, words, start, known)).collect()
            }
            Rule::Optional(inner) => {
                self.ends(inner, words, start, known).into_iter().chain([start]).collect()
            }
            Rule::Repeated(inner) => {
                let (mut ends, mut pending) = (BTreeSet::from([start]), vec![start]);
                while let Some(start) = pending.pop() {
                    pending.extend(
                        self.ends(inner, words, start, known).into_iter().filter(|end| ends.insert(*end)),
                    );
                }
                ends
            }
        }
    }

    fn derives(&self, words: &[Lexeme]) -> bool {
        self.ends(&Rule::Named(self.start), words, 0, &mut RuleEnds::new()).contains(&words.len())
    }

    fn check(&self, accepts: impl Fn(&str) -> bool) {
        let mut random = SmallRng::seed_from_u64(1);
        let mut vocabulary: Vec<&str> = self.tokens.iter().flat_map(|token| self.spellings(token)).collect();
        vocabulary.retain(|word| *word != "\n");
        let (mut seen, mut faults) = (BTreeSet::new(), Vec::new());
        for _ in 0..6000 {
            let mut words = Vec::new();
            self.generate(&Rule::Named(self.start), 1.0, &mut random, &mut words);
            // EBNF cannot say that `durationof` does not nest.
            if words.iter().filter(|word| word.0 == "durationof").count() > 1 {
                continue;
            }
            seen.extend(words.iter().map(|word| word.0));
            if !accepts(&text(&words)) {
                faults.push(format!("the parser refuses: {}", text(&words)));
            }
            // A changed token would change which line ends count.
            words.iter_mut().filter(|word| word.0 == "\n").for_each(|word| word.0 = ";");
            let place = random.random_range(0..=words.len());
            let end = (place + random.random_range(0..2)).min(words.len());
            words.get_mut(end).into_iter().for_each(|word| word.1 = false);
            let new = (*vocabulary.choose(&mut random).unwrap(), false);
            words.splice(place..end, random.random_bool(0.7).then_some(new));
            if accepts(&text(&words)) && !self.derives(&words) {
                faults.push(format!("the grammar lacks: {}", text(&words)));
            }
        }
        faults.sort_by_key(String::len);
        assert!(
            faults.is_empty(),
            "{} faults, such as\n{}",
            faults.len(),
            faults[..faults.len().min(12)].join("\n")
        );
        vocabulary.retain(|word| !seen.contains(word));
        assert!(vocabulary.is_empty(), "never generated: {vocabulary:?}");
    }
}

type RuleEnds = BTreeMap<(&'static str, usize), BTreeSet<usize>>;

fn text(words: &[Lexeme]) -> String {
    words.iter().flat_map(|(text, touches)| [if *touches { "" } else { " " }, text]).collect()
}

fn parses(language: Language, mut text: &str) -> bool {
    let syntax = Syntax::new(language);
    std::iter::from_fn(|| syntax.next(&mut text)).all(|statement| statement.is_ok())
}

#[test]
fn qcc() {
    Grammar::new(include_str!("../../../grammar/qcc.ebnf"), "2j").check(|text| parses(Language::Qcc, text));
}

#[test]
fn openqasm2() {
    Grammar::new(include_str!("../../../grammar/openqasm2.ebnf"), "2im")
        .check(|text| parses(Language::Qasm2, text));
}

#[test]
fn openqasm3() {
    Grammar::new(include_str!("../../../grammar/openqasm3.ebnf"), "2im")
        .check(|text| parses(Language::Qasm3, text));
}

#[test]
fn observable() {
    Grammar::new(include_str!("../../../grammar/observable.ebnf"), "2j")
        .check(|text| Syntax::new(Language::Qcc).whole_observable(text).is_ok());
}
