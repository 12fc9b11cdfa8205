//! `qcc compile`.

use std::io::Write;
use std::path::Path;

use serde::Serialize;

use super::args::{CompileArgs, Emit, Workgroup};
use super::load::{self, SetValues};
use super::{CommandResult, Stop, json, terminal};
use crate::cli::data::UsedFiles;
use crate::text::counted;
use crate::{Error, InspectOptions, Inspection, Program, Request, Result, ShaderLanguage};

const MANIFEST: &str = "manifest.json";

#[derive(Serialize)]
struct Listing<'a> {
    files: Vec<ListedFile<'a>>,
}

#[derive(Serialize)]
struct ListedFile<'a> {
    name: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    text: Option<&'a str>,
}

pub(super) fn compile(args: &CompileArgs, out: &mut dyn Write) -> CommandResult {
    let (run, folder) = (&args.run, args.output.as_deref());
    if args.emit == Emit::Spirv && folder.is_none() {
        return Err(Stop::Usage("SPIR-V is binary: name a folder for it with -o DIR".to_owned()));
    }
    let used = &mut UsedFiles::printed_to();
    let mut circuit = load::circuit(&run.circuit.file, &run.circuit.defines, used)?;
    run.outputs.extend(&mut circuit, used)?;
    let batch = SetValues::read(&circuit, &run.sets, used)?.batch;
    let model = run.noise.file.read(used)?;
    if args.emit == Emit::Ir {
        let text = load::with_noise(circuit, model.as_ref(), &run.outputs)?.to_string();
        return match folder {
            None if run.format.json => json::print(&serde_json::json!({ "ir": text }), out),
            _ => deliver(&[("circuit.qcc", text.as_bytes())], args, used, out),
        };
    }
    let program = Program::new(circuit, &run.options(model))?;
    terminal::warn(program.take_warnings());
    let kept = run.outputs.kept_qubits(program.circuit());
    let request = run.outputs.request(program.circuit(), &kept);
    let options = InspectOptions::new().batch(batch).ranks(args.ranks);
    let language = match args.emit {
        Emit::Wgsl => ShaderLanguage::Wgsl,
        Emit::Spirv => ShaderLanguage::Spirv,
        Emit::Msl => ShaderLanguage::Msl,
        Emit::Hlsl => ShaderLanguage::Hlsl,
        Emit::Ir | Emit::Plan => {
            let (plan, mut bytes) = (args.workgroup.inspect(&program, &request, options)?, Vec::new());
            if run.format.json {
                json::print(&plan, &mut bytes)?
            } else {
                write!(bytes, "{plan}")?
            }
            return match folder {
                None => Ok(out.write_all(&bytes)?),
                Some(_) => deliver(
                    &[(if run.format.json { "plan.json" } else { "plan.txt" }, &bytes)],
                    args,
                    used,
                    out,
                ),
            };
        }
    };
    let files = program.emit(&request, &args.workgroup.options(options), language)?;
    if files.is_empty() {
        let why = "the answer needs no simulation, so there are no kernels; `--emit plan` shows why";
        terminal::warn(vec![why.to_owned()]);
    }
    deliver(&files.iter().map(|file| (&*file.name, &*file.bytes)).collect::<Vec<_>>(), args, used, out)
}

impl Workgroup {
    fn options(self, options: InspectOptions) -> InspectOptions {
        self.bytes.into_iter().fold(options, InspectOptions::workgroup_memory)
    }

    /// The request's plan, with this much workgroup memory.
    pub fn inspect(
        self,
        program: &Program,
        request: &Request<'_>,
        options: InspectOptions,
    ) -> Result<Inspection, Stop> {
        let plan = program.inspect(request, &self.options(options))?;
        if self.bytes.is_some() && !plan.is_for_gpu() {
            return Err(Stop::Usage("--workgroup-memory is for a GPU, not the CPU".to_owned()));
        }
        Ok(plan)
    }
}

/// Writes the files, each a name and its content, into the folder of `-o`, or else prints them.
fn deliver(
    files: &[(&str, &[u8])],
    args: &CompileArgs,
    used: &mut UsedFiles,
    out: &mut dyn Write,
) -> CommandResult {
    let folder = args.output.as_deref();
    folder.map(|folder| write_folder(folder, files, used)).transpose()?;
    if args.run.format.json {
        let listed = files.iter().map(|(name, bytes)| ListedFile {
            name,
            text: folder.is_none().then(|| str::from_utf8(bytes).ok()).flatten(),
        });
        return json::print(&Listing { files: listed.collect() }, out);
    }
    match (folder, files) {
        (Some(folder), [(name, _)]) => writeln!(out, "Wrote {}", folder.join(name).display())?,
        (Some(folder), _) => writeln!(out, "Wrote {} in {}", counted(files.len(), "file"), folder.display())?,
        (None, [(_, bytes)]) => out.write_all(bytes)?,
        (None, _) => {
            for (name, bytes) in files.iter().filter(|(name, _)| !name.ends_with(MANIFEST)) {
                writeln!(out, "// {name}\n{}", String::from_utf8_lossy(bytes))?;
            }
        }
    }
    Ok(())
}

fn write_folder(folder: &Path, files: &[(&str, &[u8])], used: &mut UsedFiles) -> Result<()> {
    std::fs::create_dir_all(folder)
        .map_err(|error| Error::Io(format!("cannot make the folder {}: {error}", folder.display())))?;
    let places = files.iter().map(|(name, _)| used.output(&folder.join(name))).collect::<Result<Vec<_>>>()?;
    places.iter().zip(files).try_for_each(|(place, (_, bytes))| place.write_whole(bytes))
}
