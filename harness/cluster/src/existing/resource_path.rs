//! Reads the URL path of a request to the API server.

use percent_encoding::percent_decode_str;

/// What the path of a request to the API server names.
#[derive(Debug, Default, PartialEq)]
pub struct ResourcePath {
    pub group: String,
    pub plural: String,
    pub namespace: Option<String>,
    pub name: Option<String>,
    pub subresource: Option<String>,
    /// The path of the collection.
    pub collection: String,
}

impl ResourcePath {
    /// Reads a path. Returns `None` for discovery and other paths that name no resource.
    pub fn parse(path: &str) -> Option<Self> {
        let decoded = percent_decode_str(path).decode_utf8().ok()?;
        let words: Vec<&str> = decoded.trim_matches('/').split('/').collect();
        let (group, rest) = match &words[..] {
            ["api", _, rest @ ..] => ("", rest),
            ["apis", group, _, rest @ ..] => (*group, rest),
            _ => return None,
        };
        let (namespace, rest) = match rest {
            ["namespaces", _, "status" | "finalize"] if group.is_empty() => (None, rest),
            ["namespaces", namespace, rest @ ..] if !rest.is_empty() => (Some(*namespace), rest),
            _ => (None, rest),
        };
        let word = |index: usize| rest.get(index).map(|word| word.to_string());
        Some(Self {
            group: group.into(),
            plural: word(0)?,
            namespace: namespace.map(Into::into),
            name: word(1),
            subresource: word(2),
            collection: format!("/{}", words[..=words.len() - rest.len()].join("/")),
        })
    }

    /// Returns the path of one object in the collection.
    pub fn path_of(&self, name: &str) -> String {
        format!(
            "{}/{}",
            self.collection,
            form_urlencoded::byte_serialize(name.as_bytes()).collect::<String>().replace('+', "%20")
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_name_their_object() {
        let parts = |path| {
            let ResourcePath { group, plural, namespace, name, subresource, collection } = ResourcePath::parse(path)?;
            let words = [Some(group), Some(plural), namespace, name, subresource, Some(collection)];
            Some(words.map(Option::unwrap_or_default).join("|"))
        };
        assert_eq!(parts("/api/v1/namespaces/shop").unwrap(), "|namespaces||shop||/api/v1/namespaces");
        assert_eq!(parts("/api/v1/namespaces/shop/finalize").unwrap(), "|namespaces||shop|finalize|/api/v1/namespaces");
        assert_eq!(parts("/api/v1/namespaces/shop/pods").unwrap(), "|pods|shop|||/api/v1/namespaces/shop/pods");
        let scale = parts("/apis/apps/v1/namespaces/shop/deployments/a%3Ab/scale").unwrap();
        assert_eq!(scale, "apps|deployments|shop|a:b|scale|/apis/apps/v1/namespaces/shop/deployments");
        assert_eq!([parts("/apis/apps/v1"), parts("/version")], [None, None]);
    }
}
