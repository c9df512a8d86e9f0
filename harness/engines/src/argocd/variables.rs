//! Argo CD's build variables, such as `$ARGOCD_APP_NAME`.

use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::Value;

/// The fields of a source in which the repo server expands variables. `*` stands for every item or entry.
const PLACES: [&str; 7] = [
    "helm/parameters/*/value",
    "helm/valueFiles/*",
    "helm/fileParameters/*/path",
    "directory/jsonnet/extVars/*/value",
    "directory/jsonnet/tlas/*/value",
    "kustomize/images/*",
    "kustomize/commonLabels/*",
];

/// Matches what Go's `os.Expand` replaces.
static VARIABLE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\$(?:\{([^}]*)\}|\{|([*#$@!?0-9-]|[A-Za-z0-9_]+))").unwrap());

fn name<'a>(found: &Captures<'a>) -> &'a str {
    found.get(1).or(found.get(2)).map_or("", |name| name.as_str())
}

/// Writes `variables` into a source. The repo server's own expansion then gives what it would have with them.
pub(super) fn write_into(source: &mut Value, variables: &[(&str, &str)]) {
    let written = |found: &Captures| match variables.iter().find(|(own, _)| *own == name(found)) {
        Some((_, value)) => value.replace('$', "$$"),
        None => found[0].to_string(),
    };
    let annotations =
        (source["kustomize"]["commonAnnotationsEnvsubst"] == true).then_some("kustomize/commonAnnotations/*");
    for place in PLACES.into_iter().chain(annotations) {
        each_text(source, place, &mut |text| *text = VARIABLE.replace_all(text, written).into());
    }
}

/// Returns what the repo server makes of a text in which no variable that it knows is left.
pub(super) fn expanded(text: &str) -> String {
    VARIABLE.replace_all(text, |found: &Captures| if name(found) == "$" { "$" } else { "" }).into()
}

/// Visits each text at `path`, whose parts are separated by slashes.
pub(super) fn each_text(value: &mut Value, path: &str, visit: &mut impl FnMut(&mut String)) {
    let (first, rest) = path.split_once('/').unwrap_or((path, ""));
    match (value, first) {
        (Value::String(text), "") => visit(text),
        (Value::Array(list), "*") => list.iter_mut().for_each(|item| each_text(item, rest, visit)),
        (Value::Object(map), "*") => map.values_mut().for_each(|item| each_text(item, rest, visit)),
        (Value::Object(map), key) => map.get_mut(key).into_iter().for_each(|item| each_text(item, rest, visit)),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_variable_is_written_only_where_the_repo_server_would_expand_it() {
        let mut source = json!({
            "helm": {"parameters": [{"value": "$URL/${URL} $$URL $URLS $1x"}], "values": "a: $URL"},
            "kustomize": {"commonLabels": {"a": "$URL"}, "commonAnnotations": {"a": "$URL"}},
        });
        write_into(&mut source, &[("URL", "a$b")]);
        assert_eq!(expanded(source["helm"]["parameters"][0]["value"].as_str().unwrap()), "a$b/a$b $URL  x");
        assert_eq!(source["helm"]["values"], "a: $URL");
        assert_eq!(source["kustomize"], json!({"commonLabels": {"a": "a$$b"}, "commonAnnotations": {"a": "$URL"}}));
    }
}
