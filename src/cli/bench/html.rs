//! One self-contained page that compares the results of any number of machines.

use std::fmt::{self, Display};

use super::plot::{Curve, Pen, Plot};
use super::record::{BenchRecord, Check, DeviceRecord, Measurement};
use crate::text::Escaped;

pub(crate) fn report(records: &[BenchRecord]) -> String {
    let devices = records.iter().flat_map(|record| record.devices.iter().map(move |device| (record, device)));
    let entries = devices.enumerate().map(|(index, (record, device))| DeviceEntry {
        record,
        device,
        pen: Pen { index, dashed: device.is_software() },
        name: if records.len() > 1 && !device.name.starts_with(&record.label) {
            format!("{}: {}", record.label, device.title())
        } else {
            device.title()
        },
    });
    let mut series = Vec::new();
    for name in records.iter().flat_map(BenchRecord::measurements).map(|it| it.case.series()) {
        if !series.contains(&name) {
            series.push(name);
        }
    }
    ReportPage { entries: entries.collect(), series }.to_string()
}

struct ReportPage<'a> {
    entries: Vec<DeviceEntry<'a>>,
    series: Vec<String>,
}

/// One device of one machine.
struct DeviceEntry<'a> {
    record: &'a BenchRecord,
    device: &'a DeviceRecord,
    pen: Pen,
    name: String,
}

/// How an adapter compares with its own machine's CPU on one series.
#[derive(Debug, PartialEq)]
pub(super) enum Crossing {
    NoCommonSize,
    /// Slower at the largest size that both ran.
    NotBy(usize),
    /// Faster at this size and every larger one, and by this factor at the largest.
    From(usize, f64),
}

/// The right answers of one series, smallest first. A wrong answer has no time worth showing.
fn points<'a>(device: &'a DeviceRecord, series: &str) -> Vec<&'a Measurement> {
    let mut found: Vec<_> =
        device.results.iter().filter(|it| it.check != Check::Failed && it.case.series() == series).collect();
    found.sort_by_key(|it| it.case.qubits);
    found
}

pub(super) fn crossing(record: &BenchRecord, adapter: &DeviceRecord, series: &str) -> Crossing {
    let cpu = record
        .devices
        .iter()
        .find(|device| device.kind == "cpu")
        .map_or(Vec::new(), |cpu| points(cpu, series));
    let speedup = |it: &Measurement| {
        Some((it.case.qubits, cpu.iter().find(|other| other.case == it.case)?.warm_ms / it.warm_ms))
    };
    let speedups: Vec<(usize, f64)> = points(adapter, series).into_iter().filter_map(speedup).collect();
    match (speedups.last(), speedups.iter().rev().take_while(|(_, speedup)| *speedup > 1.0).last()) {
        (None, _) => Crossing::NoCommonSize,
        (Some((largest, _)), None) => Crossing::NotBy(*largest),
        (Some((_, speedup)), Some((first, _))) => Crossing::From(*first, *speedup),
    }
}

impl DeviceEntry<'_> {
    fn label(&self) -> String {
        format!("{}{}", self.pen.swatch(), Escaped(&self.name))
    }
}

impl Display for ReportPage<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(out, "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">")?;
        writeln!(out, r#"<meta name="viewport" content="width=device-width, initial-scale=1">"#)?;
        writeln!(
            out,
            r#"<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">"#
        )?;
        writeln!(
            out,
            "<title>qcc benchmark</title>\n<style>\n{}</style>\n<h1>qcc benchmark</h1>",
            include_str!("report.css")
        )?;
        self.devices(out)?;
        self.plots(out, "Warm time", "The shortest run once everything is compiled. Lower is better. A ring marks the size from which an adapter beats its machine's CPU.", true)?;
        self.crossings(out)?;
        self.shares(out)?;
        self.plots(out, "Cold time", "Compilation, shader builds and the first run.", false)?;
        self.details(out)?;
        writeln!(out, "</html>")
    }
}

