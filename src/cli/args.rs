//! The grammar of the command line. `docs/command-line.md` is checked against it.

use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, RangedU64ValueParser, TypedValueParser};
use clap::{Args, Parser, Subcommand, ValueEnum};

use crate::{Kernels, Method, NoiseModel, Options, Precision, Split};

/// Compile and run quantum circuits on any GPU or CPU
#[derive(Debug, Parser)]
#[command(name = "qcc", bin_name = "qcc", version, max_term_width = 110, args_override_self = true)]
pub(super) struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Debug, Subcommand)]
pub(super) enum Command {
    /// Compile and run a circuit
    ///
    /// With no output flag this prints the circuit's own outputs or, if it has none, a histogram of 1,024 shots.
    Run(LaunchArgs),
    /// Compile a circuit to its IR, its plan or GPU kernels, without running it
    Compile(CompileArgs),
    /// Report a circuit's errors, or its qubits, gates, depth and memory
    Check(CheckArgs),
    /// Draw a circuit as text or SVG
    Draw(DrawArgs),
    /// List the CPU and every adapter, with their limits
    Devices(Format),
    /// Test each device, and explain a missing or unusable GPU
    Doctor(Format),
    /// Benchmark this machine's devices, on built-in workloads or on a circuit
    Bench(BenchArgs),
}

#[derive(Debug, Clone, Copy, Args)]
pub(super) struct Format {
    /// Print one JSON document and nothing else
    #[arg(long)]
    pub json: bool,
}

/// `NAME=VALUE`.
#[derive(Debug, Clone)]
pub(super) struct NamedValue {
    pub name: String,
    pub value: String,
}

#[derive(Debug, Args)]
pub(super) struct CircuitArgs {
    /// A .qcc, OpenQASM 2 or OpenQASM 3 file; - is standard input
    pub file: PathBuf,
    #[command(flatten)]
    pub defines: Defines,
}

#[derive(Debug, Args)]
pub(super) struct Defines {
    /// Override a const with a number, a list or @FILE
    #[arg(short = 'D', long = "define", value_name = "NAME=VALUE", value_parser = binding)]
    pub list: Vec<NamedValue>,
}

#[derive(Debug, Args)]
pub(super) struct Sets {
    /// Bind an input or param: 0.1,0.2 or @FILE (.npy, .csv, .json)
    #[arg(long = "set", id = "set", value_name = "NAME=VALUE", value_parser = binding)]
    pub list: Vec<NamedValue>,
}

#[derive(Debug, Args)]
pub(super) struct LaunchArgs {
    #[command(flatten)]
    pub run: RunArgs,
    /// Share the work among the processes that mpirun or srun has started
    #[arg(long, help_heading = "Device")]
    pub distributed: bool,
}

#[derive(Debug, Args)]
pub(super) struct RunArgs {
    #[command(flatten)]
    pub circuit: CircuitArgs,
    #[command(flatten)]
    pub sets: Sets,
    #[command(flatten)]
    pub format: Format,
    #[command(flatten)]
    pub outputs: OutputArgs,
    #[command(flatten)]
    pub noise: NoiseArgs,
    #[command(flatten)]
    pub device: DeviceArgs,
    /// What several devices or ranks divide: each state, the batch, or whichever suits
    #[arg(long, value_name = "WHAT", default_value = "auto", help_heading = "Device",
          value_parser = one_of::<Split>(&["auto", "batch", "state"]))]
    pub split: Split,
    /// Run N times and report the shortest
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = positive::<usize>(), help_heading = "Timing")]
    pub repeat: usize,
    /// Show where the time went
    #[arg(long, help_heading = "Timing")]
    pub profile: bool,
    /// Write a timeline for ui.perfetto.dev
    #[arg(long, value_name = "OUT.json", help_heading = "Timing")]
    pub trace: Option<PathBuf>,
}

#[derive(Debug, Default, Args)]
#[command(next_help_heading = "Outputs")]
pub(super) struct OutputArgs {
    /// Sample the classical bits, or every qubit if nothing is measured
    #[arg(long, value_name = "N", value_parser = positive::<u64>())]
    pub shots: Option<u64>,
    /// Make the samples and the trajectories repeatable
    #[arg(long, value_name = "S")]
    pub seed: Option<u64>,
    /// Add an output, such as "0.5 Z0 Z1 - X2" or @FILE
    #[arg(long, value_name = "OBSERVABLE", allow_hyphen_values = true)]
    pub expect: Vec<String>,
    /// List the K likeliest basis states
    #[arg(long, value_name = "K", value_parser = positive::<usize>())]
    pub top: Option<usize>,
    /// Write the state vector
    #[arg(long, value_name = "OUT.npy")]
    pub state: Option<PathBuf>,
    /// Write the density matrix
    #[arg(long, value_name = "OUT.npy")]
    pub density_matrix: Option<PathBuf>,
    /// The qubits of that matrix; the others are traced out [default: all]
    #[arg(long, value_name = "Q,...", value_delimiter = ',', requires = "density_matrix")]
    pub keep: Vec<usize>,
    /// Differentiate each output by each input and param
    #[arg(long)]
    pub grad: bool,
}

