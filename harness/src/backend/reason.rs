//! The reason that every skip and every known failure must give.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Words that say that something is skipped or broken, but not why.
const EMPTY_WORDS: [&str; 41] = [
    "skip",
    "skipped",
    "skipping",
    "skips",
    "reason",
    "none",
    "n",
    "a",
    "na",
    "wip",
    "later",
    "fix",
    "me",
    "this",
    "it",
    "is",
    "test",
    "for",
    "now",
    "no",
    "broken",
    "fails",
    "failing",
    "failure",
    "known",
    "bug",
    "unknown",
    "ignore",
    "ignored",
    "disabled",
    "xfail",
    "flaky",
    "todo",
    "to",
    "do",
    "placeholder",
    "unsupported",
    "not",
    "supported",
    "here",
    "issue",
];

/// Text that says why. It cannot be blank or a placeholder.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Reason(String);

impl Reason {
    /// `text` as a reason, or why it is none.
    pub fn new(text: impl Into<String>) -> Result<Reason, String> {
        let text: String = text.into();
        let is_one_of = |word: &str, list: &[&str]| list.iter().any(|known| known.eq_ignore_ascii_case(word));
        let mut words = text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).peekable();
        let deferred = words.peek().is_some_and(|first| is_one_of(first, &["todo", "fixme", "tbd", "xxx"]));
        if deferred || words.all(|word| is_one_of(word, &EMPTY_WORDS) || word.chars().count() < 2) {
            return Err(format!("{text:?} is not a reason: say what the cause is"));
        }
        Ok(Reason(text.trim().into()))
    }
}

impl TryFrom<String> for Reason {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        Reason::new(text)
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
