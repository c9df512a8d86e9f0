//! Reads values and manifests. The parser of Helm and kubectl is a port of libyaml and takes much that YAML 1.2
//! forbids, so the parser used here is such a port too.

use std::{
    borrow::Cow,
    collections::HashMap,
    io::{BufReader, Chain, Read},
    panic::{AssertUnwindSafe, catch_unwind},
};

use libyaml_safer::{EventData, Mark, Parser};
use serde_json::{Map, Value};

use super::{
    limits::{Limit, MAX_ALIASED_NODES, MAX_DEPTH, MAX_DOCUMENTS, MAX_NODES, MAX_TEXT_BYTES},
    scalar,
    text::place_of,
};
use crate::InputError;

/// How many spots [`respell`] may rewrite in one text. Each costs another pass over the text.
const MAX_RESPELLINGS: usize = 200;

/// A line break that is added to the input, because the parser panics on a block scalar that ends with the input. The
/// parser keeps this break apart from others, so it can be taken off again.
const LAST_BREAK: &str = "\u{2028}";

/// One document of a YAML stream.
pub struct Document {
    pub value: Value,
    /// The line on which the document's content starts, counted from 1.
    pub line: usize,
}

/// Reads every document that is not empty. The last of two equal keys wins, also where `<<` brings one of them.
pub fn documents(file: &str, text: &str) -> Result<Vec<Document>, InputError> {
    read(file, text).map_err(|(error, _)| error)
}

/// Refuses a text that passes a limit, itself or in YAML that one of its strings holds. Any other mistake is left to
/// whoever reads it, since it may be a template or no YAML at all.
pub fn check_limits(file: &str, text: &str) -> Result<(), InputError> {
    fn check_strings(file: &str, value: &Value) -> Result<(), InputError> {
        match value {
            Value::String(inner) => check_limits(&format!("{file} (a text inside it)"), inner),
            Value::Array(list) => list.iter().try_for_each(|item| check_strings(file, item)),
            Value::Object(map) => map.values().try_for_each(|item| check_strings(file, item)),
            _ => Ok(()),
        }
    }

    let has_mark = |mark| {
        text.split(mark)
            .skip(1)
            .any(|rest| rest.starts_with(|next: char| next.is_alphanumeric() || "_-".contains(next)))
    };
    // Without aliases, a node takes two bytes and a document four.
    let may_exceed = (has_mark('&') && has_mark('*'))
        || text.len() > 2 * MAX_NODES
        || text.matches("\n---").count() >= MAX_DOCUMENTS;
    if !may_exceed {
        return Ok(());
    }
    match read(file, text) {
        // A text that is one string would be read again and again.
        Ok(documents) => documents
            .iter()
            .filter(|document| !document.value.is_string())
            .try_for_each(|document| check_strings(file, &document.value)),
        Err((error, FaultKind::Limit)) => Err(error),
        Err((_, FaultKind::Mistake)) => Ok(()),
    }
}

/// Whether a text was refused for its size or for being wrong.
enum FaultKind {
    Limit,
    Mistake,
}

/// Reads all documents, and starts again after each spot that has to be respelled.
fn read(file: &str, text: &str) -> Result<Vec<Document>, (InputError, FaultKind)> {
    let mut text = Cow::from(text);
    let mut respellings = 0;
    loop {
        let (message, mark) = match EventReader::documents(&text) {
            Ok(documents) => return Ok(documents),
            Err(ReadFailure::Limit(limit, mark)) => {
                let error =
                    InputError::new(limit.to_string()).at(file, mark.line as usize + 1, mark.column as usize + 1);
                return Err((error, FaultKind::Limit));
            }
            Err(ReadFailure::Content(message, mark)) => (message, Some(mark)),
            Err(ReadFailure::Syntax(error)) => {
                if let Some(respelled) = respell(&text, &error).filter(|_| respellings < MAX_RESPELLINGS) {
                    text = respelled.into();
                    respellings += 1;
                    continue;
                }
                let context = error.context().filter(|context| !context.is_empty());
                (Vec::from_iter([error.problem()].into_iter().chain(context)).join(" "), error.problem_mark())
            }
        };
        let (line, column) = mark.map_or_else(
            || place_of(&text, |c| c.is_control() && !c.is_whitespace()),
            |mark| (mark.line as usize + 1, mark.column as usize + 1),
        );
        return Err((InputError::new(message).at(file, line, column), FaultKind::Mistake));
    }
}

