//! Draws the core's progress: bars on a terminal, and elsewhere a plain line per step.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use console::style;
use indicatif::{MultiProgress, ProgressBar, ProgressDrawTarget, ProgressStyle};

use super::print;
use crate::base::types::text::join;
use crate::base::types::{Event, Progress, Step, Warning};

/// After this many further lines, a warning has scrolled off a small terminal.
const LINES_TO_SCROLL_AWAY: usize = 16;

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
    /// Each warning, with the number of lines that had been printed by then.
    warnings: Vec<(Warning, usize)>,
    lines: usize,
    /// The notes, and the steps that come again and again, which are printed only the first time.
    said: BTreeSet<String>,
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
        Step::Try => "Trying",
        Step::Bundle => "Bundling",
        Step::Wait => "Waiting",
        Step::Serve => "Starting",
    }
}

/// A short name for a warning: its id, or else its first words.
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
        self.record().lines += line.to_string().lines().count();
        self.bars.suspend(|| print::aside(line));
    }

    fn is_new(&self, text: &str) -> bool {
        self.record().said.insert(text.to_owned())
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
            .map(|(warning, _)| warning.to_string())
            .collect()
    }

    /// Names the warnings that have scrolled out of sight, as they do during a long compile.
    pub fn recall_warnings(&self) {
        let record = self.record();
        let earlier = record
            .warnings
            .iter()
            .filter(|(_, line)| record.lines - line >= LINES_TO_SCROLL_AWAY);
        let names = join(earlier.map(|(warning, _)| name_of(warning)), ", ");
        drop(record);
        if !names.is_empty() {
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
        let is_repeated = matches!(step, Step::Fetch | Step::Measure) && !self.is_new(what);
        if self.verbosity != Verbosity::Quiet && !is_repeated {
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
        self.record().running.insert(step, (bar, Instant::now()));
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
            // Bytes that an earlier run fetched must not count towards this run's speed.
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
            Event::Note(text) if self.verbosity != Verbosity::Quiet && self.is_new(text) => {
                self.say(print::labelled(
                    style("note:").for_stderr().cyan().bold(),
                    text,
                ));
            }
            Event::Warning(warning) if self.is_new(&warning.to_string()) => {
                self.say_warning(&warning.to_string());
                let mut record = self.record();
                let line = record.lines;
                record.warnings.push((warning, line));
            }
            Event::Output(line) if self.verbosity == Verbosity::Verbose => self.say(line),
            Event::Note(_) | Event::Warning(_) | Event::Output(_) => {}
        }
    }
}
