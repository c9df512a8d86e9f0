//! What a trial has rendered and read, so that it does neither again.

use std::{collections::HashMap, sync::Mutex};

use driftsim_core::object::Object;
use sha2::{Digest, Sha256};

/// How much YAML is remembered as objects, which take several times its size.
const MOST_BYTES: usize = 24 << 20;

/// The renderings and the parsed documents of one trial.
#[derive(Default)]
pub struct RenderMemory {
    /// Renderings that no second one has been compared with yet, by a name for all that decides them.
    samples: Mutex<HashMap<String, Vec<String>>>,
    documents: Mutex<ParsedDocuments>,
}

#[derive(Default)]
struct ParsedDocuments {
    /// The objects of each document, by a digest of its text and the namespace that it is delivered to.
    objects: HashMap<[u8; 32], Vec<Object>>,
    bytes: usize,
}

impl RenderMemory {
    pub(super) fn keep_sample(&self, name: String, text: String) {
        self.samples.lock().unwrap().entry(name).or_default().push(text);
    }

    /// Hands out a kept rendering, once.
    pub(super) fn take_sample(&self, name: &str) -> Option<String> {
        self.samples.lock().unwrap().get_mut(name)?.pop()
    }

    /// Drops the renderings that nothing has taken.
    pub fn forget_samples(&self) {
        self.samples.lock().unwrap().clear();
    }

    /// The objects of a YAML document, from `parse` unless it has been seen. Most documents are the same in every
    /// rendering, and CRDs are large.
    pub(super) fn objects_of(
        &self,
        document: &str,
        namespace: &str,
        parse: impl FnOnce() -> Result<Vec<Object>, String>,
    ) -> Result<Vec<Object>, String> {
        let name = Sha256::new().chain_update(namespace).chain_update("\n").chain_update(document).finalize().into();
        if let Some(known) = self.documents.lock().unwrap().objects.get::<[u8; 32]>(&name) {
            return Ok(known.clone());
        }
        let objects = parse()?;
        let mut documents = self.documents.lock().unwrap();
        if documents.bytes + document.len() <= MOST_BYTES {
            documents.bytes += document.len();
            documents.objects.insert(name, objects.clone());
        }
        Ok(objects)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_document_is_parsed_once_for_each_namespace_and_a_mistake_is_not_kept() {
        let memory = RenderMemory::default();
        let kind = |document: &str, namespace: &str, parsed: Result<&str, &str>| {
            let parse = || Ok(vec![Object::from(json!({"kind": parsed?}))]);
            memory.objects_of(document, namespace, parse).map(|objects| objects[0].kind().to_string())
        };
        assert_eq!(kind("a", "shop", Err("no YAML")), Err("no YAML".into()));
        assert_eq!(kind("a", "shop", Ok("First")).unwrap(), "First");
        assert_eq!(kind("a", "shop", Ok("Second")).unwrap(), "First");
        assert_eq!(kind("a", "wiki", Ok("Second")).unwrap(), "Second");
        assert_eq!(kind("b", "shop", Ok("Third")).unwrap(), "Third");
    }
}
