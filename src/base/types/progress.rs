//! What the core tells the user while it works. The command line decides how that looks.

use std::fmt;

use super::Advice;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Step {
    Fetch,
    Download,
    Unpack,
    Configure,
    Compile,
    Inspect,
    Check,
    Load,
    Ask,
    Measure,
    Try,
    Bundle,
    Wait,
    Serve,
}

pub struct Warning {
    pub text: String,
    /// The name of a known trouble, by which the manual lists it.
    pub id: Option<String>,
    pub advice: Option<Advice>,
}

impl Warning {
    pub fn known(id: &str, text: impl Into<String>, advice: Option<Advice>) -> Self {
        Self {
            text: text.into(),
            id: Some(id.to_owned()),
            advice,
        }
    }

    /// Makes its advice speak of the variant that `words` ask for.
    pub fn about(mut self, words: &str) -> Self {
        self.advice = self.advice.map(|advice| advice.about(words));
        self
    }
}

impl From<String> for Warning {
    fn from(text: String) -> Self {
        Self {
            text,
            id: None,
            advice: None,
        }
    }
}

impl From<&str> for Warning {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)?;
        if let Some(id) = &self.id {
            write!(f, " [{id}]")?;
        }
        if let Some(advice) = &self.advice {
            write!(f, "\n{advice}")?;
        }
        Ok(())
    }
}

pub enum Event<'a> {
    Start(Step, &'a str),
    /// Bytes for a download or an unpack, else items.
    Advance {
        step: Step,
        done: u64,
        total: Option<u64>,
    },
    Finish(Step),
    Note(&'a str),
    Warning(Warning),
    /// A line that a child printed.
    Output(&'a str),
}

pub trait Progress: Send + Sync {
    fn send(&self, event: Event<'_>);
}

impl dyn Progress {
    pub fn note(&self, text: impl AsRef<str>) {
        self.send(Event::Note(text.as_ref()));
    }

    pub fn warn(&self, warning: impl Into<Warning>) {
        self.send(Event::Warning(warning.into()));
    }

    pub fn start(&self, step: Step, what: impl AsRef<str>) -> Running<'_> {
        self.send(Event::Start(step, what.as_ref()));
        Running {
            progress: self,
            step,
        }
    }
}

/// A step under way. It ends when this is dropped.
pub struct Running<'a> {
    progress: &'a dyn Progress,
    step: Step,
}

impl Running<'_> {
    pub fn advance(&self, done: u64, total: Option<u64>) {
        self.progress.send(Event::Advance {
            step: self.step,
            done,
            total,
        });
    }

    pub fn warn(&self, warning: impl Into<Warning>) {
        self.progress.send(Event::Warning(warning.into()));
    }
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        self.progress.send(Event::Finish(self.step));
    }
}
