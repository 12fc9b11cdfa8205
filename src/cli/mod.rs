//! The `qcc` command. It lives in the library so that the Python package gives the same one.

mod args;
mod bench;
mod check;
mod compile;
mod data;
mod devices;
mod draw;
mod json;
mod launcher;
mod load;
mod run;
mod show;
mod signals;
mod table;
mod terminal;

use std::ffi::OsString;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use clap::Parser;
use clap::error::{ContextKind, ContextValue};

use crate::Error;
use args::{Cli, Command};
pub use data::write_output;
use launcher::Connect;

const FAILED: u8 = 1;
const WRONG_USAGE: u8 = 2;
/// What shells report for a process that Ctrl-C ended.
const INTERRUPTED: u8 = 130;

/// Why a command ends early.
#[derive(Debug, thiserror::Error)]
enum Stop {
    #[error(transparent)]
    Failed(#[from] Error),
    #[error("cannot write to standard output: {0}")]
    Output(#[from] io::Error),
    #[error("{0}")]
    Usage(String),
}

type CommandResult = Result<(), Stop>;

/// Runs a command line, whose first word is the program's name, and returns the exit status.
pub fn main(arguments: impl IntoIterator<Item = impl Into<OsString> + Clone>) -> u8 {
    main_with(arguments, &launcher::connect)
}

/// The same with another way to MPI.
pub fn main_with(
    arguments: impl IntoIterator<Item = impl Into<OsString> + Clone>,
    connect: Connect<'_>,
) -> u8 {
    let arguments: Vec<OsString> = arguments.into_iter().map(Into::into).collect();
    let command = match Cli::try_parse_from(&arguments) {
        Ok(cli) => cli.command,
        Err(error) => {
            if let Some(ContextValue::String(word)) = error.get(ContextKind::InvalidSubcommand)
                && Path::new(word).is_file()
            {
                return report(Stop::Usage(format!(
                    "a command comes before the file, as in `qcc run {word}`"
                )));
            }
            // There is nobody to tell if the help itself cannot be printed.
            if launcher::is_first() || !arguments.iter().any(|word| word == "--distributed") {
                let _ = error.print();
            }
            return if error.use_stderr() { WRONG_USAGE } else { 0 };
        }
    };
    if let Command::Run(launch) = &command
        && launch.distributed
    {
        return launcher::on_all_ranks(connect, |ranks| {
            printing(|out| run::run(&launch.run, Some(ranks), out))
        });
    }
    signals::watch(signals::GRACE);
    let outcome = printing(|out| match command {
        Command::Run(launch) => run::run(&launch.run, None, out),
        Command::Compile(args) => compile::compile(&args, out),
        Command::Check(args) => check::check(&args, out),
        Command::Draw(args) => draw::draw(&args, out),
        Command::Devices(format) => devices::list(format, out),
        Command::Doctor(format) => devices::doctor(format, out),
        Command::Bench(args) => bench::bench(&args, out),
    });
    outcome.map_or_else(report, |()| 0)
}

fn printing(command: impl FnOnce(&mut dyn Write) -> CommandResult) -> CommandResult {
    let out = &mut BufWriter::new(io::stdout().lock());
    let outcome = command(out);
    outcome.and(out.flush().map_err(Stop::from))
}

fn report(stop: Stop) -> u8 {
    match &stop {
        // The reader, such as `head`, has all that it wants.
        Stop::Output(error) if error.kind() == io::ErrorKind::BrokenPipe => return 0,
        Stop::Failed(Error::Interrupted) => {
            terminal::tell("interrupted");
            return INTERRUPTED;
        }
        Stop::Failed(Error::Source(errors)) if console::colors_enabled_stderr() => {
            terminal::tell(errors.colored())
        }
        Stop::Failed(Error::Source(errors)) => terminal::tell(errors),
        _ => terminal::tell(format_args!("{}: {stop}", console::style("error").red().bold().for_stderr())),
    }
    if matches!(stop, Stop::Usage(_)) { WRONG_USAGE } else { FAILED }
}
