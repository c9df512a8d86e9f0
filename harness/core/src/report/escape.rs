//! Makes a user's text harmless for terminals, CI logs and Markdown.

use super::markup::spans;

/// Text that a terminal shows and does not obey: control characters other than the line break are spelt out.
pub fn printable(text: &str) -> String {
    let reorders = |c: char| matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '\n' => shown.push(c),
            '\t' => shown.push(' '),
            // XML cannot hold the last two.
            _ if c.is_control() || reorders(c) || matches!(c, '\u{fffe}' | '\u{ffff}') => {
                shown.extend(c.escape_default())
            }
            _ => shown.push(c),
        }
    }
    // A CI runner obeys `::command::` at the start of a line, and wrapping can put any word there. Its older form works anywhere.
    let words = shown.split_inclusive(char::is_whitespace);
    let shown: String = words.flat_map(|word| [if word.starts_with("::") { "\\" } else { "" }, word]).collect();
    shown.replace("##[", "#\\#[")
}

/// The same JSON, in which neither a terminal nor a CI runner finds anything to obey.
pub fn inert_json(json: &str) -> String {
    let mut inert = String::with_capacity(json.len());
    for c in json.chars() {
        match c {
            '\u{7f}'..='\u{9f}' => inert.push_str(&format!("\\u{:04x}", u32::from(c))),
            _ => inert.push(c),
        }
    }
    inert.replace("##[", "#\\u0023[")
}

/// One line that GitHub's Markdown shows as it is: no markup, link, mention or table cell comes of it.
pub(super) fn markdown(text: &str) -> String {
    let line = printable(text).split_whitespace().collect::<Vec<_>>().join(" ");
    let mut shown = String::with_capacity(line.len());
    for (index, c) in line.char_indices() {
        let before = &line[..index];
        let after = &line[index + c.len_utf8()..];
        let starts_block = match c {
            '-' | '+' | '=' => before.is_empty(),
            '.' | ')' => {
                !before.is_empty()
                    && before.bytes().all(|byte| byte.is_ascii_digit())
                    && (after.is_empty() || after.starts_with(' '))
            }
            _ => false,
        };
        let starts_link = (c == ':' && after.starts_with("//")) || (c == '.' && before.ends_with("www"));
        match c {
            '<' => shown.push_str("&lt;"),
            '>' => shown.push_str("&gt;"),
            '&' => shown.push_str("&amp;"),
            // GitHub finds mentions after it has read the escapes, but not across a word joiner.
            '@' if !before.ends_with(char::is_alphanumeric) => shown.push_str("@\u{2060}"),
            _ if starts_block || starts_link || "\\`*_[]|~#$".contains(c) => shown.extend(['\\', c]),
            _ => shown.push(c),
        }
    }
    shown
}

/// As [`markdown`], but what backticks enclose is code.
pub(super) fn markdown_with_code(text: &str) -> String {
    let line = text.split_whitespace().collect::<Vec<_>>().join(" ");
    let piece = |(piece, is_code): (&str, bool)| match is_code {
        // A program that searches the page for tags or table cells does not know code spans.
        true if piece.contains(['<', '|']) => format!("<code>{}</code>", markdown(piece)),
        true => format!("`{}`", printable(piece)),
        false if piece.trim().is_empty() => piece.into(),
        false => {
            let space = |has: bool| if has { " " } else { "" };
            format!("{}{}{}", space(piece.starts_with(' ')), markdown(piece), space(piece.ends_with(' ')))
        }
    };
    spans(&line).into_iter().map(piece).collect()
}

/// The start of a long text, and a mark that there was more.
pub(super) fn clipped(text: &str, most: usize) -> String {
    match text.char_indices().nth(most) {
        Some((end, _)) => format!("{}… (cut)", &text[..end]),
        None => text.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_and_workflow_commands_stay_text() {
        assert_eq!(
            printable("a\u{1b}[2J\r\n::error::x ##[group] std::fmt"),
            "a\\u{1b}[2J\\r\n\\::error::x #\\#[group] std::fmt"
        );
    }

    #[test]
    fn code_is_a_span_that_nothing_breaks_out_of() {
        for (text, shown) in [
            ("Set `a_b: *`, or `c`.", "Set `a_b: *`, or `c`."),
            (r"\`*a*` `<b>|`", r"\\`*a*` <code>&lt;b&gt;\|</code>"),
            ("a ` *b*", r"a \` \*b\*"),
        ] {
            assert_eq!(markdown_with_code(text), shown);
        }
    }

    #[test]
    fn markdown_makes_no_markup_link_or_mention() {
        for (text, shown) in [
            ("<b>|`a`\n# [x](y)", r"&lt;b&gt;\|\`a\` \# \[x\](y)"),
            ("- 1. a-b 1.2", r"\- 1. a-b 1.2"),
            ("12. see https://a.test www.a.test", r"12\. see https\://a.test www\.a.test"),
            ("@team web@1.0.0", "@\u{2060}team web@1.0.0"),
        ] {
            assert_eq!(markdown(text), shown);
        }
    }
}
