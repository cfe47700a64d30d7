//! Whether a reply holds the right word, and whether it is in the form that clients expect.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::questions::Prompt;
use crate::base::types::text::join;
use crate::server::client::Reply;

/// Such as `<|im_end|>`, `</s>`, `[INST]` and `<end_of_turn>`.
static TEMPLATE_TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"<[|｜]|[|｜]>|</?s>|\[/?INST\]|<(bos|eos|unk|pad|unused\d+|\w+_of_turn)>")
        .expect("the pattern is valid")
});
/// No English text repeats a character, or a few of them, this often in a row.
const MOST_REPEATS: usize = 7;
const LONGEST_REPEATED_PIECE: usize = 12;
/// A city's name in its own script has fewer letters than this.
const MANY_FOREIGN_LETTERS: usize = 6;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Grade {
    /// The server refused the request, or its answer cannot be read.
    Unusable,
    Wrong,
    /// The answer holds the right word, but has another fault.
    Flawed,
    Right,
}

#[derive(Clone)]
pub struct Graded {
    pub grade: Grade,
    pub text: String,
    /// What is wrong with an answer that is flawed.
    pub flaw: Option<&'static str>,
}

impl Graded {
    pub fn new(grade: Grade, text: impl Into<String>) -> Self {
        Self {
            grade,
            text: text.into(),
            flaw: None,
        }
    }

    pub fn of(prompt: &Prompt, reply: &Reply) -> Self {
        let (text, has_the_word) = read(prompt, reply);
        if !has_the_word {
            return Self::new(Grade::Wrong, text);
        }
        Self::new(Grade::Right, text).with_flaw(flaw(prompt, reply))
    }

    pub fn with_flaw(self, flaw: Option<&'static str>) -> Self {
        if self.grade != Grade::Right || flaw.is_none() {
            return self;
        }
        Self {
            grade: Grade::Flawed,
            flaw,
            ..self
        }
    }

    /// The answer in quotes, on one line. Control codes are removed, since a model may write anything.
    pub fn in_one_line(&self) -> String {
        let text = self.text.replace(char::is_control, " ");
        let quoted = format!("\"{:.160}\"", join(text.split_whitespace(), " "));
        match self.flaw {
            Some(flaw) => format!("{quoted} ({flaw})"),
            None => quoted,
        }
    }

    /// Combines two answers, with the worse of their grades.
    pub fn and(self, other: Self) -> Self {
        Self {
            grade: self.grade.min(other.grade),
            text: format!("{:.70} | {}", self.text, other.text),
            flaw: self.flaw.or(other.flaw),
        }
    }
}

/// Gives the reply's text, and whether the expected word is where it should be.
fn read(prompt: &Prompt, reply: &Reply) -> (String, bool) {
    let holds_it = |text: &str| {
        text.to_lowercase()
            .contains(&prompt.expected.to_lowercase())
    };
    let holds_it_under = |key: &str, json: &str| {
        let object: Value = serde_json::from_str(json).unwrap_or_default();
        object[key].as_str().is_some_and(holds_it)
    };
    let words = reply.words();
    match &reply.call {
        Some((name, arguments)) if prompt.offers_a_tool() => {
            let is_right = name == "get_weather" && holds_it_under("city", arguments);
            (format!("{name}({arguments})"), is_right)
        }
        _ if prompt.offers_a_tool() => (words.to_owned(), false),
        _ if prompt.options["response_format"].is_object() => {
            (words.to_owned(), holds_it_under("capital", words))
        }
        _ => (words.to_owned(), holds_it(words)),
    }
}

fn flaw(prompt: &Prompt, reply: &Reply) -> Option<&'static str> {
    let ending = if prompt.offers_a_tool() {
        "tool_calls"
    } else {
        "stop"
    };
    if TEMPLATE_TOKEN.is_match(&reply.content) {
        Some("it shows the chat template's own tokens")
    } else if is_garbage(&reply.content) {
        Some("it holds garbage")
    } else if reply.ending != ending {
        Some("it does not end as it should")
    } else if !has_plausible_usage(prompt, reply) {
        Some("its count of tokens is missing or wrong")
    } else {
        None
    }
}

/// A word is at least one token, and a token is at least one byte. A template and a picture add some thousands.
fn has_plausible_usage(prompt: &Prompt, reply: &Reply) -> bool {
    const MOST_ADDED: u64 = 8192;
    let Some(usage) = &reply.usage else {
        return false;
    };
    let span = |text: &str, added: u64| {
        (text.split_whitespace().count() as u64 / 2).max(1)..=text.len() as u64 + added
    };
    let written = format!("{} {}", reply.thoughts, reply.content);
    span(&prompt.text, MOST_ADDED).contains(&usage.prompt_tokens)
        && span(&written, 256).contains(&usage.completion_tokens)
}

/// Whether a text that should be English looks like what a broken kernel writes.
pub fn is_garbage(text: &str) -> bool {
    let is_foreign =
        |c: &char| *c == char::REPLACEMENT_CHARACTER || (c.is_alphabetic() && *c > '\u{24f}');
    is_garbage_in_any_language(text)
        || text.chars().filter(is_foreign).count() >= MANY_FOREIGN_LETTERS
}

pub fn is_garbage_in_any_language(text: &str) -> bool {
    text.chars().any(|c| c.is_control() && !c.is_whitespace()) || repeats_itself(text)
}

fn repeats_itself(text: &str) -> bool {
    // Lines of a table and indentation repeat these in good text too.
    let characters = Vec::from_iter(
        text.chars()
            .filter(|c| !c.is_whitespace() && !"-=_|".contains(*c)),
    );
    (1..=LONGEST_REPEATED_PIECE).any(|length| {
        let mut stretches = characters.windows(length * (MOST_REPEATS + 1));
        stretches.any(|stretch| stretch[length..] == stretch[..stretch.len() - length])
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::judge::observe::Question;
    use crate::server::client::Usage;
    use crate::server::workload::Purpose;

    fn grade(content: &str, ending: &str, completion_tokens: u64) -> Grade {
        let reply = Reply {
            content: content.into(),
            ending: ending.into(),
            usage: Some(Usage {
                prompt_tokens: 30,
                completion_tokens,
            }),
            ..Reply::default()
        };
        Graded::of(&Question::first(Purpose::Chat).prompt(""), &reply).grade
    }

    #[test]
    fn any_tidy_wording_of_the_right_word_is_right() {
        for content in [
            "Paris",
            "**Paris** (パリ) 🇫🇷",
            "| a |\n|------------|\n| Paris, Île-de-France |",
        ] {
            assert_eq!(grade(content, "stop", 9), Grade::Right, "{content}");
        }
        assert_eq!(grade("Lyon", "stop", 9), Grade::Wrong);
    }

    #[test]
    fn the_right_word_does_not_excuse_what_follows_it() {
        for tail in [
            "<|im_end|>",
            "</s>",
            "GGGGGGGG",
            " is is is is is is is is",
            " 的是不了 ещё",
            "\u{1}",
        ] {
            assert_eq!(
                grade(&format!("Paris.{tail}"), "stop", 9),
                Grade::Flawed,
                "{tail}"
            );
        }
        assert_eq!(grade("Paris.", "length", 9), Grade::Flawed);
        assert_eq!(grade("Paris.", "stop", 0), Grade::Flawed);
        assert_eq!(grade("Paris.", "stop", 90_000), Grade::Flawed);
    }
}
