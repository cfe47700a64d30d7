//! Draws the core's progress: bars on a terminal, and elsewhere a plain line per step.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use console::style;
use indicatif::{MultiProgress, ProgressBar, ProgressDrawTarget, ProgressStyle};

use super::print;
use crate::types::text::join;
use crate::types::{Event, Progress, Step, Warning};

#[derive(Clone, Copy, PartialEq)]
pub enum Verbosity {
    Quiet,
    Normal,
    Verbose,
}

pub struct Terminal {
    verbosity: Verbosity,
    bars: MultiProgress,
    record: Mutex<Record>,
}

#[derive(Default)]
struct Record {
    running: BTreeMap<Step, (ProgressBar, Instant)>,
    seconds: BTreeMap<Step, f64>,
    warnings: Vec<Warning>,
    /// How many of them came before the latest step.
    earlier_warnings: usize,
}

fn verb(step: Step) -> &'static str {
    match step {
        Step::Fetch => "Fetching",
        Step::Download => "Downloading",
        Step::Unpack => "Unpacking",
        Step::Configure => "Configuring",
        Step::Compile => "Compiling",
        Step::Inspect => "Inspecting",
        Step::Check => "Checking",
        Step::Load => "Loading",
        Step::Ask => "Asking",
        Step::Measure => "Measuring",
        Step::Bundle => "Bundling",
        Step::Wait => "Waiting",
        Step::Serve => "Starting",
    }
}

/// A warning goes by its id, or else by its first words.
fn name_of(warning: &Warning) -> String {
    if let Some(id) = &warning.id {
        return format!("[{id}]");
    }
    let first_line = warning.text.lines().next().unwrap_or_default();
    format!("\"{} ...\"", join(first_line.split(' ').take(5), " "))
}

fn look(template: &str) -> ProgressStyle {
    let style = ProgressStyle::with_template(&format!("{{prefix:>11.cyan}} {template}"));
    style
        .expect("the templates are valid")
        .progress_chars("=> ")
}

impl Terminal {
    pub fn new(verbosity: Verbosity) -> Self {
        let target = if verbosity == Verbosity::Quiet {
            ProgressDrawTarget::hidden()
        } else {
            ProgressDrawTarget::stderr()
        };
        Self {
            verbosity,
            bars: MultiProgress::with_draw_target(target),
            record: Mutex::default(),
        }
    }

    fn record(&self) -> MutexGuard<'_, Record> {
        self.record.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn say(&self, line: impl std::fmt::Display) {
        self.bars.suspend(|| print::aside(line));
    }

    fn say_warning(&self, text: &str) {
        self.say(print::labelled(
            style("warning:").for_stderr().yellow().bold(),
            text,
        ));
    }

    pub fn warnings(&self) -> Vec<String> {
        self.record()
            .warnings
            .iter()
            .map(Warning::to_string)
            .collect()
    }

    /// After a long compile they have scrolled out of sight and out of mind.
    pub fn recall_warnings(&self) {
        let record = self.record();
        let earlier = &record.warnings[..record.earlier_warnings];
        if !earlier.is_empty() {
            let names = join(earlier.iter().map(name_of), ", ");
            self.say_warning(&format!("see the warnings further up: {names}"));
        }
    }

    /// How long each step took.
    pub fn seconds(&self) -> BTreeMap<Step, f64> {
        self.record().seconds.clone()
    }

    pub fn close(&self, last_words: &str) {
        let _ = self.bars.clear();
        self.bars.set_draw_target(ProgressDrawTarget::hidden());
        print::aside(format!("\n{last_words}"));
    }

    fn start(&self, step: Step, what: &str) {
        if self.verbosity != Verbosity::Quiet {
            self.say(format!(
                "{:>11} {what}",
                style(verb(step)).for_stderr().green().bold()
            ));
        }
        let bar = self
            .bars
            .add(ProgressBar::no_length().with_style(look("{spinner} {elapsed}")));
        bar.set_prefix(format!("{step:?}").to_lowercase());
        if !self.bars.is_hidden() {
            bar.enable_steady_tick(Duration::from_millis(120));
        }
        let mut record = self.record();
        record.running.insert(step, (bar, Instant::now()));
        record.earlier_warnings = record.warnings.len();
    }

    fn advance(&self, step: Step, done: u64, total: Option<u64>) {
        let Some((bar, _)) = self.record().running.get(&step).cloned() else {
            return;
        };
        let is_first = bar.length().is_none() && bar.position() == 0;
        bar.set_position(done);
        if let Some(total) = total {
            bar.set_length(total);
        }
        if is_first {
            // What an earlier run fetched is no measure of today's speed.
            bar.reset_eta();
            bar.set_style(look(match (step, total) {
                (Step::Download | Step::Unpack, None) => "{spinner} {bytes}  {bytes_per_sec}",
                (Step::Download | Step::Unpack, _) => {
                    "[{bar:20}] {bytes}/{total_bytes}  {bytes_per_sec}  {eta} left"
                }
                (Step::Ask | Step::Measure, _) => "[{bar:20}] {pos}/{len}  {elapsed} so far",
                _ => "[{bar:20}] {pos}/{len}  {per_sec:1}  {elapsed} so far, {eta} left",
            }));
        }
    }
}

impl Progress for Terminal {
    fn send(&self, event: Event<'_>) {
        match event {
            Event::Start(step, what) => self.start(step, what),
            Event::Advance { step, done, total } => self.advance(step, done, total),
            Event::Finish(step) => {
                let mut record = self.record();
                if let Some((bar, start)) = record.running.remove(&step) {
                    bar.finish_and_clear();
                    self.bars.remove(&bar);
                    *record.seconds.entry(step).or_default() += start.elapsed().as_secs_f64();
                }
            }
            Event::Note(text) if self.verbosity != Verbosity::Quiet => {
                self.say(print::labelled(
                    style("note:").for_stderr().cyan().bold(),
                    text,
                ));
            }
            Event::Warning(warning) if !self.warnings().contains(&warning.to_string()) => {
                self.say_warning(&warning.to_string());
                self.record().warnings.push(warning);
            }
            Event::Output(line) if self.verbosity == Verbosity::Verbose => self.say(line),
            Event::Note(_) | Event::Warning(_) | Event::Output(_) => {}
        }
    }
}
