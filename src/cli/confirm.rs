//! Asks before something that cannot be taken back.

use std::io::IsTerminal;

use super::print;
use crate::base::error::Result;

/// Where nobody is at a terminal, the answer is no.
pub fn is_confirmed() -> Result<bool> {
    if !std::io::stdin().is_terminal() {
        return Ok(false);
    }
    print::aside("Type yes to go on:");
    let mut answer = String::new();
    std::io::stdin().read_line(&mut answer)?;
    Ok(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
}
