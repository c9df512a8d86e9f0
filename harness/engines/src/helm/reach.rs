//! What a chart may learn besides its values. A rendering that needs no server costs a third, and can be made at any time.

use std::{collections::BTreeSet, sync::LazyLock};

use anyhow::Result;
use driftsim_core::values;
use regex::Regex;

use super::{Template, actions};

/// A use of the cluster's APIs, with the API if the template spells that out. All of `.Capabilities` has them too.
static API_QUESTION: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"[."]APIVersions(?:\.Has\s+"(?<api>[^"\\]+)")?|\.Capabilities[\s)}|]"#).expect("the pattern is valid")
});
/// A use of `.Release`, with the field if an install and an upgrade agree on that.
static RELEASE_QUESTION: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"\.Release(?<alike>\.Name|\.Service)?|IsInstall|IsUpgrade"#).expect("the pattern is valid")
});

/// What the templates of a chart may ask. In doubt they ask everything.
#[derive(Debug, Default, PartialEq)]
pub struct ChartQuestions {
    /// They may call `lookup`.
    pub looks_up: bool,
    /// They ask whether these APIs are served.
    pub apis: BTreeSet<String>,
    /// They may ask about any other API too.
    pub any_api: bool,
    /// They may ask whether this is an install or an upgrade.
    pub kind_of_delivery: bool,
}

impl ChartQuestions {
    /// Whether the templates may learn what the cluster holds or serves.
    pub fn reach_the_cluster(&self) -> bool {
        self.looks_up || self.any_api || !self.apis.is_empty()
    }

    /// Adds what one text asks.
    fn add(&mut self, text: &str) {
        self.looks_up = self.looks_up || actions::mention(text, "lookup");
        for question in API_QUESTION.captures_iter(text) {
            match question.name("api") {
                Some(api) => drop(self.apis.insert(api.as_str().into())),
                None => self.any_api = true,
            }
        }
        self.kind_of_delivery |= RELEASE_QUESTION.captures_iter(text).any(|question| question.name("alike").is_none());
    }
}

impl Template {
    /// What the chart may ask. Values and every file count, because `tpl` runs them.
    pub fn questions(&self) -> Result<ChartQuestions> {
        // Further values are named among the arguments.
        if self.args.iter().any(|arg| arg.starts_with("--values") || arg.starts_with("--set")) {
            return Ok(ChartQuestions { looks_up: true, any_api: true, kind_of_delivery: true, apis: BTreeSet::new() });
        }
        let nodes = values::nodes(self.values.tree());
        let values = nodes.iter().flat_map(|(path, value)| [path.last_key(), value.as_str()]).flatten();
        let files = self.chart.texts()?.values().map(String::as_str);
        let mut questions = ChartQuestions::default();
        files.chain(values).filter(|text| text.contains("{{")).for_each(|text| questions.add(text));
        Ok(questions)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn asked_by(text: &str) -> ChartQuestions {
        let mut questions = ChartQuestions::default();
        questions.add(text);
        questions
    }

    #[test]
    fn descriptions_names_and_the_version_of_kubernetes_are_no_questions() {
        for text in [
            "name: {{ .Release.Name }}\ndescription: Capabilities and APIVersions to add, after a lookup",
            "{{ $.Release.Namespace }} {{ .Release.Service }} {{ .Capabilities.KubeVersion.Minor }}",
        ] {
            assert_eq!(asked_by(text), ChartQuestions::default(), "{text}");
        }
    }

    #[test]
    fn a_lookup_counts_in_any_action() {
        for text in [r#"{{ lookup "v1" }}"#, r#"{{ print "}}" (lookup $a) }}"#, r#"default: "{{ lookup \"v1\" }}""#] {
            assert!(asked_by(text).looks_up, "{text}");
        }
    }

    #[test]
    fn an_api_is_known_only_where_it_is_spelt_out() {
        let spelt_out = asked_by(r#"{{ if $.Capabilities.APIVersions.Has "policy/v1" }}"#);
        assert_eq!(spelt_out, ChartQuestions { apis: ["policy/v1".into()].into(), ..ChartQuestions::default() });
        for text in [
            "{{ .Capabilities.APIVersions.Has $api }}",
            r#"{{ has "policy/v1" .Capabilities.APIVersions }}"#,
            "{{ toYaml .Capabilities }}",
        ] {
            assert!(asked_by(text).any_api, "{text}");
        }
    }

    #[test]
    fn any_other_use_of_the_release_may_tell_an_upgrade() {
        for text in
            ["{{ .Release.IsUpgrade }}", "{{ .Release.Revision }}", "{{ toYaml .Release }}", "{{ $own.IsInstall }}"]
        {
            assert!(asked_by(text).kind_of_delivery, "{text}");
        }
    }
}