/// Rewrites the spot that `error` names, if go-yaml would have taken it. It takes two things that libyaml refuses: `\'`
/// between double quotes, and a word that ends in `:` between brackets.
fn respell(text: &str, error: &libyaml_safer::Error) -> Option<String> {
    let (before, rest) = text.split_at_checked(error.problem_mark()?.index as usize)?;
    match error.problem() {
        "found unknown escape character" => Some(format!("{before}'{}", rest.strip_prefix(r"\'")?)),
        "found unexpected ':'" => {
            let (before, word) = before.split_at_checked(error.context_mark()?.index as usize)?;
            Some(format!("{before}'{}:'{}", word.replace('\'', "''"), rest.strip_prefix(':')?))
        }
        _ => None,
    }
}

/// Why one reading of a text stopped.
enum ReadFailure {
    Syntax(libyaml_safer::Error),
    /// The syntax is right, but the content has no meaning as JSON.
    Content(String, Mark),
    Limit(Limit, Mark),
}

/// The size of some YAML once its aliases are expanded.
#[derive(Clone, Copy, Default)]
struct ExpandedSize {
    nodes: usize,
    bytes: usize,
}

/// Builds JSON values from the parser's events, and keeps them within the limits.
struct EventReader<'r> {
    parser: Parser<BufReader<Chain<&'r [u8], &'r [u8]>>>,
    /// The start of the last event.
    mark: Mark,
    /// The text's length in bytes, without `LAST_BREAK`.
    length: u64,
    anchors: HashMap<String, (Value, ExpandedSize)>,
    /// The size of all that has been read so far.
    size: ExpandedSize,
    aliased_nodes: usize,
}

impl<'r> EventReader<'r> {
    /// Reads `text` once, with no respelling.
    fn documents(text: &'r str) -> Result<Vec<Document>, ReadFailure> {
        let mut reader = Self {
            parser: Parser::new(),
            mark: Mark::default(),
            length: text.len() as u64,
            anchors: HashMap::new(),
            size: ExpandedSize::default(),
            aliased_nodes: 0,
        };
        reader.parser.set_input(BufReader::new(text.as_bytes().chain(LAST_BREAK.as_bytes())));
        let mut documents = Vec::new();
        loop {
            match reader.next()? {
                EventData::StreamEnd => return Ok(documents),
                EventData::StreamStart { .. } | EventData::DocumentStart { .. } | EventData::DocumentEnd { .. } => {}
                _ if documents.len() == MAX_DOCUMENTS => return Err(ReadFailure::Limit(Limit::Documents, reader.mark)),
                event => {
                    let line = reader.mark.line as usize + 1;
                    let value = reader.node(event, 1)?;
                    if !value.is_null() {
                        documents.push(Document { value, line });
                    }
                }
            }
        }
    }

    /// Takes the parser's next event, and notes where it starts.
    fn next(&mut self) -> Result<EventData, ReadFailure> {
        // The parser panics on a tag with a comma right after it, as in `[!a,b]`.
        let parsed = catch_unwind(AssertUnwindSafe(|| self.parser.parse()));
        let mut event = parsed.map_err(|_| self.refuse("a tag has no value"))?.map_err(ReadFailure::Syntax)?;
        self.mark = event.start_mark;
        if let EventData::Scalar { value, .. } = &mut event.data
            && event.end_mark.index > self.length
        {
            value.truncate(value.strip_suffix(LAST_BREAK).unwrap_or(value).len());
        }
        Ok(event.data)
    }

