use super::draft::Draft;
use crate::circuit::expr::Angle;
use crate::diagnostic::Fault;

impl Draft {
    pub fn power(&mut self, _mark: usize, _exponent: Angle) -> Result<(), Fault> {
        Err(Fault::new("not supported: powers"))
    }
}
