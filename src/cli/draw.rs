//! `qcc draw`.

use std::io::Write;
use std::sync::Arc;

use super::args::{DrawArgs, OutputArgs};
use super::{CommandResult, Stop, load, terminal};
use crate::Program;
use crate::cli::data::UsedFiles;

const SVG_WIDTH: usize = 150;

pub(super) fn draw(args: &DrawArgs, out: &mut dyn Write) -> CommandResult {
    let extension = args.output.as_ref().and_then(|path| path.extension()).unwrap_or_default();
    let extension = extension.to_string_lossy().to_lowercase();
    if ["png", "jpg", "jpeg", "gif", "pdf", "eps", "tex", "html"].contains(&extension.as_str()) {
        return Err(Stop::Usage(format!("cannot draw a .{extension} file; the formats are .svg and text")));
    }
    let files = &mut UsedFiles::default();
    let circuit = load::circuit(&args.circuit.file, &args.circuit.defines, files)?;
    let outputs = OutputArgs::default();
    let circuit = Arc::new(load::with_noise(circuit, args.noise.read(files)?.as_ref(), &outputs)?);
    let file = args.output.as_deref().map(|path| files.output(path)).transpose()?;
    let drawing = if args.plan {
        let program = Program::new(circuit.clone(), &args.device.options())?;
        args.workgroup
            .inspect(&program, &outputs.request(&circuit, &[]), crate::InspectOptions::new())?
            .draw()?
    } else {
        circuit.draw()
    };
    let picture = if extension == "svg" {
        drawing.svg(args.width.unwrap_or(SVG_WIDTH))?
    } else {
        drawing.text(args.width.unwrap_or_else(terminal::width))?
    };
    match file {
        Some(file) => Ok(file.write_whole(picture.as_bytes())?),
        None => Ok(out.write_all(picture.as_bytes())?),
    }
}