#[derive(Debug, Args)]
pub(super) struct NoiseFile {
    /// Add the errors of a Qiskit Aer noise model, saved as JSON
    #[arg(long = "noise", id = "noise", value_name = "FILE")]
    pub path: Option<PathBuf>,
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Noise")]
pub(super) struct NoiseArgs {
    #[command(flatten)]
    pub file: NoiseFile,
    /// How to simulate noise
    #[arg(long, value_enum, default_value = "auto")]
    pub method: MethodChoice,
    /// Allow outputs to be estimated from N trajectories [default: 1000, where exact ones do not fit]
    #[arg(long, value_name = "N", value_parser = positive::<u64>())]
    pub trajectories: Option<u64>,
}

#[derive(Debug, Clone, Copy, ValueEnum)]
pub(super) enum MethodChoice {
    Auto,
    Density,
    Trajectories,
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Device")]
pub(super) struct DeviceArgs {
    /// auto, cpu, gpu, gpu:N, part of a name, a comma list or all [default: $QCC_DEVICE, else auto]
    #[arg(long)]
    pub device: Option<String>,
    #[command(flatten)]
    pub tuning: Tuning,
}

#[derive(Debug, Args)]
pub(super) struct Tuning {
    /// The type of the amplitudes
    #[arg(long, default_value = "f32", value_parser = one_of::<Precision>(&["f32", "f64"]))]
    pub precision: Precision,
    /// CPU threads [default: one for each core]
    #[arg(long, value_name = "N", value_parser = positive::<usize>())]
    pub threads: Option<usize>,
    /// The GPU's kernel tier
    #[arg(long, value_name = "TIER", default_value = "auto", value_parser = one_of::<Kernels>(&["auto", "generated", "table"]))]
    pub kernels: Kernels,
    /// -O0 turns the optimiser off: one pass over memory for each gate
    #[arg(short = 'O', value_name = "LEVEL", default_value_t = 1, value_parser = clap::value_parser!(u8).range(0..=1))]
    pub level: u8,
    /// Split a GPU state over buffers of at most this size, such as 64MiB
    #[arg(long, value_name = "BYTES", value_parser = bytes)]
    pub max_buffer: Option<u64>,
}

#[derive(Debug, Args)]
pub(super) struct CompileArgs {
    /// What to produce
    #[arg(long, value_name = "KIND", default_value = "plan")]
    pub emit: Emit,
    /// Write files in this folder: one for each kernel, and a manifest
    #[arg(short, long, value_name = "DIR")]
    pub output: Option<PathBuf>,
    /// Plan for N ranks, without MPI
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = positive::<usize>())]
    pub ranks: usize,
    #[command(flatten)]
    pub workgroup: Workgroup,
    #[command(flatten)]
    pub run: RunArgs,
}

