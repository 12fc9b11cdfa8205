//! The functions that angles may use.

use std::f64::consts::{LN_2, LN_10};

use super::draft::Draft;
use crate::ir::circuit::expr::{Angle, Binary, Unary};
use crate::support::diagnostic::{Fault, counted};

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Function {
    Unary(Unary),
    Binary(Binary),
    /// A logarithm, with the natural logarithm of its base.
    Logarithm(f64),
    Sign,
    Conjugate,
    Modulo,
}

pub(crate) static FUNCTIONS: &[(&str, Function)] = &[
    ("sin", Function::Unary(Unary::Sin)),
    ("cos", Function::Unary(Unary::Cos)),
    ("tan", Function::Unary(Unary::Tan)),
    ("asin", Function::Unary(Unary::Asin)),
    ("arcsin", Function::Unary(Unary::Asin)),
    ("acos", Function::Unary(Unary::Acos)),
    ("arccos", Function::Unary(Unary::Acos)),
    ("atan", Function::Unary(Unary::Atan)),
    ("arctan", Function::Unary(Unary::Atan)),
    ("sinh", Function::Unary(Unary::Sinh)),
    ("cosh", Function::Unary(Unary::Cosh)),
    ("tanh", Function::Unary(Unary::Tanh)),
    ("exp", Function::Unary(Unary::Exp)),
    ("ln", Function::Unary(Unary::Ln)),
    ("log", Function::Unary(Unary::Ln)),
    ("log2", Function::Logarithm(LN_2)),
    ("log10", Function::Logarithm(LN_10)),
    ("sqrt", Function::Unary(Unary::Sqrt)),
    ("abs", Function::Unary(Unary::Abs)),
    ("floor", Function::Unary(Unary::Floor)),
    ("ceil", Function::Unary(Unary::Ceil)),
    ("ceiling", Function::Unary(Unary::Ceil)),
    ("wrap", Function::Unary(Unary::Wrap)),
    ("sign", Function::Sign),
    ("conj", Function::Conjugate),
    ("atan2", Function::Binary(Binary::Atan2)),
    ("pow", Function::Binary(Binary::Power)),
    ("mod", Function::Modulo),
    ("min", Function::Binary(Binary::Least)),
    ("max", Function::Binary(Binary::Greatest)),
];

impl Function {
    /// The function of this name, if it takes this many arguments.
    pub fn find(name: &str, arguments: usize) -> Result<Self, Fault> {
        let Some((_, function)) = FUNCTIONS.iter().find(|(known, _)| *known == name) else {
            let fault = Fault::new(format!("unknown function `{name}`"));
            return Err(fault.suggest(name, FUNCTIONS.iter().map(|(name, _)| *name)));
        };
        let wanted = if matches!(function, Self::Unary(_) | Self::Logarithm(_) | Self::Sign | Self::Conjugate)
        {
            1
        } else {
            2
        };
        if arguments != wanted {
            return Err(Fault::new(format!(
                "`{name}` takes {}, not {arguments}",
                counted(wanted, "argument")
            )));
        }
        Ok(*function)
    }

    /// `arguments` are as many as [`Function::find`] accepted.
    pub fn apply(self, draft: &mut Draft, arguments: &[Angle]) -> Result<Angle, Fault> {
        use Angle::Constant;
        match (self, arguments) {
            (Self::Unary(op), _) => draft.unary(op, arguments[0]),
            (Self::Binary(op), _) => draft.binary(op, arguments[0], arguments[1]),
            // Powers of the base must give whole numbers, since they count qubits.
            (Self::Logarithm(base), [Constant(a)]) => {
                super::draft::finite(if base == LN_2 { a.log2() } else { a.log10() })
            }
            (Self::Logarithm(base), _) => {
                let natural = draft.unary(Unary::Ln, arguments[0])?;
                draft.binary(Binary::Divide, natural, Constant(base))
            }
            (Self::Conjugate, _) => Ok(arguments[0]),
            (Self::Sign, _) => {
                // This lies strictly between -1 and 1, and has the argument's sign.
                let small = draft
                    .unary(Unary::Atan, arguments[0])
                    .and_then(|angle| draft.unary(Unary::Tanh, angle))?;
                let (up, down) = (draft.unary(Unary::Ceil, small)?, draft.unary(Unary::Floor, small)?);
                draft.binary(Binary::Add, up, down)
            }
            (Self::Modulo, [Constant(a), Constant(b)]) if *b != 0.0 => Ok(Constant(a.rem_euclid(*b))),
            (Self::Modulo, _) => {
                let period = draft.unary(Unary::Abs, arguments[1])?;
                let periods = draft.binary(Binary::Divide, arguments[0], period)?;
                let periods = draft.unary(Unary::Floor, periods)?;
                let whole = draft.binary(Binary::Multiply, periods, period)?;
                draft.binary(Binary::Subtract, arguments[0], whole)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::FUNCTIONS;
    use crate::Circuit;

    #[test]
    fn every_function_is_printed_under_a_name_that_parses_back() {
        for (name, _) in FUNCTIONS {
            let parse = |arguments| Circuit::parse(&format!("qubits 1; input x; rx({name}({arguments})) 0"));
            let printed = parse("x").or_else(|_| parse("x, 3")).unwrap().to_string();
            assert_eq!(Circuit::parse(&printed).unwrap().to_string(), printed);
        }
    }
}
