//! Whose fault a failure was. Exit codes, nights and bisection all go by this one answer.

use serde::Deserialize;

#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Blame {
    /// The command line, a recipe or the configuration asks for something that cannot be.
    Call,
    /// This llama.cpp with this ROCm would fail on any machine, at any time.
    Versions,
    /// This machine is in the way: its tools, memory, disk or GPU, or the state of its store.
    Machine,
    /// A server could not be reached, or gave a wrong answer.
    Network,
}

impl Blame {
    /// Whether the same request would fail again, whatever the network and the machine do.
    pub fn is_lasting(self) -> bool {
        match self {
            Self::Call | Self::Versions => true,
            Self::Machine | Self::Network => false,
        }
    }

    pub fn exit_code(self) -> u8 {
        match self {
            Self::Call => 2,
            Self::Versions | Self::Machine | Self::Network => 1,
        }
    }
}
