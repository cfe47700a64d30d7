//! What a server's log says of its requests and its troubles. No text of a prompt or an answer is taken from it.

use std::sync::LazyLock;

use regex::Regex;
use serde::{Deserialize, Serialize};

/// A server logs each request from this level on.
pub const LEVEL_OF_REQUESTS: u32 = 3;
/// From this level on the log holds the prompts, and any line may be a part of one.
pub const LEVEL_OF_PROMPTS: u32 = 5;
/// A line that is kept is cut to this many characters.
const LONGEST_LINE: usize = 300;

#[derive(Debug, PartialEq)]
pub enum LogEvent {
    /// A request has begun, with a prompt of this many tokens.
    Request(u32),
    /// A batch of a prompt has been read.
    Batch,
    Read(Timing),
    Wrote(Timing),
    /// A request has ended at this depth.
    Done(u32),
    /// The server stays up after this, and fails every request.
    LostDevice,
    /// A router's model with this name has crashed.
    ModelCrashed(String),
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Timing {
    pub tokens: u32,
    pub seconds: f64,
}

/// Each pattern starts at the start of a line, so that a prompt which quotes a log is not taken for one.
fn pattern(text: &str) -> Regex {
    let pattern = format!(r"^(?:[0-9.]+ [IWE] )?(?:{text})");
    Regex::new(&pattern).expect("the pattern is valid")
}

static EVENT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"(?:slot +[!-~]+: id +[0-9]+ \| task -?[0-9]+ \|)? *(?:",
        r"new prompt, [ -~]*n_tokens = (?<request>[0-9]+)",
        r"|(?<batch>(?:cached )?n_tokens = [0-9]+, memory_seq_rm|prompt processing|n_decoded =)",
        r"|(?<prompt>prompt )?eval time = +(?<ms>[0-9.]+) ms / +(?<tokens>[0-9]+) tokens",
        r"|stop processing: n_tokens = (?<done>[0-9]+))",
        r"|(?<lost>ggml_vulkan: device lost on|srv +[!-~]+: decode\(\) failed: vk::[!-~]+: ErrorDeviceLost)",
        r"|srv +[!-~]+: instance name=(?<model>[!-~]+) exited with status -?[1-9]",
    ))
});

/// Lines that cannot hold the user's text: those from ggml, the GPU's libraries or a crash.
static WITHOUT_USERS_TEXT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"[!-~]*(?:ggml|llama|server-)[!-~]*\.(?:c|cpp|cu|cuh|h|hpp):[0-9]+: |#[0-9]+ +0x|[!-~]+\([!-~]*\) ?\[0x",
        r"|(?:ggml|llama|graph|alloc|process)_[0-9a-z_]*:|(?:radv|radv/amdgpu|amdgpu|rocBLAS error):",
        r"|(?:ROCm|HIP|CUDA) error|Memory access fault by GPU|HW Exception by GPU|:0:roc",
        r"|terminate called| +what\(\): +(?:vk::|std::bad_alloc)| +current device: ",
    ))
});

/// A router puts each model's port before its lines.
pub fn split_off_the_port(line: &str) -> (Option<u16>, &str) {
    let split = || {
        let (port, rest) = line.strip_prefix('[')?.split_once("] ")?;
        Some((Some(port.trim().parse().ok()?), rest))
    };
    split().unwrap_or((None, line))
}

impl LogEvent {
    /// `line` must not start with a router's port; see [`split_off_the_port`].
    pub fn in_line(line: &str) -> Option<Self> {
        let found = EVENT.captures(line)?;
        let part = |name| found.name(name).map(|part| part.as_str());
        let number = |name| part(name)?.parse::<u32>().ok();
        if let Some(milliseconds) = part("ms") {
            let timing = Timing {
                tokens: number("tokens")?,
                seconds: milliseconds.parse::<f64>().ok()? / 1000.0,
            };
            return Some(match part("prompt") {
                Some(_) => Self::Read(timing),
                None => Self::Wrote(timing),
            });
        }
        None.or(number("request").map(Self::Request))
            .or(number("done").map(Self::Done))
            .or(part("batch").map(|_| Self::Batch))
            .or(part("lost").map(|_| Self::LostDevice))
            .or(part("model").map(|name| Self::ModelCrashed(name.to_owned())))
    }
}

