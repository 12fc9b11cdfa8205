//! What a request would simulate, and how, as numbers, text, JSON and a picture.

use std::fmt::{self, Debug, Display, Formatter};
use std::sync::Arc;

use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use super::inspect::{Hardware, JobCopy, PlannedJob};
use crate::compile::reduce::Summary;
use crate::ir::circuit::Circuit;
use crate::ir::distributed::{DistributedPlan, Exchange};
use crate::ir::draw::{Drawing, Planned};
use crate::ir::plan::Plan;
use crate::ir::plan::text::list;
use crate::runtime::devices::Method;
use crate::support::bits::bits;
use crate::support::diagnostic::counted;
use crate::support::error::{Error, Result};
use crate::support::units::{passes, rounded_bytes};

const MOST_COPIES_LISTED: usize = 4;

/// The plan of a request, from [`Program::inspect`](crate::Program::inspect).
///
/// A *pass* is a sweep over a state that applies or undoes gates, and a *readout sweep* is one that takes
/// results from it. States that share a batch share their sweeps, which are counted once.
///
/// It displays as the text of `qcc compile --emit plan`, which may change between releases, and it
/// serialises as that command's JSON.
pub struct Inspection {
    pub(super) circuit: Arc<Circuit>,
    pub(super) hardware: Hardware,
    pub(super) ranks: usize,
    /// What a static circuit's request does without.
    pub(super) reduction: Option<Summary>,
    /// What makes the circuit dynamic. Each run of gates then counts as a state.
    pub(super) dynamic: Option<String>,
    /// The most qubits that are live at once, if they are reused.
    pub(super) live_qubits: Option<usize>,
    pub(super) method: Method,
    pub(super) reason: Option<String>,
    pub(super) jobs: Vec<PlannedJob>,
}

impl Inspection {
    /// Whether this is a GPU's plan rather than the CPU's.
    pub fn is_for_gpu(&self) -> bool {
        matches!(self.hardware, Hardware::Gpu(..))
    }

    /// The circuit's qubits in each state that is simulated. A dynamic circuit has an entry for each run of gates.
    pub fn states(&self) -> impl Iterator<Item = Vec<usize>> {
        self.copies().map(|(_, copy)| copy.qubits.iter().map(|qubit| *qubit as usize).collect())
    }

    /// The gates that no state needs: they cannot affect the answer, or act on the observables or the shots instead.
    pub fn gates_left_out(&self) -> usize {
        self.reduction.as_ref().map_or(0, |it| {
            it.gates_outside_light_cones + it.gates_moved_into_observables + it.gates_applied_to_samples
        })
    }

    /// The passes that apply gates.
    pub fn forward_passes(&self) -> usize {
        self.jobs.iter().map(PlannedJob::forward_passes).sum()
    }

    /// The passes that undo gates, to find gradients.
    pub fn backward_passes(&self) -> usize {
        self.jobs.iter().map(PlannedJob::backward_passes).sum()
    }

    /// The sweeps that take results from a state.
    pub fn readout_sweeps(&self) -> usize {
        self.jobs.iter().map(|job| job.readout_sweeps).sum()
    }

    /// An estimate of the bytes that the passes and the readout sweeps read and write for one sample.
    pub fn bytes_moved(&self) -> f64 {
        let size = |qubits: usize| (qubits as f64).exp2();
        let in_passes = |plan: &Arc<Plan>| {
            let moved = |first: usize| -> f64 {
                plan.passes[first..].iter().map(|pass| size(pass.live_before) + size(pass.live)).sum()
            };
            // A backward pass carries two states.
            moved(0) + plan.first_backward_pass.map_or(0.0, |first| 2.0 * moved(first))
        };
        let amplitudes = self.copies().map(|(PlannedJob { qubits, plans, readout_sweeps, .. }, _)| {
            size(qubits - plans[0].qubits) * plans.iter().map(in_passes).sum::<f64>()
                + *readout_sweeps as f64 * size(*qubits)
        });
        amplitudes.sum::<f64>() * self.hardware.precision().amplitude_bytes() as f64
    }

    /// How often the ranks swap parts of a state, for one sample. The adjoint method moves two states, and each counts.
    pub fn exchanges(&self) -> u64 {
        self.copies().map(|(job, _)| job.exchanges().count() as u64).sum()
    }

