//! Argo CD's patterns for names, addresses and paths.

use regex::Regex;

/// Returns the test for a glob in which `*` also matches a slash. A glob that does not parse matches nothing.
pub(super) fn glob(pattern: &str) -> impl Fn(&str) -> bool + use<> {
    let mut expression = String::from("^");
    let mut depth = 0;
    let mut in_class = false;
    for letter in pattern.chars() {
        match letter {
            '!' if in_class && expression.ends_with('[') => expression.push('^'),
            _ if in_class => expression.push(letter),
            '*' => expression.push_str(".*"),
            '?' => expression.push('.'),
            '[' => expression.push('['),
            '{' => {
                depth += 1;
                expression.push_str("(?:");
            }
            ',' if depth > 0 => expression.push('|'),
            '}' if depth > 0 => {
                depth -= 1;
                expression.push(')');
            }
            _ => expression.push_str(&regex::escape(letter.encode_utf8(&mut [0; 4]))),
        }
        in_class = letter == '[' || (in_class && letter != ']');
    }
    let compiled = Regex::new(&(expression + "$")).ok();
    move |text| compiled.as_ref().is_some_and(|compiled| compiled.is_match(text))
}

/// Whether a project's glob allows `text`. A leading `!` negates the glob.
pub(super) fn permits(pattern: &str, text: &str) -> bool {
    match pattern.strip_prefix('!') {
        Some(denied) => !glob(denied)(text),
        None => pattern == "*" || pattern == text || glob(pattern)(text),
    }
}

/// Whether one of the patterns matches a namespace. A pattern is a glob, or a regular expression between slashes.
pub(super) fn lists<'a>(patterns: impl IntoIterator<Item = &'a str>, namespace: &str) -> bool {
    patterns.into_iter().map(str::trim).any(|pattern| {
        match pattern.strip_prefix('/').and_then(|rest| rest.strip_suffix('/')) {
            // Argo CD's expressions may look ahead, which ours cannot. Such a one is taken to match.
            Some(expression) => Regex::new(expression).ok().is_none_or(|compiled| compiled.is_match(namespace)),
            None => glob(pattern)(namespace),
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn globs_negations_and_expressions_match_as_in_argo_cd() {
        assert!(permits("https://*.example.test", "https://a.b.example.test"));
        assert!(permits("{dev,test}-[!b]?", "test-a1") && !permits("{dev,test}-[!b]?", "test-b1"));
        assert!(permits("!live", "test") && !permits("!live", "live") && !permits("a.c", "abc"));
        assert!(lists(["other", " /^team-[0-9]+$/"], "team-12") && !lists(["team-*", ""], "teams"));
    }
}
