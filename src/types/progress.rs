//! What the core tells the user while it works. The command line decides how that looks.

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
    Bundle,
    Wait,
    Serve,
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
    Warning(&'a str),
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

    pub fn warn(&self, text: impl AsRef<str>) {
        self.send(Event::Warning(text.as_ref()));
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

    pub fn warn(&self, text: impl AsRef<str>) {
        self.progress.send(Event::Warning(text.as_ref()));
    }
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        self.progress.send(Event::Finish(self.step));
    }
}