    /// The bytes that all ranks send in those exchanges. It saturates.
    pub fn exchanged_bytes(&self) -> u64 {
        let amplitudes =
            self.copies().flat_map(|(job, _)| job.exchanges().map(|it| it.amplitudes(job.qubits)));
        amplitudes
            .fold(0, u64::saturating_add)
            .saturating_mul(self.hardware.precision().amplitude_bytes() as u64)
    }

    /// The gates grouped by the pass that applies them, with a panel for each state. It fails for a dynamic circuit.
    pub fn draw(&self) -> Result<Drawing> {
        if let Some(cause) = &self.dynamic {
            return Err(Error::Circuit(format!(
                "the circuit is dynamic ({cause}), so its passes depend on what it measures; draw it without its plan"
            )));
        }
        if self.live_qubits.is_some() {
            return Err(Error::Circuit(
                "the circuit's qubits are reused, so its gates run in many small states; draw it without its plan".to_owned(),
            ));
        }
        if self.method == Method::Density {
            return Err(Error::Circuit(
                "the passes over a density matrix hold other gates than the circuit; draw it without its plan".to_owned(),
            ));
        }
        if self.jobs.iter().any(|job| job.distributed.is_some()) {
            return Err(Error::Circuit(
                "a plan for several ranks has no picture; draw that for one".to_owned(),
            ));
        }
        let states: Vec<Planned<'_>> =
            self.copies().map(|(job, copy)| (&*job.plans[0], &copy.origins[..])).collect();
        Ok(Drawing::of_plans(&self.circuit, &states))
    }

    fn copies(&self) -> impl Iterator<Item = (&PlannedJob, &JobCopy)> {
        self.jobs.iter().flat_map(|job| job.copies.iter().map(move |copy| (job, copy)))
    }
}

impl Debug for Inspection {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.debug_struct("Inspection").field("forward_passes", &self.forward_passes()).finish_non_exhaustive()
    }
}

impl Display for Inspection {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let mut field = |name: &str, text: String| writeln!(f, "{name:9}  {text}");
        field("target", self.hardware.to_string())?;
        if let Some(reason) = &self.reason {
            field("method", format!("{}: {reason}", self.method))?;
        }
        if let Some(cause) = &self.dynamic {
            field("dynamic", format!("{cause}; each run of gates is planned here on its own qubits"))?;
        }
        if let Some(live) = self.live_qubits {
            let (all, live) = (counted(self.circuit.qubits, "qubit"), counted(live, "live qubit"));
            let end = if self.method == Method::Density { "traced out" } else { "measured" };
            field(
                "reuse",
                format!("{all} run as {live}; each is {end} once it is finished, and its place is reused"),
            )?;
        }
        if let Some(summary) = &self.reduction {
            let savings = [
                (summary.idle_qubits, "qubit", "idle"),
                (summary.gates_outside_light_cones, "gate", "outside the light cones of what is asked"),
                (summary.gates_moved_into_observables, "gate", "moved into the observables"),
                (summary.gates_applied_to_samples, "gate", "applied to the sampled bits"),
            ];
            for (count, noun, how) in savings.into_iter().filter(|(count, ..)| *count > 0) {
                field("left out", format!("{}, {how}", counted(count, noun)))?;
            }
        }
        let largest = self.jobs.iter().map(|job| job.qubits).max().unwrap_or(0);
        let size = rounded_bytes((self.hardware.precision().amplitude_bytes() as u128) << largest);
        let states = self.copies().count();
        let of = if states > 1 { ", the largest" } else { "" };
        field(
            "simulated",
            format!("{}{of} of {} ({size})", counted(states, "state"), counted(largest, "qubit")),
        )?;
        let undo = match self.backward_passes() {
            0 => String::new(),
            count => format!(", {} to undo them", passes(count)),
        };
        let (apply, read) = (passes(self.forward_passes()), counted(self.readout_sweeps(), "readout sweep"));
        field("sweeps", format!("{apply} to apply gates{undo}, {read}"))?;
        if self.ranks > 1 {
            let part = self.jobs.iter().map(|job| job.plans[0].qubits).max().unwrap_or(0);
            let size = rounded_bytes((self.hardware.precision().amplitude_bytes() as u128) << part);
            let idle = match self.ranks - (1 << (largest - part)) {
                0 => String::new(),
                idle => format!(
                    ", but for {idle} with nothing, since the parts are a power of two of at least 2 qubits each"
                ),
            };
            field("ranks", format!("{}, each with {} ({size}){idle}", self.ranks, counted(part, "qubit")))?;
            field(
                "exchanges",
                format!(
                    "{}, in which all ranks send {}",
                    self.exchanges(),
                    rounded_bytes(self.exchanged_bytes().into())
                ),
            )?;
        }
        for (job, number) in self.jobs.iter().zip(1..) {
            writeln!(f, "\nstate {number}: {}", copies_text(&job.copies))?;
            for (epoch, plan) in job.plans.iter().enumerate() {
                job.distributed.iter().try_for_each(|whole| writeln!(f, "{}", epoch_text(whole, epoch)))?;
                write!(f, "{plan}")?;
            }
        }
        Ok(())
    }
}

