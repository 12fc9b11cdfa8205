//! `qcc compile`.

use std::io::Write;
use std::path::Path;

use serde::Serialize;

use super::args::{CompileArgs, Emit, Workgroup};
use super::load::{self, Bound};
use super::{Outcome, Stop, json, plan};
use crate::Program;
use crate::backend::wgsl::{File, Language, Limits};
use crate::cli::data::write_whole;
use crate::runtime::program::inspect::Target;
use crate::support::diagnostic::counted;
use crate::support::error::{Error, Result};

const MANIFEST: &str = "manifest.json";

#[derive(Serialize)]
struct Listing<'a> {
    files: Vec<Listed<'a>>,
}

#[derive(Serialize)]
struct Listed<'a> {
    name: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    text: Option<&'a str>,
}

pub(super) fn compile(args: &CompileArgs, out: &mut dyn Write) -> Outcome {
    let (run, folder) = (&args.run, args.output.as_deref());
    if args.emit == Emit::Spirv && folder.is_none() {
        return Err(Stop::Usage("SPIR-V is binary: name a folder for it with -o DIR".to_owned()));
    }
    let mut circuit = load::circuit(&run.circuit.file, &run.circuit.defines)?;
    run.outputs.extend(&mut circuit)?;
    let batch = Bound::read(&circuit, &run.sets)?.batch;
    if args.emit == Emit::Ir {
        let text = circuit.to_string();
        return match folder {
            None if run.format.json => json::print(&serde_json::json!({ "ir": text }), out),
            _ => deliver(&[File { name: "circuit.qcc".to_owned(), bytes: text.into_bytes() }], args, out),
        };
    }
    let program = Program::new(circuit, &run.device.options())?;
    let target = target(&program, args.emit != Emit::Plan, args.workgroup)?;
    let inspection = program.inspect(&run.outputs.request(program.circuit()), batch, target)?;
    let language = match args.emit {
        Emit::Wgsl => Language::Wgsl,
        Emit::Spirv => Language::Spirv,
        Emit::Msl => Language::Msl,
        Emit::Hlsl => Language::Hlsl,
        Emit::Ir | Emit::Plan => {
            let print = if run.format.json { plan::print_json } else { plan::print_text };
            if folder.is_none() {
                return print(&inspection, out);
            }
            let mut bytes = Vec::new();
            print(&inspection, &mut bytes)?;
            let name = if run.format.json { "plan.json" } else { "plan.txt" }.to_owned();
            return deliver(&[File { name, bytes }], args, out);
        }
    };
    deliver(&inspection.kernels(language)?, args, out)
}

/// The program's target, with the workgroup memory that was asked for.
pub(super) fn target(program: &Program, for_kernels: bool, workgroup: Workgroup) -> Result<Target, Stop> {
    match (program.target(for_kernels), workgroup.bytes) {
        (target, None) => Ok(target),
        (Target::Gpu(limits, settings), Some(workgroup_bytes)) => {
            Ok(Target::Gpu(Limits { workgroup_bytes, ..limits }, settings))
        }
        (Target::Cpu(_), Some(_)) => {
            Err(Stop::Usage("--workgroup-memory is for a GPU, not the CPU".to_owned()))
        }
    }
}

/// Writes the files into the folder of `-o`, or else prints them.
fn deliver(files: &[File], args: &CompileArgs, out: &mut dyn Write) -> Outcome {
    let folder = args.output.as_deref();
    folder.map(|folder| write_folder(folder, files)).transpose()?;
    if args.run.format.json {
        let listed = files.iter().map(|file| Listed {
            name: &file.name,
            text: folder.is_none().then(|| str::from_utf8(&file.bytes).ok()).flatten(),
        });
        return json::print(&Listing { files: listed.collect() }, out);
    }
    match (folder, files) {
        (Some(folder), [file]) => writeln!(out, "Wrote {}", folder.join(&file.name).display())?,
        (Some(folder), _) => writeln!(out, "Wrote {} in {}", counted(files.len(), "file"), folder.display())?,
        (None, [file]) => out.write_all(&file.bytes)?,
        (None, _) => {
            for file in files.iter().filter(|file| !file.name.ends_with(MANIFEST)) {
                writeln!(out, "// {}\n{}", file.name, String::from_utf8_lossy(&file.bytes))?;
            }
        }
    }
    Ok(())
}

fn write_folder(folder: &Path, files: &[File]) -> Result<()> {
    std::fs::create_dir_all(folder)
        .map_err(|error| Error::Io(format!("cannot make the folder {}: {error}", folder.display())))?;
    files.iter().try_for_each(|file| write_whole(&folder.join(&file.name), &file.bytes))
}
