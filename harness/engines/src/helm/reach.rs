//! Whether a rendering can depend on the cluster. If not it is made without the server, at a fraction of the cost.

use super::Template;

/// The only ways in which a template learns of the cluster.
const WORDS: [&str; 2] = ["lookup", "Capabilities"];

impl Template {
    /// Whether a template could learn of the cluster. Values and every file count, because `tpl` runs them. In doubt the
    /// answer is yes.
    pub fn may_ask_the_cluster(&self) -> bool {
        // Further files of values are named among the arguments.
        self.args.iter().any(|arg| arg.starts_with("--values") || arg.starts_with("--set"))
            || may_ask(&self.values.tree().to_string())
            || self.chart.texts().map_or(true, |texts| texts.values().any(|text| may_ask(text)))
    }
}

/// Whether a text is a template that has one of the words. A CRD's descriptions often have one, and no action.
fn may_ask(text: &str) -> bool {
    text.contains("{{") && WORDS.iter().any(|word| text.contains(word))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_word_counts_only_in_a_template() {
        for (text, asks) in [
            ("{{ .Values.a }}", false),
            ("{{ lookup \"v1\" }}", true),
            ("{{ $.Capabilities.KubeVersion }}", true),
            ("description: Capabilities to add, after a lookup", false),
        ] {
            assert_eq!(may_ask(text), asks, "{text}");
        }
    }
}