/// The numbers are wires, which are the state's qubits in their order until a SWAP renames them.
fn epoch_text(whole: &DistributedPlan, epoch: usize) -> String {
    let wires = |mask: u64| list(bits(mask), " ");
    let (exchange, kind) = (
        whole.exchange_before(epoch),
        if epoch == 1 && whole.fork().is_some() { "fork, which sends nothing:" } else { "exchange" },
    );
    let exchange = exchange
        .map_or(String::new(), |it| format!("{kind} [{}] for [{}]\n", wires(it.leaving), wires(it.arriving)));
    format!("{exchange}epoch {}: global qubits [{}]", epoch + 1, wires(whole.epochs[epoch].globals))
}

impl PlannedJob {
    fn forward_passes(&self) -> usize {
        self.plans.iter().map(|plan| plan.passes.len()).sum()
    }

    fn backward_passes(&self) -> usize {
        self.plans.iter().map(|plan| plan.backward_passes()).sum()
    }

    fn exchanges(&self) -> impl Iterator<Item = Exchange> {
        self.distributed.iter().flat_map(DistributedPlan::exchanges)
    }
}

/// The circuit's qubits in each copy of a state.
fn copies_text(copies: &[JobCopy]) -> String {
    let lists = copies.iter().take(MOST_COPIES_LISTED).map(|copy| format!("{:?}", copy.qubits));
    let lists = lists.collect::<Vec<_>>().join(", ");
    match copies.len() {
        1 => format!("qubits {lists}"),
        count @ ..=MOST_COPIES_LISTED => format!("{count} copies in one batch, on qubits {lists}"),
        count => format!("{count} copies in one batch, on qubits {lists}, …"),
    }
}

/// The keys `passes` and `readout_passes` count readout sweeps too, as they have since they were released.
impl Serialize for Inspection {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut document = json!({
            "passes": self.forward_passes() + self.backward_passes() + self.readout_sweeps(),
            "forward_passes": self.forward_passes(),
            "backward_passes": self.backward_passes(),
            "readout_passes": self.readout_sweeps(),
            "target": self.hardware.to_string(),
            "exchanges": self.exchanges(),
            "exchanged_bytes": self.exchanged_bytes(),
        });
        if let Some(reason) = &self.reason {
            (document["method"], document["method_reason"]) = (json!(self.method), json!(reason));
        }
        if let Some(summary) = &self.reduction {
            document["reduction"] = json!(summary);
        }
        if let Some(cause) = &self.dynamic {
            document["dynamic"] = json!(cause);
        }
        if let Some(live) = self.live_qubits {
            document["reuse"] = json!({ "qubits": self.circuit.qubits, "live_qubits": live });
        }
        document["states"] = self.jobs.iter().map(job_json).collect();
        document.serialize(serializer)
    }
}

fn job_json(job: &PlannedJob) -> Value {
    let schedule = job.plans.iter().flat_map(|plan| &plan.passes).map(|pass| {
        json!({
            "live_qubits": pass.live,
            "tile": bits(pass.tile).collect::<Value>(),
            "gates": pass.gates.len(),
            "stages": pass.stages.len(),
        })
    });
    json!({
        "qubits": job.qubits,
        "local_qubits": job.plans[0].qubits,
        "copies": job.copies.iter().map(|copy| &copy.qubits[..]).collect::<Value>(),
        "forward_passes": job.forward_passes(),
        "backward_passes": job.backward_passes(),
        "readout_passes": job.readout_sweeps,
        "schedule": schedule.collect::<Value>(),
    })
}