/// Whether a line starts with the server's timestamp. Only the first line of a message does.
pub fn starts_a_message(line: &str) -> bool {
    let time = line.split(' ').next().unwrap_or_default();
    time.split('.')
        .filter(|part| part.parse::<u32>().is_ok())
        .count()
        == 4
}

/// The line, if it is of a kind that holds nothing of a prompt or an answer.
pub fn fit_to_keep(line: &str) -> Option<String> {
    let (_, text) = split_off_the_port(line);
    let is_known = EVENT.is_match(text) || WITHOUT_USERS_TEXT.is_match(text);
    is_known.then(|| format!("{:.LONGEST_LINE$}", line.replace(char::is_control, " ")))
}

#[cfg(test)]
mod tests {
    use super::*;

    const SLOT: &str = "0.07.520.200 I slot print_timing: id  0 | task 1 |";

    #[test]
    fn the_servers_lines_give_their_numbers() {
        let timing = |tokens, seconds| Timing { tokens, seconds };
        for (text, event) in [
            (
                "new prompt, n_ctx_slot = 1024, n_keep = 0, task.n_tokens = 200",
                LogEvent::Request(200),
            ),
            (
                "cached n_tokens = 64, memory_seq_rm [64, end)",
                LogEvent::Batch,
            ),
            (
                "prompt eval time =    3000.00 ms /   200 tokens (",
                LogEvent::Read(timing(200, 3.0)),
            ),
            (
                "       eval time =     500.00 ms /     8 tokens (",
                LogEvent::Wrote(timing(8, 0.5)),
            ),
            (
                "stop processing: n_tokens = 207, truncated = 0",
                LogEvent::Done(207),
            ),
        ] {
            assert_eq!(LogEvent::in_line(&format!("{SLOT} {text}")), Some(event));
        }
    }

    #[test]
    fn a_routers_model_that_ends_well_has_not_crashed() {
        let ended = |status| {
            LogEvent::in_line(&format!(
                "0.10.583.277 I srv           run: instance name=t exited with status {status}"
            ))
        };
        assert_eq!(ended(1), Some(LogEvent::ModelCrashed("t".into())));
        assert_eq!(ended(0), None);
    }

    #[test]
    fn a_lost_device_that_a_prompt_quotes_is_none() {
        let lost = "ggml_vulkan: device lost on Vulkan0";
        let quoted = format!("0.01.000.000 W srv operator(): got exception: cannot parse: {lost}");
        assert_eq!(LogEvent::in_line(lost), Some(LogEvent::LostDevice));
        assert_eq!(LogEvent::in_line(&quoted), None);
        assert_eq!(fit_to_keep(&quoted), None);
    }

    #[test]
    fn the_further_lines_of_a_quoted_answer_are_not_kept() {
        for line in [
            "main.cpp:12: my code",
            "graphics: my plan",
            "allocation: my money",
        ] {
            assert_eq!(fit_to_keep(line), None);
        }
    }

    #[test]
    fn the_lines_of_a_crash_are_kept() {
        for line in [
            "[38513] /src/ggml/src/ggml-cuda/ggml-cuda.cu:94: ROCm error",
            "0.01.000.000 E ROCm error: an illegal memory access was encountered",
            "Memory access fault by GPU node-1 (Agent handle: 0x55) on address 0x7f",
            "  what():  vk::Queue::submit: ErrorDeviceLost",
        ] {
            assert_eq!(fit_to_keep(line).as_deref(), Some(line));
        }
    }
}
