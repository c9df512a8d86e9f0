//! The actions of a Go template, which are its parts between double braces.

use std::sync::LazyLock;

use regex::{Captures, Regex};

const COMMENT_OR_STRING: &str = r#"/\*.*?\*/|"(?:[^"\\\n]|\\.)*"|`[^`]*`"#;

static ACTION: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(&format!(r"(?s)\{{\{{(?:{COMMENT_OR_STRING}|[^\x22`])*?\}}\}}")).unwrap());
static TOKEN: LazyLock<Regex> = LazyLock::new(|| Regex::new(&format!(r"(?s){COMMENT_OR_STRING}|[.$]?\w+")).unwrap());

/// Whether some action may have `word` in it. An action that is quoted for YAML, and so does not parse here, may have any.
pub(super) fn mention(text: &str, word: &str) -> bool {
    text.contains(word)
        && (ACTION.find_iter(text).any(|action| action.as_str().contains(word))
            || ACTION.split(text).any(|outside| outside.contains("{{") && outside.contains(word)))
}

/// `text` with `call` in place of each call of `now`, or `None` if it has none.
pub(super) fn replace_now(text: &str, call: &str) -> Option<String> {
    static WORD: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(?-u)\bnow\b").unwrap());
    WORD.find(text)?;
    let token = |token: &Captures| if &token[0] == "now" { call.into() } else { token[0].to_string() };
    let replaced = ACTION.replace_all(text, |action: &Captures| TOKEN.replace_all(&action[0], token).into_owned());
    (replaced != text).then(|| replaced.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_call_within_an_action_is_replaced() {
        let replaced = |text: &str| replace_now(text, "X");
        assert_eq!(
            replaced("now {{ now | date \"}}\" }} {{- (now).Unix }}").unwrap(),
            "now {{ X | date \"}}\" }} {{- (X).Unix }}"
        );
        let idle = r#"# now {{/* it's "now */}} {{ .Values.now }} {{ $now }} {{ fail "gone now" }} {{ `{{ now }}` }} {{ known }}"#;
        assert_eq!(replaced(idle), None);
    }
}
