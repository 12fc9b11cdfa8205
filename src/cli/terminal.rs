//! The progress bar, and messages on standard error.

use std::fmt::{self, Display};
use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use indicatif::{HumanDuration, ProgressBar, ProgressDrawTarget, ProgressState, ProgressStyle};

use super::signals::check_interrupt;

static IS_SILENT: AtomicBool = AtomicBool::new(false);

/// For the ranks after the first, which speaks for all.
pub(super) fn fall_silent() {
    IS_SILENT.store(true, Relaxed);
}

/// Writes a line to standard error. Unlike `eprintln!`, it survives a closed one.
pub(super) fn tell(message: impl Display) {
    if !IS_SILENT.load(Relaxed) {
        let _ = writeln!(io::stderr(), "{}", message.to_string().trim_end());
    }
}

pub(super) fn warn(warnings: Vec<String>) {
    for warning in warnings {
        tell(format_args!("{}: {warning}", console::style("warning").yellow().bold().for_stderr()));
    }
}

/// The width to fill on standard output.
pub(super) fn width() -> usize {
    let stated = || std::env::var("COLUMNS").ok()?.parse().ok();
    let measured = console::Term::stdout().size_checked().map(|(_, columns)| usize::from(columns));
    measured.or_else(stated).unwrap_or(100).max(20)
}

/// A bar on standard error, if that is a terminal, which appears once the work has proved long.
pub(super) struct ProgressLine(ProgressBar);

impl ProgressLine {
    const STEPS: u64 = 1000;

    pub fn new() -> Self {
        let style = ProgressStyle::with_template("{bar:40.cyan/dim} {percent:>3}%  {left}  {wide_msg}");
        let left = |state: &ProgressState, out: &mut dyn fmt::Write| {
            if state.pos() > 0 {
                let _ = write!(out, "{:#} left", HumanDuration(state.eta()));
            }
        };
        let style = style.expect("the template is valid").progress_chars("━╸─").with_key("left", left);
        Self(ProgressBar::with_draw_target(Some(Self::STEPS), ProgressDrawTarget::hidden()).with_style(style))
    }

    /// Shows the share that is done, and tells whether to go on.
    pub fn advance(&self, done: f64) -> bool {
        if self.0.is_hidden() && self.0.elapsed() > Duration::from_millis(500) && !IS_SILENT.load(Relaxed) {
            self.0.set_draw_target(ProgressDrawTarget::stderr());
        }
        self.0.set_position((done * Self::STEPS as f64) as u64);
        check_interrupt().is_ok()
    }

    pub fn describe(&self, step: String) {
        self.0.set_message(step);
    }

    /// Takes the bar off the screen while something is printed.
    pub fn aside<T>(&self, print: impl FnOnce() -> T) -> T {
        self.0.suspend(print)
    }
}

impl Drop for ProgressLine {
    fn drop(&mut self) {
        self.0.finish_and_clear();
    }
}
