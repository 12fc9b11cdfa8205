//! From syntax trees to the circuit IR. Lowering runs the program: it evaluates what is known before a run,
//! unrolls loops and inlines gates, and leaves in the IR only what depends on bound values or measured bits.

mod alternatives;
mod angles;
mod assign;
mod braket;
mod call;
mod control;
mod declare;
mod define;
mod dependent;
mod doubts;
mod ending;
mod eval;
mod files;
mod functions;
mod index;
mod inputs;
mod integers;
mod loops;
mod noise;
mod operators;
mod plain;
mod program;
mod report;
mod scope;
pub(crate) mod source;
mod statements;
mod subroutines;
mod types;
mod value;
mod variables;

use rustc_hash::FxHashSet;

use crate::front::build::draft::Draft;
use crate::front::syntax::Language;
use crate::ir::circuit::array::Array;
use crate::ir::circuit::{Instruction, Register};

struct Lowerer<'a> {
    language: Language,
    draft: Draft,
    files: files::Files<'a>,
    scope: scope::Scope<'a>,
    gates: define::Gates<'a>,
    subroutines: subroutines::Subroutines<'a>,
    open_call: Option<subroutines::OpenCall>,
    loops: Vec<loops::OpenLoop>,
    /// Variables that were declared inside fewer branches than this outlive a round of a loop in the circuit.
    loop_floor: usize,
    /// For each open branch, the instructions that must come before it.
    preludes: Vec<Vec<Instruction>>,
    ending: ending::Ending,
    inputs: inputs::Inputs<'a>,
    outputs: Vec<Register>,
    widest_register: u32,
    /// Overrides of constants that no declaration has taken yet.
    defines: Vec<&'a (String, Array)>,
    numbering: declare::Numbering,
    /// How many statements are being run inside one another. It is 1 at the top level.
    depth: usize,
    /// The same for expressions.
    operator_depth: usize,
    /// How many calls of defined gates and subroutines are being run.
    calls: usize,
    /// How many calls under `ctrl`, `negctrl` or `pow` are being run. There a global phase changes results.
    phase_matters: usize,
    readout_errors: Vec<noise::WrittenReadoutError<'a>>,
    doubt: Option<doubts::Doubt<'a>>,
    warnings: report::Warnings,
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
            subroutines: subroutines::Subroutines::default(),
            open_call: None,
            loop_floor: 0,
            preludes: Vec::new(),
            ending: ending::Ending::default(),
            inputs: inputs::Inputs::default(),
            outputs: Vec::new(),
            widest_register: 0,
            defines: Vec::new(),
            numbering: declare::Numbering::Undeclared,
            depth: 0,
            operator_depth: 0,
            calls: 0,
            phase_matters: 0,
            readout_errors: Vec::new(),
            doubt: None,
            warnings: report::Warnings::default(),
            errors: report::Errors::default(),
            doubtful: FxHashSet::default(),
        }
    }

    fn is_qcc(&self) -> bool {
        self.language == Language::Qcc
    }

    fn is_qasm3(&self) -> bool {
        self.language == Language::Qasm3
    }
}
