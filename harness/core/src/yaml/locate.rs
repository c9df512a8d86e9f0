//! Finds the place of a node in a YAML text, so that an error can point at it.

use std::fmt;

use serde::{
    Deserialize, Deserializer,
    de::{Error, MapAccess, SeqAccess, Visitor},
};
use serde_saphyr::Spanned;

/// The line and column of the node at `path` (keys and indexes, split by dots), or of the deepest node on the way there.
pub fn locate(text: &str, path: &str) -> Option<(usize, usize)> {
    let root: Spanned<Node> = super::parse("", text).ok()??;
    let mut node = &root;
    for name in path.split('.') {
        match node.value.0.iter().find(|(own, _)| own == name) {
            Some((_, child)) => node = child,
            None => break,
        }
    }
    Some((node.referenced.line() as usize, node.referenced.column() as usize))
}

/// A YAML node reduced to its children's names and places.
#[derive(Default)]
struct Node(Vec<(String, Spanned<Node>)>);

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Node::default())
    }
}

/// Defines visitor methods that take any scalar for a node without children.
macro_rules! leaves {
    ($($method:ident($($value:ty)?)),*) => {
        $(fn $method<E: Error>(self $(, _: $value)?) -> Result<Node, E> {
            Ok(self)
        })*
    };
}

impl<'de> Visitor<'de> for Node {
    type Value = Node;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any YAML")
    }

    leaves!(
        visit_bool(bool),
        visit_i64(i64),
        visit_u64(u64),
        visit_f64(f64),
        visit_str(&str),
        visit_unit(),
        visit_none()
    );

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<Node, A::Error> {
        while let Some(item) = items.next_element()? {
            self.0.push((self.0.len().to_string(), item));
        }
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut entries: A) -> Result<Node, A::Error> {
        while let Some(entry) = entries.next_entry()? {
            self.0.push(entry);
        }
        Ok(self)
    }
}
