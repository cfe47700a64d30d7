//! Whose fault a failure was. Exit codes, nights and bisection all go by this one answer.

use serde::Deserialize;

#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Blame {
    /// The command line, a recipe or the configuration asks for something that cannot be.
    Usage,
    /// This llama.cpp with this ROCm would fail on any machine, at any time.
    Versions,
    /// This machine is in the way: its tools, memory, disk or GPU, or the state of its store.
    Machine,
    /// A server could not be reached, or gave a wrong answer.
    Network,
    /// It may be the versions or the machine, and nothing shows which.
    Unclear,
}

impl Blame {
    /// Whether the fault lies outside what was asked for, so that another version would fare no better.
    pub fn is_outside(self) -> bool {
        match self {
            Self::Machine | Self::Network => true,
            Self::Usage | Self::Versions | Self::Unclear => false,
        }
    }

    pub fn exit_code(self) -> u8 {
        match self {
            Self::Usage => 2,
            Self::Versions | Self::Machine | Self::Network | Self::Unclear => 1,
        }
    }
}