    /// The next event within a list or a map, or `None` at its end.
    fn next_within(&mut self) -> Result<Option<EventData>, ReadFailure> {
        Ok(Some(self.next()?).filter(|event| !matches!(event, EventData::SequenceEnd | EventData::MappingEnd)))
    }

    /// A failure at the last event.
    fn refuse(&self, why: impl ToString) -> ReadFailure {
        ReadFailure::Content(why.to_string(), self.mark)
    }

    /// Reads the node that begins with `event`, and remembers it if it has an anchor.
    fn node(&mut self, event: EventData, depth: usize) -> Result<Value, ReadFailure> {
        let before = self.size;
        self.grow(ExpandedSize { nodes: 1, bytes: 0 }, depth)?;
        let (anchor, value) = match event {
            EventData::Alias { anchor } => return self.alias(&anchor, depth),
            EventData::Scalar { anchor, tag, value, plain_implicit, .. } => {
                self.grow(ExpandedSize { nodes: 0, bytes: value.len() }, depth)?;
                (anchor, scalar::resolve(value, tag.as_deref(), plain_implicit).map_err(|why| self.refuse(why))?)
            }
            EventData::SequenceStart { anchor, .. } => {
                let mut items = Vec::new();
                while let Some(event) = self.next_within()? {
                    items.push(self.node(event, depth + 1)?);
                }
                (anchor, items.into())
            }
            EventData::MappingStart { anchor, .. } => (anchor, self.map(depth + 1)?.into()),
            _ => return Err(self.refuse("a value is missing")),
        };
        if let Some(anchor) = anchor {
            let size = ExpandedSize { nodes: self.size.nodes - before.nodes, bytes: self.size.bytes - before.bytes };
            self.anchors.insert(anchor, (value.clone(), size));
        }
        Ok(value)
    }

    /// Reads the entries of a map whose start has been read, and expands the merge key `<<`.
    fn map(&mut self, depth: usize) -> Result<Map<String, Value>, ReadFailure> {
        let mut map = Map::new();
        while let Some(event) = self.next_within()? {
            let merges = matches!(&event, EventData::Scalar { value, plain_implicit: true, .. } if value == "<<");
            let key = scalar::key(self.node(event, depth)?).map_err(|why| self.refuse(why))?;
            let event = self.next()?;
            let merged = match self.node(event, depth)? {
                Value::Array(maps) if merges => maps,
                map if merges => vec![map],
                value => {
                    map.insert(key, value);
                    continue;
                }
            };
            // Of several merged maps, the first wins.
            for other in merged.into_iter().rev() {
                let Value::Object(other) = other else { return Err(self.refuse("`<<` needs a map or a list of maps")) };
                map.extend(other);
            }
        }
        Ok(map)
    }

    /// Copies the node that `anchor` names, and counts the copy against the limits.
    fn alias(&mut self, anchor: &str, depth: usize) -> Result<Value, ReadFailure> {
        fn height(value: &Value) -> usize {
            match value {
                Value::Array(items) => 1 + items.iter().map(height).max().unwrap_or_default(),
                Value::Object(map) => 1 + map.values().map(height).max().unwrap_or_default(),
                _ => 0,
            }
        }

        let known = self.anchors.get(anchor).cloned();
        let (value, size) = known.ok_or_else(|| self.refuse("no anchor before this alias has its name"))?;
        self.aliased_nodes += size.nodes;
        self.grow(size, depth + height(&value))?;
        Ok(value)
    }

