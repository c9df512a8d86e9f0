//! Where the keys of a values file stand, and which of them carry an anchor.

use libyaml_safer::{EventData, Parser};

use crate::object::{FieldPath, Segment};

/// One key of a map, or one item of a list.
#[derive(Debug, PartialEq)]
pub struct OutlineEntry {
    pub path: FieldPath,
    /// The line of the key or the item, counted from 1.
    pub line: usize,
    pub has_anchor: bool,
}

/// A map or a list that the parser is inside of.
enum Open {
    /// A map, with the key and the line of the value that comes next, once that key has been read.
    Map(FieldPath, Option<(String, usize)>),
    /// A list, with the index of the item that comes next.
    List(FieldPath, usize),
}

/// Lists the entries of a text that [`documents`](super::documents) has accepted, in their order. Aliases are not
/// followed.
pub fn outline(text: &str) -> Vec<OutlineEntry> {
    // The parser panics on a block scalar that ends with the input.
    let text = format!("{text}\n");
    let mut parser = Parser::new();
    parser.set_input(text.as_bytes());
    let mut entries = Vec::new();
    let mut open = Vec::new();
    for event in parser.map_while(Result::ok) {
        let line = event.start_mark.line as usize + 1;
        let (word, has_anchor) = match &event.data {
            EventData::Scalar { value, anchor, .. } => (value.as_str(), anchor.is_some()),
            EventData::MappingStart { anchor, .. } | EventData::SequenceStart { anchor, .. } => ("", anchor.is_some()),
            EventData::Alias { .. } => ("", false),
            _ => {
                open.pop();
                continue;
            }
        };
        let place = match open.last_mut() {
            Some(Open::Map(_, next @ None)) => {
                *next = Some((word.into(), line));
                None
            }
            Some(Open::Map(path, next)) => next.take().map(|(key, line)| (path.child(Segment::Key(key)), line)),
            Some(Open::List(path, next)) => {
                *next += 1;
                Some((path.child(Segment::Index(*next - 1)), line))
            }
            None => None,
        };
        let path = place.as_ref().map(|(path, _)| path.clone()).unwrap_or_default();
        entries.extend(place.map(|(path, line)| OutlineEntry { path, line, has_anchor }));
        match event.data {
            EventData::MappingStart { .. } => open.push(Open::Map(path, None)),
            EventData::SequenceStart { .. } => open.push(Open::List(path, 0)),
            _ => {}
        }
    }
    entries
}

/// The keys and items of such a text that carry an anchor.
pub fn anchors(text: &str) -> Vec<FieldPath> {
    outline(text).into_iter().filter(|entry| entry.has_anchor).map(|entry| entry.path).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_key_and_item_has_its_line_and_its_anchor() {
        let text =
            "# values\r\nbase: &base\r\n  a.b: 1\r\nlist:\r\n- *base\r\n- {port: &port 80}\r\n---\r\nlast: |\r\n  text";
        let told =
            |entry: OutlineEntry| format!("{} {}{}", entry.line, entry.path, if entry.has_anchor { " &" } else { "" });
        assert_eq!(
            Vec::from_iter(outline(text).into_iter().map(told)),
            ["2 base &", "3 base[\"a.b\"]", "4 list", "5 list[0]", "6 list[1]", "6 list[1].port &", "8 last"]
        );
    }
}
