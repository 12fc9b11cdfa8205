//! `qcc run`.

use std::cell::RefCell;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::args::RunArgs;
use super::load::{self, SetValues};
use super::terminal::{self, ProgressLine};
use super::{CommandResult, Stop, json, show, signals};
use crate::cli::data::{NpyPieces, PendingFile, UsedFiles};
use crate::{Amplitudes, Options, Precision, Program, Ranks, Result, Results, Values};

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

pub(super) fn run(args: &RunArgs, ranks: Option<&Ranks>, out: &mut dyn Write) -> CommandResult {
    if ranks.is_some_and(|ranks| ranks.size() > 1) && args.circuit.file == Path::new("-") {
        return Err(Stop::Usage(
            "every rank reads the circuit, and only one gets standard input; name a file".to_owned(),
        ));
    }
    let (start, files) = (Instant::now(), &mut UsedFiles::printed_to());
    let mut circuit = load::circuit(&args.circuit.file, &args.circuit.defines, files)?;
    args.outputs.extend(&mut circuit, files)?;
    let model = args.noise.file.read(files)?;
    let parse = start.elapsed();
    let set_values = SetValues::read(&circuit, &args.sets, files)?;
    set_values.check_complete(&circuit)?;
    let values = set_values.into_values();
    let reports = ranks.is_none_or(|ranks| ranks.rank() == 0);
    let mut claim = |path: &Option<PathBuf>| {
        path.as_deref().filter(|_| reports).map(|path| files.output(path)).transpose()
    };
    let (state_file, matrix_file) = (claim(&args.outputs.state)?, claim(&args.outputs.density_matrix)?);
    let trace_file = claim(&args.trace)?;

    let options = ranks.cloned().into_iter().fold(args.options(model).repeats(args.repeat), Options::ranks);
    let program = Program::new(circuit, &options)?;
    terminal::warn(program.take_warnings());
    let repeated = match &state_file {
        Some(file) => write_states(file, program.precision(), |take| repeat(&program, &values, args, take)),
        None => repeat(&program, &values, args, &|_, _| Ok(())),
    };
    terminal::warn(program.take_warnings());
    let (mut results, first_run_ms) = repeated?;
    if !reports {
        return Ok(());
    }

    if let Some((file, matrix)) = matrix_file.zip(results.density_matrix.take()) {
        write_states(&file, program.precision(), |take| take(&matrix.shape, &matrix.amplitudes))?;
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

/// Is given the shape of the states, and their next amplitudes.
type TakePiece<'a> = &'a dyn Fn(&[usize], &Amplitudes) -> Result<()>;

/// The results, and the milliseconds of the first run. The state of the last goes to `take`.
fn repeat(
    program: &Program,
    values: &Values<'_>,
    args: &RunArgs,
    take: TakePiece<'_>,
) -> Result<(Results, f64)> {
    let (progress, kept) = (ProgressLine::new(), args.outputs.kept_qubits(program.circuit()));
    let once = |round: usize| {
        signals::check_interrupt()?;
        let advance = |done: f64| progress.advance((round as f64 + done) / args.repeat as f64);
        let mut request = args.outputs.request(program.circuit(), &kept).progress(&advance);
        let is_last = round + 1 == args.repeat;
        if args.outputs.state.is_some() {
            request = request.state_to(if is_last { take } else { &|_, _| Ok(()) });
        }
        let profiled = (args.profile || args.trace.is_some()) && is_last;
        program.run(values, &if profiled { request.profile() } else { request })
    };
    let mut results = once(0)?;
    let (compile_ms, first_run_ms) = (results.stats.compile_ms, results.stats.run_ms);
    for round in 1..args.repeat {
        let shortest = results.stats.run_ms;
        // Two density matrices may not fit.
        drop(results);
        results = once(round)?;
        results.stats.compile_ms = compile_ms;
        results.stats.run_ms = results.stats.run_ms.min(shortest);
    }
    Ok((results, first_run_ms))
}

/// Writes the states that `make` hands over. The file appears only if it succeeds.
fn write_states<R>(
    file: &PendingFile,
    precision: Precision,
    make: impl FnOnce(TakePiece<'_>) -> Result<R>,
) -> Result<R> {
    fn of_type<T: npyz::AutoSerialize, R>(
        file: &PendingFile,
        numbers: fn(&Amplitudes) -> Option<&[T]>,
        make: impl FnOnce(TakePiece<'_>) -> Result<R>,
    ) -> Result<R> {
        file.write(|out| {
            let (array, proceed) =
                (RefCell::new(NpyPieces::new(out)), || signals::check_interrupt().map_err(io::Error::other));
            let add = |shape: &[usize], piece: &Amplitudes| {
                let data =
                    numbers(piece).ok_or_else(|| io::Error::other("NumPy has no type for this precision"));
                data.and_then(|data| array.borrow_mut().add(shape, data, proceed))
                    .map_err(|error| file.failure(error))
            };
            let made = make(&add).map_err(io::Error::other)?;
            array.into_inner().finish().map(|()| made)
        })
    }
    match precision {
        Precision::F32 => {
            of_type(file, |piece| if let Amplitudes::F32(all) = piece { Some(all) } else { None }, make)
        }
        _ => of_type(file, |piece| if let Amplitudes::F64(all) = piece { Some(all) } else { None }, make),
    }
}
