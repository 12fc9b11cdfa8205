//! Derives plain circuits, which any method can run, for what no method answers by itself: derivatives along
//! directions, outputs that depend on values, and outputs that are estimated from shots.
//!
//! A direction adds a *tangent qubit*. After each rotation that it moves comes a tiny one about the same axis times X
//! on that qubit, so the half of the state in which the qubit is 1 is the state's derivative times the *step*. The
//! halves are never added, so nothing cancels, and the step can be so small that its square is lost in rounding.

mod jets;
mod outputs;
mod parts;
mod settings;
mod tangents;

pub(crate) use jets::{Direction, EXTRA, Formula, Jets};
pub(crate) use outputs::OutputRecipe;
pub(crate) use parts::{PlainOutputs, WideOverlap};
pub(crate) use settings::{ShotSetting, settings};
pub(crate) use tangents::TangentCircuit;
