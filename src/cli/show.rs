//! A run's results, for people.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::io::{self, Write};

use console::style;

use super::args::RunArgs;
use super::run::Finished;
use super::{table, terminal};
use crate::host::check_memory;
use crate::text::{counted, duration, element_name, fitted, passes, rounded_bytes};
use crate::{Array, Gradients, Method, Precision, Result, Results, Samples};

const MOST_OUTCOMES: usize = 32;
const LONGEST_BAR: usize = 40;

struct Page<'a> {
    run: &'a Finished<'a>,
    out: &'a mut dyn Write,
    width: usize,
    /// The name of each output.
    names: Vec<String>,
}

/// Refuses tables that do not fit. Each is held whole as text, to align its columns.
pub(super) fn check_room(run: &Finished<'_>) -> Result<()> {
    const BYTES_FOR_A_CELL: usize = 112;
    let Some(outputs) = &run.results.outputs else { return Ok(()) };
    let gradients =
        run.results.jacobian.iter().flat_map(Gradients::iter).map(|(_, array)| array.data().len());
    let numbers = outputs.data().len().max(gradients.sum::<usize>() / run.samples().max(1));
    let cells = numbers + run.samples() + run.program.circuit().outputs();
    check_memory(
        cells as u128 * BYTES_FOR_A_CELL as u128,
        "a table of the results, which --json does without,",
    )
}

pub(super) fn print_run(run: &Finished<'_>, args: &RunArgs, out: &mut dyn Write) -> io::Result<()> {
    let results = &run.results;
    let shown = if results.outputs.is_some() { usize::MAX } else { 0 };
    let names = run.program.circuit().output_labels().take(shown).map(|name| fitted(&name, 60)).collect();
    let mut page = Page { run, out, width: terminal::width(), names };
    results.outputs.iter().try_for_each(|outputs| page.outputs(outputs))?;
    for sample in 0..run.samples() {
        results.jacobian.iter().try_for_each(|gradients| page.gradients(gradients, sample))?;
        results.top.get(sample).map_or(Ok(()), |top| page.top(top, sample))?;
        results.samples.get(sample).map_or(Ok(()), |samples| page.counts(samples, sample))?;
    }
    page.summary(args)?;
    results.profile.iter().try_for_each(|profile| writeln!(page.out, "\n{}", profile.to_string().trim_end()))
}