    /// Adds to the size read so far, and fails once that or `depth` is past a limit.
    fn grow(&mut self, by: ExpandedSize, depth: usize) -> Result<(), ReadFailure> {
        self.size = ExpandedSize { nodes: self.size.nodes + by.nodes, bytes: self.size.bytes + by.bytes };
        let passed = [
            (depth > MAX_DEPTH, Limit::Depth),
            (self.aliased_nodes > MAX_ALIASED_NODES, Limit::AliasedNodes),
            (self.size.nodes > MAX_NODES, Limit::Nodes),
            (self.size.bytes > MAX_TEXT_BYTES, Limit::TextBytes),
        ];
        passed
            .into_iter()
            .find(|(passed, _)| *passed)
            .map_or(Ok(()), |(_, limit)| Err(ReadFailure::Limit(limit, self.mark)))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    fn read(text: &str) -> Result<Value, String> {
        documents("f", text).map(|mut all| all.remove(0).value).map_err(|error| error.to_string())
    }

    #[test]
    fn scalars_mean_what_they_mean_to_helm() {
        let text = "a: on\nb: 0644\nc: 1.10\nd: 9007199254740993\ne: ~\nf: 'on'\n1: x\ng: 1\ng: 2\nh: 2024-01-01\n";
        let expected = json!({
            "a": true, "b": 420, "c": 1.1, "d": 9007199254740993_u64, "e": null, "f": "on", "1": "x", "g": 2, "h": "2024-01-01",
        });
        assert_eq!(read(text), Ok(expected));
    }

    /// The expectation is what `toJson .Values` prints under Helm 4.2.0.
    #[test]
    fn odd_keys_and_numbers_mean_what_they_mean_to_helm() {
        let text = "# é\na: [1234e567, 1e400, 0x1F, 1_000, 1:30, 12345678901234567890123, inf, 0o17, y, 089]\n\
            on: 1\n'off': 2\n1.10: a\n0644: b\nn: c\nb: &b {p: 1}\nm: {p: 0, <<: *b, q: 2}\n";
        let expected = json!({
            "a": ["1234e567", "1e400", 31, 1000, "1:30", 1.2345678901234568e22, "inf", 15, true, 89],
            "true": 1, "off": 2, "1.1": "a", "420": "b", "false": "c", "b": {"p": 1}, "m": {"p": 1, "q": 2},
        });
        assert_eq!(read(text), Ok(expected));
        assert!(read("a: .inf").is_err());
    }

    #[test]
    fn what_only_helms_parser_takes_is_taken() {
        let text = "é: \"it\\'s\"# note\nb: [\n1,\nx:]\nc: \"one\ntwo\"\nd: |\n  last";
        assert_eq!(read(text), Ok(json!({"é": "it's", "b": [1, "x:"], "c": "one two", "d": "last"})));
    }

    #[test]
    fn a_mistake_is_placed() {
        for (text, place) in [("a: 1\nb: c: d\n", "f:2:5: "), ("a: 1\nb: *c\n", "f:2:4: "), ("a: 1\nb: \0", "f:2:4: ")]
        {
            assert!(read(text).unwrap_err().starts_with(place), "{:?}", read(text));
        }
        assert!(read(&format!("[{}]", "0,".repeat(MAX_NODES))).unwrap_err().contains("limit of 1000000 nodes"));
    }

    #[test]
    fn a_limit_holds_inside_a_string_and_a_template_is_left_alone() {
        let level = |depth: usize| format!("l{depth}: &l{depth} [{}]\n", format!("*l{},", depth - 1).repeat(9));
        let bomb = format!("l0: &l0 [a]\n{}", (1..10).map(level).collect::<String>());
        for text in [bomb.clone(), json!({"patches": [{"patch": bomb}]}).to_string()] {
            assert!(check_limits("f", &text).unwrap_err().to_string().contains("aliases repeat more than the limit"));
        }
        assert!(check_limits("f", &"---\na: b\n".repeat(30_000)).unwrap_err().to_string().contains("20000 documents"));
        for text in ["a: &a 1\nb: *a\n{{ end }}: : :", "tom &jerry *star"] {
            assert_eq!(check_limits("f", text), Ok(()));
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(2000))]
        #[test]
        fn no_text_panics(text in r#"([-:,\[\]{}#&*!|>'"%@`?\\ \n\t<a0é+.]|---|\\u|\\x|%C3|: |\n  ){0,24}"#) {
            documents("f", &text).ok();
        }
    }
}
