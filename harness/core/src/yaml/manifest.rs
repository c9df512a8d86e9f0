//! Reads Kubernetes objects from YAML.

use super::{Document, documents};
use crate::{InputError, object::items};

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
