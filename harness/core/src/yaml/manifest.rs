use serde_json::Value;
use serde_saphyr::{DuplicateKeyPolicy, Spanned};

use super::{read, untyped::Untyped};
use crate::{InputError, object::items};

/// One document of a YAML stream.
pub struct Document {
    pub value: Value,
    pub line: usize,
}

/// Every document that is not empty. As in Helm and kubectl, the last of two equal keys wins.
pub fn documents(file: &str, text: &str) -> Result<Vec<Document>, InputError> {
    let mut options = read::options();
    options.duplicate_keys = DuplicateKeyPolicy::LastWins;
    // Without it the parser keeps `on` as text where it is a key.
    options.no_schema = true;
    let documents: Vec<Spanned<Untyped>> = read::all(file, text, &options)?;
    Ok(documents
        .into_iter()
        .filter(|document| !document.value.0.is_null())
        .map(|document| Document { line: document.referenced.line() as usize, value: document.value.0 })
        .collect())
}

/// The Kubernetes objects in a stream, with `List`s opened.
pub fn objects(file: &str, text: &str) -> Result<Vec<Document>, InputError> {
    let mut objects = Vec::new();
    for Document { value, line } in documents(file, text)? {
        let is_list = value["kind"].as_str().is_some_and(|kind| kind.ends_with("List")) && value.get("items").is_some();
        let values = if is_list { items(&value["items"]).to_vec() } else { vec![value] };
        for value in values {
            if let Some(key) = ["apiVersion", "kind"].into_iter().find(|key| !value[key].is_string()) {
                return Err(InputError::new(format!("this object has no `{key}`")).at(file, line, 1));
            }
            objects.push(Document { value, line });
        }
    }
    Ok(objects)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn scalars_mean_what_they_mean_to_helm() {
        let text = "a: on\nb: 0644\nc: 1.10\nd: 9007199254740993\ne: ~\nf: 'on'\n1: x\ng: 1\ng: 2\nh: 2024-01-01\n";
        let expected = json!({
            "a": true, "b": 420, "c": 1.1, "d": 9007199254740993_u64, "e": null, "f": "on", "1": "x", "g": 2, "h": "2024-01-01",
        });
        assert_eq!(documents("f", text).unwrap()[0].value, expected);
    }

    /// The expectation is what `toJson .Values` prints under Helm 4.2.0.
    #[test]
    fn odd_keys_and_numbers_mean_what_they_mean_to_helm() {
        let text = "# é\na: [1234e567, 1e400, 0x1F, 1_000, 1:30, 12345678901234567890123, inf, 0o17, y]\n\
            on: 1\n'off': 2\n1.10: a\n0644: b\nn: c\nb: &b {p: 1}\nm: {<<: *b, q: 2}\n";
        let expected = json!({
            "a": ["1234e567", "1e400", 31, 1000, "1:30", 1.2345678901234568e22, "inf", 15, true],
            "true": 1, "off": 2, "1.1": "a", "420": "b", "false": "c", "b": {"p": 1}, "m": {"p": 1, "q": 2},
        });
        assert_eq!(documents("f", text).unwrap()[0].value, expected);
        assert!(documents("f", "a: .inf").is_err());
    }

    #[test]
    fn lists_are_opened_and_empty_documents_passed_over() {
        let text = "---\n# none\n---\napiVersion: v1\nkind: List\nitems:\n- {apiVersion: v1, kind: Pod}\n---\n";
        let found = objects("f", text).unwrap();
        assert_eq!((found.len(), found[0].line, &found[0].value["kind"]), (1, 4, &json!("Pod")));
    }

    #[test]
    fn an_object_without_a_kind_is_refused_with_its_line() {
        let error = objects("f.yaml", "apiVersion: v1\nkind: Pod\n---\napiVersion: v1\n").err().unwrap();
        assert_eq!(error.to_string(), "f.yaml:4:1: this object has no `kind`");
    }
}
