//! From syntax trees to the circuit IR. Lowering runs the program: it evaluates what is known before a run,
//! unrolls loops and inlines gates, and leaves in the IR only what depends on bound values or measured bits.

mod call;
mod control;
mod declare;
mod define;
mod eval;
mod files;
mod functions;
mod index;
mod integers;
mod operators;
mod program;
mod report;
mod scope;
pub(crate) mod source;
mod statements;
mod value;
mod variables;

use rustc_hash::FxHashSet;

use crate::front::build::draft::Draft;
use crate::front::syntax::Language;
use crate::ir::circuit::array::Array;

struct Lowerer<'a> {
    language: Language,
    draft: Draft,
    files: files::Files<'a>,
    scope: scope::Scope<'a>,
    gates: define::Gates<'a>,
    loops: Vec<control::OpenLoop>,
    inputs: declare::Inputs<'a>,
    /// Overrides of constants that no declaration has taken yet.
    defines: Vec<&'a (String, Array)>,
    numbering: declare::Numbering,
    /// How many statements are being run inside one another. It is 1 at the top level.
    depth: usize,
    /// How many calls of defined gates are being run.
    calls: usize,
    errors: report::Errors,
    /// Names whose declarations failed, so that their uses are no news.
    doubtful: FxHashSet<&'a str>,
}

impl<'a> Lowerer<'a> {
    fn new(language: Language, files: files::Files<'a>) -> Self {
        Self {
            language,
            draft: Draft::default(),
            files,
            scope: scope::Scope::default(),
            gates: define::Gates::default(),
            loops: Vec::new(),
            inputs: declare::Inputs::default(),
            defines: Vec::new(),
            numbering: declare::Numbering::Undeclared,
            depth: 0,
            calls: 0,
            errors: report::Errors::default(),
            doubtful: FxHashSet::default(),
        }
    }

    fn is_qcc(&self) -> bool {
        self.language == Language::Qcc
    }
}
