/// Text that a terminal shows and does not obey: control characters other than the line break are spelt out.
pub fn printable(text: &str) -> String {
    let reorders = |c: char| matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '\n' => shown.push(c),
            '\t' => shown.push(' '),
            _ if c.is_control() || reorders(c) => shown.extend(c.escape_default()),
            _ => shown.push(c),
        }
    }
    // A CI runner obeys `::command::` at the start of a line, and wrapping can put any word there. Its older form works anywhere.
    let words = shown.split_inclusive(char::is_whitespace);
    words.map(|word| if word.starts_with("::") { format!("\\{word}") } else { word.replace("##[", "#\\#[") }).collect()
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
}
