//! A program's derivatives beyond the gradient of its outputs.

use super::{Gradients, Program, Request, asked};
use crate::ir::circuit::array::Array;
use crate::runtime::bind::Values;
use crate::support::error::Result;

impl Program {
    /// The derivative of the outputs along `tangents`, shaped like the outputs. Each tangent has the name and the
    /// declared shape of the value that it moves, after any batch axes. Values without one stay as they are.
    pub fn jvp(&self, values: &Values<'_>, tangents: &Values<'_>) -> Result<Array> {
        self.along(values, tangents, |values, request| asked(self.run(values, &request.outputs())?.outputs))
    }

    /// The derivative of [`vjp`](Self::vjp) along `tangents`: the Hessian of the outputs' sum, weighted by
    /// `cotangent`, times those tangents.
    pub fn hvp(&self, values: &Values<'_>, cotangent: &Array, tangents: &Values<'_>) -> Result<Gradients> {
        let names: Vec<&str> = self.circuit.values().map(|value| value.name()).collect();
        self.along(values, tangents, |values, request| {
            asked(self.run(values, &request.vjp(cotangent).gradients_of(&names))?.vjp)
        })
    }

    /// The batch axes, then the Fubini-Study metric of the final state, with a row and a column for each element of
    /// the value `name`.
    pub fn metric_tensor(&self, values: &Values<'_>, name: &str) -> Result<Array> {
        asked(self.run(values, &Request::new().metric_tensor(name))?.metric_tensor)
    }

    fn along<T>(
        &self,
        values: &Values<'_>,
        tangents: &Values<'_>,
        run: impl FnOnce(&Values<'_>, Request<'_>) -> Result<T>,
    ) -> Result<T> {
        let mut names: Vec<(&str, String)> =
            tangents.names().map(|name| (name, format!("the tangent of {name}"))).collect();
        names.sort_unstable();
        let mut all = values.borrowed();
        for (name, tangent) in &names {
            let (shape, data) = asked(tangents.get(name))?;
            all.set_slice(tangent, shape, data)?;
        }
        let direction: Vec<(&str, &str)> =
            names.iter().map(|(name, tangent)| (*name, tangent.as_str())).collect();
        run(&all, Request::new().along(&[&direction]))
    }
}
