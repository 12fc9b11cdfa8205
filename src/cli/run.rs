//! `qcc run`.

use std::io::{self, Write};
use std::time::{Duration, Instant};

use super::args::RunArgs;
use super::load::{self, SetValues};
use super::terminal::{self, ProgressLine};
use super::{CommandResult, json, show, signals};
use crate::cli::data::{UsedFiles, write_npy};
use crate::{Amplitudes, Program, Result, Results, State, Values};

/// What a run gave, for printing.
pub(super) struct Finished<'a> {
    pub program: &'a Program,
    /// Of the last repeat, except that the times are the first compilation and the shortest run.
    pub results: Results,
    pub parse: Duration,
    pub first_run_ms: f64,
}

impl Finished<'_> {
    pub fn samples(&self) -> usize {
        self.results.batch.iter().product()
    }
}

pub(super) fn run(args: &RunArgs, out: &mut dyn Write) -> CommandResult {
    let (start, files) = (Instant::now(), &mut UsedFiles::printed_to());
    let mut circuit = load::circuit(&args.circuit.file, &args.circuit.defines, files)?;
    args.outputs.extend(&mut circuit, files)?;
    let model = args.noise.file.read(files)?;
    let parse = start.elapsed();
    let set_values = SetValues::read(&circuit, &args.sets, files)?;
    set_values.check_complete(&circuit)?;
    let values = set_values.into_values();
    let state_file = args.outputs.state.as_deref().map(|path| files.output(path)).transpose()?;
    let matrix_file = args.outputs.density_matrix.as_deref().map(|path| files.output(path)).transpose()?;
    let trace_file = args.trace.as_deref().map(|path| files.output(path)).transpose()?;

    let program = Program::new(circuit, &args.options(model).repeats(args.repeat))?;
    terminal::warn(program.take_warnings());
    let repeated = repeat(&program, &values, args);
    terminal::warn(program.take_warnings());
    let (mut results, first_run_ms) = repeated?;

    for (file, state) in
        [state_file.zip(results.state.take()), matrix_file.zip(results.density_matrix.take())]
            .into_iter()
            .flatten()
    {
        file.write(|file| write_state(file, &state))?;
    }
    if let Some(profile) = &mut results.profile {
        // A later run is profiled alone, without what came before the first.
        if args.repeat == 1 {
            profile.set_parse_time(parse);
        }
        trace_file.map(|file| file.write_whole(profile.trace().as_bytes())).transpose()?;
    }
    results.profile.take_if(|_| !args.profile);
    let finished = Finished { program: &program, results, parse, first_run_ms };
    if args.format.json {
        json::print_run(&finished, out)
    } else {
        show::check_room(&finished)?;
        Ok(show::print_run(&finished, args, out)?)
    }
}

/// The results, and the milliseconds of the first run.
fn repeat(program: &Program, values: &Values<'_>, args: &RunArgs) -> Result<(Results, f64)> {
    let (progress, kept) = (ProgressLine::new(), args.outputs.kept_qubits(program.circuit()));
    let once = |round: usize| {
        signals::check_interrupt()?;
        let advance = |done: f64| progress.advance((round as f64 + done) / args.repeat as f64);
        let request = args.outputs.request(program.circuit(), &kept).progress(&advance);
        let profiled = (args.profile || args.trace.is_some()) && round + 1 == args.repeat;
        program.run(values, &if profiled { request.profile() } else { request })
    };
    let mut results = once(0)?;
    let (compile_ms, first_run_ms) = (results.stats.compile_ms, results.stats.run_ms);
    for round in 1..args.repeat {
        let shortest = results.stats.run_ms;
        // Two states may not fit.
        drop(results);
        results = once(round)?;
        results.stats.compile_ms = compile_ms;
        results.stats.run_ms = results.stats.run_ms.min(shortest);
    }
    Ok((results, first_run_ms))
}

fn write_state(file: &mut dyn Write, state: &State) -> io::Result<()> {
    let proceed = || signals::check_interrupt().map_err(io::Error::other);
    match &state.amplitudes {
        Amplitudes::F32(amplitudes) => write_npy(file, &state.shape, amplitudes, proceed),
        Amplitudes::F64(amplitudes) => write_npy(file, &state.shape, amplitudes, proceed),
        #[allow(unreachable_patterns, reason = "outside the library the enum is open")]
        _ => Err(io::Error::other("NumPy has no type for this precision")),
    }
}
