//! `qcc bench` and `qcc bench report`.

use std::cell::RefCell;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use console::style;

use crate::cli::args::{BenchArgs, BenchCommand};
use crate::cli::bench::record::{BenchRecord, Check, DeviceRecord, Measurement};
use crate::cli::bench::workloads::{self, Workload};
use crate::cli::bench::{BenchEvent, Setup, measure, report};
use crate::cli::data::UsedFiles;
use crate::cli::load::{self, SetValues};
use crate::cli::terminal::{self, ProgressLine};
use crate::cli::{CommandResult, Stop, json, signals, table};
use crate::text::counted;
use crate::{Circuit, Device, Error, Options, Program, Result};

pub(in crate::cli) fn bench(args: &BenchArgs, out: &mut dyn Write) -> CommandResult {
    let used = &mut UsedFiles::printed_to();
    if let Some(BenchCommand::Report { files, output }) = &args.command {
        let records = files.iter().map(|file| BenchRecord::load(file)).collect::<Result<Vec<_>>>()?;
        files.iter().for_each(|file| used.input(file));
        used.output(output)?.write_whole(report(&records).as_bytes())?;
        return Ok(writeln!(out, "Wrote {}", output.display())?);
    }
    let workloads = match &args.file {
        Some(file) => vec![own_workload(file, args, used)?],
        None if args.defines.list.is_empty() && args.sets.list.is_empty() => {
            workloads::built_in(&args.workloads, &args.qubits, args.batch)?
        }
        None => return Err(Stop::Usage("-D and --set need a FILE".to_owned())),
    };
    let path = args.output.clone().unwrap_or_else(unused_name);
    let file = used.output(&path)?;
    let all = crate::devices();

    let (progress, out) = (ProgressLine::new(), RefCell::new(out));
    let listen = |event: BenchEvent<'_>| {
        match event {
            BenchEvent::Starting(device, case) => {
                progress.describe(format!("{}: {}, {} qubits", device.id, case.series(), case.qubits))
            }
            BenchEvent::Progress(done) => drop(progress.advance(done)),
            // The results are still worth writing when nobody reads the table.
            BenchEvent::Finished(device) if !args.format.json => {
                drop(progress.aside(|| print_device(device, *out.borrow_mut())))
            }
            BenchEvent::Finished(_) => {}
        }
        signals::check_interrupt()
    };
    let record = measure(&Setup {
        options: args.tuning.options(),
        precision: args.tuning.precision,
        optimized: args.tuning.level > 0,
        kernels: args.tuning.kernels,
        label: args
            .label
            .clone()
            .unwrap_or_else(|| all[0].name.split(',').next().unwrap_or_default().to_owned()),
        devices: chosen(all, &args.device)?,
        workloads,
        budget: Duration::from_secs(args.seconds),
        listen: &listen,
    })?;
    drop(progress);

    file.write(|file| {
        serde_json::to_writer_pretty(&mut *file, &record)
            .map_err(io::Error::from)
            .and_then(|()| writeln!(file))
    })?;
    let out = out.into_inner();
    if args.format.json {
        json::print(&record, out)?;
    } else {
        writeln!(out, "Wrote {0}. For plots: qcc bench report {0}", path.display())?;
    }
    Ok(verdict(&record)?)
}

fn own_workload(file: &Path, args: &BenchArgs, used: &mut UsedFiles) -> Result<Workload> {
    let (source, circuit) = load::source_and_circuit(file, &args.defines, used)?;
    let set_values = SetValues::read(&circuit, &args.sets, used)?;
    let batch = args.batch.unwrap_or(set_values.batch);
    if batch != set_values.batch
        && (set_values.batch > 1 || circuit.values().len() <= set_values.arrays.len())
    {
        let why = "each sample needs values of its own, so leave an input unset or set a batch of that size";
        return Err(Error::Value(format!("cannot make a batch of {batch}: {why}")));
    }
    if args.grad && (circuit.outputs() == 0 || circuit.values().len() == 0) {
        return Err(Error::Circuit(
            "--grad needs a circuit with an `expect` or `probs`, and an input or param".to_owned(),
        ));
    }
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    workloads::own(&name, source.as_str(), circuit, set_values.arrays, batch, args.grad)
}

/// The listed devices that these names select, by the rules of `qcc run --device`.
fn chosen(all: Vec<Device>, names: &[String]) -> Result<Vec<Device>> {
    let mut ids = Vec::new();
    for name in names {
        let program = Program::new(Circuit::parse("qubits 1")?, &Options::new().device(name))?;
        ids.extend(program.devices().into_iter().map(|device| device.id));
    }
    let everything = names.is_empty() || names.iter().any(|name| name == "all");
    Ok(all.into_iter().filter(|device| everything || ids.contains(&device.id)).collect())
}

/// Earlier results are never overwritten by default.
fn unused_name() -> PathBuf {
    let numbered = (2..).map(|number| format!("qcc-bench-{number}.json"));
    let mut names = ["qcc-bench.json".to_owned()].into_iter().chain(numbered).map(PathBuf::from);
    names.find(|path| !path.exists()).unwrap_or_default()
}

fn print_device(device: &DeviceRecord, out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "{}  {}", style(&device.id).bold(), device.title())?;
    if let Some(rate) = device.copy_gb_per_s {
        let caveat =
            if device.is_software() { "; this adapter is the CPU, so these are not GPU times" } else { "" };
        writeln!(out, "copies {rate:.1} GB/s{caveat}\n")?;
    }
    if !device.results.is_empty() {
        let rows: Vec<Vec<String>> = device.results.iter().map(|it| it.cells().to_vec()).collect();
        table::print(&Measurement::COLUMNS.map(String::from), &rows, terminal::width(), out)?;
    }
    let mut reasons: Vec<&str> = device.missing.iter().map(|it| it.reason.as_str()).collect();
    reasons.sort_unstable();
    for same in reasons.chunk_by(|a, b| a == b) {
        writeln!(out, "{}: {}", counted(same.len(), "case"), same[0])?;
    }
    writeln!(out)?;
    out.flush()
}

fn verdict(record: &BenchRecord) -> Result<()> {
    let wrong = record.measurements().filter(|it| it.check == Check::Failed).count();
    let mut missing = record.devices.iter().flat_map(|device| &device.missing);
    if wrong > 0 {
        return Err(Error::Device(format!(
            "{} disagreed with the CPU's reference",
            counted(wrong, "answer")
        )));
    }
    let nothing = record.measurements().next().is_none();
    match missing.find(|it| it.fault || nothing) {
        Some(first) => {
            Err(Error::Device(format!("{} was not measured: {}", first.case.series(), first.reason)))
        }
        None => Ok(()),
    }
}