#[derive(Debug, Clone, Copy, Args)]
pub(super) struct Workgroup {
    /// Plan for a GPU with this much workgroup memory, such as 32KiB
    #[arg(long = "workgroup-memory", value_name = "BYTES", value_parser = workgroup_bytes)]
    pub bytes: Option<u32>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(super) enum Emit {
    Ir,
    Plan,
    Wgsl,
    Spirv,
    Msl,
    Hlsl,
}

#[derive(Debug, Args)]
pub(super) struct CheckArgs {
    #[command(flatten)]
    pub circuit: CircuitArgs,
    #[command(flatten)]
    pub noise: NoiseFile,
    #[command(flatten)]
    pub format: Format,
}

#[derive(Debug, Args)]
pub(super) struct DrawArgs {
    #[command(flatten)]
    pub circuit: CircuitArgs,
    #[command(flatten)]
    pub noise: NoiseFile,
    /// Write a file: SVG if its name ends in .svg, else text
    #[arg(short, long, value_name = "OUT.svg")]
    pub output: Option<PathBuf>,
    /// Fold at this many characters [default: the terminal's width, or 150 for SVG]
    #[arg(long, value_name = "N", value_parser = RangedU64ValueParser::<usize>::new().range(20..=1_000_000))]
    pub width: Option<usize>,
    /// Group the gates by the pass over memory that applies them
    #[arg(long)]
    pub plan: bool,
    #[command(flatten)]
    pub workgroup: Workgroup,
    #[command(flatten)]
    pub device: DeviceArgs,
}

#[derive(Debug, Args)]
#[command(args_conflicts_with_subcommands = true, disable_help_subcommand = true)]
pub(super) struct BenchArgs {
    #[command(subcommand)]
    pub command: Option<BenchCommand>,
    /// A circuit to measure in place of the built-in workloads
    pub file: Option<PathBuf>,
    #[command(flatten)]
    pub defines: Defines,
    #[command(flatten)]
    pub sets: Sets,
    /// Samples in each call [default: 1 for FILE, 32 for the training workloads]
    #[arg(long, value_name = "N", value_parser = RangedU64ValueParser::<usize>::new().range(1..=1 << 20))]
    pub batch: Option<usize>,
    /// Time FILE's training step: its outputs and their gradient
    #[arg(long, requires = "file")]
    pub grad: bool,
    /// Only these built-in workloads
    #[arg(long, value_name = "NAME,...", value_delimiter = ',', conflicts_with = "file", value_parser = PossibleValuesParser::new(crate::cli::bench::workloads::names()))]
    pub workloads: Vec<String>,
    /// The sizes of the built-in workloads
    #[arg(long, value_name = "N,...", value_delimiter = ',', conflicts_with = "file", value_parser = RangedU64ValueParser::<usize>::new().range(4..=40))]
    pub qubits: Vec<usize>,
    /// Leave out the sizes that would take the whole run past this time
    #[arg(long, value_name = "N", default_value_t = 120, value_parser = RangedU64ValueParser::<u64>::new().range(1..=1_000_000))]
    pub seconds: u64,
    /// What reports call this machine [default: the CPU's name]
    #[arg(long)]
    pub label: Option<String>,
    /// Where to write the results [default: qcc-bench.json, numbered if that exists]
    #[arg(short, long, value_name = "OUT.json")]
    pub output: Option<PathBuf>,
    #[command(flatten)]
    pub format: Format,
    /// The devices to measure, as a comma list [default: every one]
    #[arg(long, value_delimiter = ',')]
    pub device: Vec<String>,
    #[command(flatten)]
    pub tuning: Tuning,
}

#[derive(Debug, Subcommand)]
pub(super) enum BenchCommand {
    /// Merge results into one HTML page with plots
    Report {
        /// Results of `qcc bench`, from any machines
        #[arg(required = true, value_name = "RESULTS.json")]
        files: Vec<PathBuf>,
        /// The page to write
        #[arg(short, long, value_name = "OUT.html", default_value = "qcc-bench.html")]
        output: PathBuf,
    },
}

impl Tuning {
    pub fn options(&self) -> Options {
        let mut options =
            Options::new().precision(self.precision).kernels(self.kernels).optimize(self.level > 0);
        if let Some(threads) = self.threads {
            options = options.threads(threads);
        }
        if let Some(bytes) = self.max_buffer {
            options = options.max_buffer(bytes);
        }
        options
    }
}

impl DeviceArgs {
    pub fn options(&self) -> Options {
        self.device.iter().fold(self.tuning.options(), |options, device| options.device(device))
    }
}

impl RunArgs {
    pub fn options(&self, model: Option<NoiseModel>) -> Options {
        let options = model.into_iter().fold(self.device.options().split(self.split), Options::noise);
        let options = self.noise.trajectories.into_iter().fold(options, Options::trajectories);
        match self.noise.method {
            MethodChoice::Auto => options,
            MethodChoice::Density => options.method(Method::Density),
            MethodChoice::Trajectories => options.method(Method::Trajectories),
        }
    }
}

fn one_of<T>(names: &'static [&'static str]) -> impl TypedValueParser<Value = T>
where
    T: std::str::FromStr<Err = crate::Error> + Clone + Send + Sync + 'static,
{
    PossibleValuesParser::new(names).try_map(|name| name.parse())
}

/// A count, which may be written as `1_000_000` or `1e6`.
fn positive<T: TryFrom<u64>>() -> fn(&str) -> Result<T, String> {
    |text| {
        let text = text.replace('_', "");
        let scientific =
            || text.parse().ok().filter(|x: &f64| x.fract() == 0.0 && *x < 1e19).map(|x| x as u64);
        let count = text.parse().ok().or_else(scientific).filter(|count| *count > 0);
        count
            .and_then(|count| count.try_into().ok())
            .ok_or_else(|| "expected a whole number from 1 up".to_owned())
    }
}

fn binding(text: &str) -> Result<NamedValue, String> {
    let (name, value) = text
        .split_once('=')
        .filter(|(name, _)| !name.trim().is_empty())
        .ok_or("expected NAME=VALUE or NAME=@FILE")?;
    Ok(NamedValue { name: name.trim().to_owned(), value: value.trim().to_owned() })
}

fn bytes(text: &str) -> Result<u64, String> {
    let (count, unit) = text.split_at(text.trim_end_matches(char::is_alphabetic).len());
    let unit: u64 = match unit.to_lowercase().as_str() {
        "" | "b" => 1,
        "k" | "kib" => 1 << 10,
        "m" | "mib" => 1 << 20,
        "g" | "gib" => 1 << 30,
        "kb" => 1_000,
        "mb" => 1_000_000,
        "gb" => 1_000_000_000,
        _ => return Err("expected a size such as 4096, 32KiB or 1GiB".to_owned()),
    };
    positive::<u64>()(count.trim())?.checked_mul(unit).ok_or_else(|| "the size is too large".to_owned())
}

fn workgroup_bytes(text: &str) -> Result<u32, String> {
    let size = u32::try_from(bytes(text)?).ok().filter(|size| (1 << 10..=1 << 20).contains(size));
    size.ok_or_else(|| "expected a size from 1KiB to 1MiB".to_owned())
}