impl Page<'_> {
    /// Only digits that the precision supports, and never `-0.000000`.
    fn number(&self, value: f64) -> String {
        let decimals = if self.run.program.precision() == Precision::F32 { 6 } else { 12 };
        let text = format!("{value:.decimals$}");
        if text.trim_matches(['-', '0', '.']).is_empty() { text.replace('-', "") } else { text }
    }

    fn heading(&mut self, title: &str, sample: usize) -> io::Result<()> {
        let suffix =
            if self.run.results.batch.is_empty() { String::new() } else { format!(", sample {sample}") };
        writeln!(self.out, "{}", style(format!("{title}{suffix}")).bold())
    }

    fn table(&mut self, corner: &str, rows: &[Vec<String>]) -> io::Result<()> {
        let header: Vec<String> = [corner.to_owned()].into_iter().chain(self.names.iter().cloned()).collect();
        table::print(&header, rows, self.width, self.out)?;
        writeln!(self.out)
    }

    fn outputs(&mut self, outputs: &Array) -> io::Result<()> {
        let errors = self.run.results.standard_errors.as_ref().map(Array::data);
        let numbers = outputs.data().iter().enumerate().map(|(place, value)| match errors {
            Some(errors) => format!("{} ± {}", self.number(*value), self.number(errors[place])),
            None => self.number(*value),
        });
        if self.run.results.batch.is_empty() {
            let rows: Vec<_> =
                self.names.iter().zip(numbers).map(|(name, number)| vec![name.clone(), number]).collect();
            table::print(&[], &rows, self.width, self.out)?;
            return writeln!(self.out);
        }
        let numbers: Vec<String> = numbers.collect();
        let rows = numbers
            .chunks(self.names.len())
            .enumerate()
            .map(|(sample, row)| [&[sample.to_string()], row].concat());
        self.table("sample", &rows.collect::<Vec<_>>())
    }

    fn gradients(&mut self, gradients: &Gradients, sample: usize) -> io::Result<()> {
        let mut rows = Vec::new();
        for (name, array) in gradients.iter() {
            let shape = &array.shape()[self.run.results.batch.len() + 1..];
            let (size, outputs) = (shape.iter().product::<usize>(), self.names.len());
            for element in 0..size {
                let row = (0..outputs)
                    .map(|output| self.number(array.data()[(sample * outputs + output) * size + element]));
                rows.push([fitted(&element_name(name, shape, element), 60)].into_iter().chain(row).collect());
            }
        }
        self.heading("Gradients", sample)?;
        if rows.is_empty() {
            writeln!(self.out, "The circuit has no input or param.\n")
        } else {
            self.table("by", &rows)
        }
    }

    fn top(&mut self, top: &[(String, f64)], sample: usize) -> io::Result<()> {
        self.heading("Likeliest states", sample)?;
        let text = |p: f64| if p > 0.0 && p < 1e-3 { format!("{p:.2e}") } else { self.number(p) };
        let bars: Vec<_> = top.iter().map(|(bits, p)| (bits.as_str(), text(*p), *p)).collect();
        self.histogram(&bars)?;
        writeln!(self.out)
    }

    fn counts(&mut self, samples: &Samples, sample: usize) -> io::Result<()> {
        let shots = samples.shots();
        let registers: Vec<&str> = self.run.program.circuit().registers().map(|(name, _)| name).collect();
        let order = match registers.len() {
            2..=8 if samples.registers().count() == registers.len() => {
                format!(" of {}", fitted(&registers.into_iter().rev().collect::<Vec<_>>().join(" "), 80))
            }
            _ => String::new(),
        };
        self.heading(&format!("{}{order}", counted(shots as usize, "shot")), sample)?;
        let (outcomes, mut commonest) = (samples.each_count(), BinaryHeap::new());
        let others = outcomes.len().saturating_sub(MOST_OUTCOMES);
        for (bits, count) in outcomes {
            commonest.push((Reverse(count), bits));
            if commonest.len() > MOST_OUTCOMES {
                commonest.pop();
            }
        }
        let mut counts: Vec<(String, u64)> =
            commonest.into_iter().map(|(count, bits)| (bits, count.0)).collect();
        counts.sort();
        let share = |count: u64| 100.0 * count as f64 / shots as f64;
        let bars: Vec<_> = counts
            .iter()
            .map(|(bits, count)| (bits.as_str(), format!("{count}  {:5.1}%", share(*count)), *count as f64))
            .collect();
        self.histogram(&bars)?;
        if others > 0 {
            let listed: u64 = counts.iter().map(|(_, count)| count).sum();
            let (outcomes, share) = (counted(others, "more outcome"), share(shots - listed));
            writeln!(self.out, "… and {outcomes}, with {share:.1}% of the shots; --json lists them all")?;
        }
        writeln!(self.out)
    }

    /// Each line has a bit string, a figure and a bar as long as its size.
    fn histogram(&mut self, lines: &[(&str, String, f64)]) -> io::Result<()> {
        const EIGHTHS: [&str; 8] = ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"];
        let figures = lines.iter().map(|line| line.1.len()).max().unwrap_or(0);
        let largest = lines.iter().map(|line| line.2).fold(f64::MIN_POSITIVE, f64::max);
        for (bits, figure, size) in lines {
            let room = self.width.saturating_sub(bits.len() + figures + 4).min(LONGEST_BAR);
            let eighths = (size / largest * 8.0 * room as f64).round() as usize;
            let bar = "█".repeat(eighths / 8) + EIGHTHS[eighths % 8];
            let gap = if bar.is_empty() { "" } else { "  " };
            writeln!(self.out, "{bits}  {figure:>figures$}{gap}{}", style(bar).cyan())?;
        }
        Ok(())
    }

    fn summary(&mut self, args: &RunArgs) -> io::Result<()> {
        let (program, stats) = (self.run.program, &self.run.results.stats);
        let mut fields = Vec::new();
        if let Some(path) = &args.outputs.state {
            fields.push(("state", format!("written to {}", path.display())));
        }
        if let Some(path) = &args.outputs.density_matrix {
            fields.push(("matrix", format!("written to {}", path.display())));
        }
        if let Some(path) = &args.trace {
            fields.push(("trace", format!("written to {}; open it at ui.perfetto.dev", path.display())));
        }
        let (qubits, gates) = (counted(program.circuit().qubits(), "qubit"), counted(stats.gates, "gate"));
        let passes = passes(stats.passes);
        fields.push(("circuit", format!("{qubits}, {gates}, {passes}, {}", program.precision())));
        if stats.exchanges > 0 {
            fields.push((
                "exchanges",
                format!("{}, which moved {}", stats.exchanges, rounded_bytes(stats.exchanged_bytes.into())),
            ));
        }
        let Results { method, method_reason, standard_errors, .. } = &self.run.results;
        if method_reason.is_some() || matches!(method, Method::Density | Method::Trajectories) {
            let reason = method_reason.as_ref().map_or(String::new(), |reason| format!(": {reason}"));
            fields.push(("method", format!("{method}{reason}")));
        }
        if standard_errors.is_some() {
            fields.push(("outputs", "estimates, each ± its standard error".to_owned()));
        }
        for device in &self.run.results.devices {
            let kernels = device.kernels.map_or(String::new(), |kernels| format!(", {kernels} kernels"));
            let kind = if device.id == device.kind.to_string() {
                String::new()
            } else {
                format!(" ({})", device.kind)
            };
            fields.push(("device", format!("{}{kind}: {}{kernels}", device.id, device.name)));
            fields.push(("reason", device.reason.clone()));
        }
        let [parse, compile, run, first] =
            [self.run.parse.as_secs_f64() * 1e3, stats.compile_ms, stats.run_ms, self.run.first_run_ms]
                .map(duration);
        let repeats = if args.repeat > 1 {
            format!(" (shortest of {}; the first took {first})", args.repeat)
        } else {
            String::new()
        };
        fields.push(("time", format!("parse {parse}, compile {compile}, run {run}{repeats}")));
        table::print_fields(&fields, self.out)
    }
}