impl ReportPage<'_> {
    fn devices(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rows = self.entries.iter().map(|entry| {
            let (record, device) = (entry.record, entry.device);
            let wrong = device.results.iter().filter(|it| it.check == Check::Failed).count();
            let checks = match (wrong, device.missing.iter().filter(|it| it.fault).count()) {
                (0, 0) => format!("{} right", device.results.len()),
                (wrong, faults) => format!(r#"<span class="warning">{wrong} wrong, {faults} failed</span>"#),
            };
            let driver = if device.kind == "cpu" {
                String::new()
            } else {
                format!("{} {}", device.backend, device.driver)
            };
            let copy = device.copy_gb_per_s.map_or("-".to_owned(), |rate| format!("{rate:.1}&nbsp;GB/s"));
            let [driver, system, version] =
                [&driver, &record.system, &record.qcc_version].map(|text| Escaped(text).to_string());
            vec![entry.label(), driver, system, version, copy, checks]
        });
        table(
            out,
            "text",
            &["device", "driver", "system", "qcc", "copy rate", "answers"].map(String::from),
            rows,
        )?;
        if self.entries.iter().any(|entry| entry.device.is_software()) {
            writeln!(
                out,
                "<p>A software adapter, drawn dashed, runs GPU code on the CPU. Its times say nothing of any GPU.</p>"
            )?;
        }
        Ok(())
    }

    fn plots(&self, out: &mut fmt::Formatter<'_>, title: &str, text: &str, warm: bool) -> fmt::Result {
        writeln!(out, "<h2>{title}</h2>\n<p>{text}</p>\n<ul class=\"legend\">")?;
        self.entries.iter().try_for_each(|entry| writeln!(out, "<li>{}</li>", entry.label()))?;
        writeln!(out, "</ul>\n<div class=\"plots\">")?;
        for series in &self.series {
            let curves = self.entries.iter().map(|entry| Curve {
                name: entry.name.clone(),
                pen: entry.pen,
                points: (points(entry.device, series).iter())
                    .map(|it| (it.case.qubits, if warm { it.warm_ms } else { it.cold_ms }))
                    .collect(),
                marked: match crossing(entry.record, entry.device, series) {
                    Crossing::From(qubits, _) if warm => Some(qubits),
                    _ => None,
                },
            });
            let curves: Vec<Curve> = curves.filter(|curve| !curve.points.is_empty()).collect();
            if !curves.is_empty() {
                writeln!(
                    out,
                    "<figure><figcaption>{}</figcaption>\n{}</figure>",
                    Escaped(series),
                    Plot(curves)
                )?;
            }
        }
        writeln!(out, "</div>")
    }

    fn crossings(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(out, "<h2>Where the GPU overtakes the CPU</h2>")?;
        let adapters: Vec<&DeviceEntry<'_>> =
            self.entries.iter().filter(|entry| entry.device.kind != "cpu").collect();
        if adapters.is_empty() {
            return writeln!(out, "<p>No adapter was measured.</p>");
        }
        writeln!(
            out,
            "<p>Warm, against the CPU of the same machine. The factor is that of the largest size that both ran.</p>"
        )?;
        self.by_series(out, &adapters, |entry, series| match crossing(entry.record, entry.device, series) {
            Crossing::NoCommonSize => "-".to_owned(),
            Crossing::NotBy(qubits) => format!("not by {qubits} qubits"),
            Crossing::From(qubits, speedup) => format!("<b>from {qubits} qubits</b>, {speedup:.1}×"),
        })
    }

    fn shares(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(out, "<h2>Share of copy bandwidth</h2>")?;
        writeln!(
            out,
            "<p>At the largest size measured. Near 100%, memory is the limit and only fewer passes help; a state that fits a cache can go beyond.</p>"
        )?;
        self.by_series(out, &self.entries.iter().collect::<Vec<_>>(), |entry, series| {
            let largest = points(entry.device, series).last().and_then(|it| Some((it.case.qubits, 100.0 * it.copy_share?)));
            largest.map_or("-".to_owned(), |(qubits, percent)| {
                let (width, colour) = (0.6 * percent.clamp(0.0, 100.0), entry.pen.colour());
                format!(r#"<span class="bar" style="width:{width:.0}px;background:{colour}"></span>{percent:.0}% at {qubits}&nbsp;qubits"#)
            })
        })
    }

    /// A table with a row for each series and a column for each entry.
    fn by_series(
        &self,
        out: &mut fmt::Formatter<'_>,
        entries: &[&DeviceEntry<'_>],
        cell: impl Fn(&DeviceEntry<'_>, &str) -> String,
    ) -> fmt::Result {
        let header: Vec<String> =
            ["workload".to_owned()].into_iter().chain(entries.iter().map(|entry| entry.label())).collect();
        let rows = self.series.iter().map(|series| {
            [Escaped(series).to_string()]
                .into_iter()
                .chain(entries.iter().map(|entry| cell(entry, series)))
                .collect()
        });
        table(out, "text", &header, rows)
    }

    fn details(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(out, "<h2>Every result</h2>")?;
        for entry in &self.entries {
            writeln!(out, "<details><summary>{}</summary>", entry.label())?;
            let rows = entry
                .device
                .results
                .iter()
                .map(|it| it.cells().map(|cell| Escaped(&cell).to_string()).to_vec());
            table(out, "numbers", &Measurement::COLUMNS.map(String::from), rows)?;
            for missing in &entry.device.missing {
                let (series, qubits) = (missing.case.series(), missing.case.qubits);
                writeln!(
                    out,
                    "<div>{} at {qubits} qubits: {}</div>",
                    Escaped(&series),
                    Escaped(&missing.reason)
                )?;
            }
            writeln!(out, "</details>")?;
        }
        Ok(())
    }
}

/// The cells are markup.
fn table(
    out: &mut fmt::Formatter<'_>,
    class: &str,
    header: &[String],
    mut rows: impl Iterator<Item = Vec<String>>,
) -> fmt::Result {
    writeln!(
        out,
        "<div class=\"scroll\"><table class=\"{class}\">\n<tr><th>{}</th></tr>",
        header.join("</th><th>")
    )?;
    rows.try_for_each(|cells| writeln!(out, "<tr><td>{}</td></tr>", cells.join("</td><td>")))?;
    writeln!(out, "</table></div>")
}
