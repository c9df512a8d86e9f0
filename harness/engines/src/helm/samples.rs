//! The two renderings of a chart whose comparison shows its unstable fields. Each is made as early as it can be.

use std::time::SystemTime;

use anyhow::Result;
use driftsim_host::threads::side_by_side;
use serde_json::json;

use super::{Renderer, Template, clock::await_second_after};

/// The output of `helm template`, or Helm's error.
type Rendered = Result<String, String>;

/// Which of the two renderings of a chart is meant.
#[derive(Clone, Copy, PartialEq)]
enum Sample {
    Plain,
    /// The templates get another time.
    Shifted,
}

impl Renderer {
    /// Renders a chart, and keeps the output for [`Self::two_texts`].
    pub(super) fn first_text(&self, template: &Template) -> Result<Rendered> {
        let text = match self.needs_server(template)? {
            true => self.text(template)?,
            false => self.kept_or_new(template, Sample::Plain)?,
        };
        self.keep(template, Sample::Plain, text.clone())?;
        Ok(text)
    }

    /// Makes a chart's second rendering now, unless that depends on what the cluster will hold.
    pub fn render_ahead(&self, template: &Template) -> Result<()> {
        if self.needs_server(template)? || template.calls_now_beyond_templates()? {
            return Ok(());
        }
        let sample = second_sample(template)?;
        self.keep(template, sample, self.new_text(template, sample)?)
    }

    /// Two separate renderings, of which the first is of the cluster as it is now.
    pub(super) fn two_texts(&self, template: &Template) -> Result<[Rendered; 2]> {
        let second = second_sample(template)?;
        if template.calls_now_beyond_templates()? {
            let first = self.text(template)?;
            await_second_after(SystemTime::now())?;
            return Ok([first, self.new_text(template, second)?]);
        }
        if !self.needs_server(template)? {
            return both([Sample::Plain, second], |sample| self.kept_or_new(template, sample));
        }
        let Some(earlier) = self.take(template, second)? else {
            return both([Sample::Plain, second], |sample| self.new_text(template, sample));
        };
        let first = self.text(template)?;
        // A difference from the earlier rendering may be the cluster's, which has changed since.
        let second = if first.as_ref() == Ok(&earlier) { Ok(earlier) } else { self.text(template)? };
        Ok([first, second])
    }

    fn kept_or_new(&self, template: &Template, sample: Sample) -> Result<Rendered> {
        self.take(template, sample)?.map_or_else(|| self.new_text(template, sample), |kept| Ok(Ok(kept)))
    }

    fn new_text(&self, template: &Template, sample: Sample) -> Result<Rendered> {
        if sample == Sample::Plain {
            return self.text(template);
        }
        let copy = tempfile::tempdir_in(template.helm.home())?;
        self.text(&template.shifted(copy.path().join("chart"))?)
    }

    fn keep(&self, template: &Template, sample: Sample, text: Rendered) -> Result<()> {
        if let Ok(text) = text {
            self.memory.keep_sample(self.name_of(template, sample)?, text);
        }
        Ok(())
    }

    fn take(&self, template: &Template, sample: Sample) -> Result<Option<String>> {
        Ok(self.memory.take_sample(&self.name_of(template, sample)?))
    }

    /// All that decides a rendering without the server, as one text.
    fn name_of(&self, template: &Template, sample: Sample) -> Result<String> {
        let Template { helm, release, namespace, chart, values, skip_crds, is_upgrade, lookups, args, .. } = template;
        let questions = template.questions()?;
        let is_told = !self.needs_server(template)?;
        let is_asked = |api: &String| is_told && (questions.any_api || questions.apis.contains(api));
        let answers = Vec::from_iter(self.api_versions().into_iter().filter(is_asked));
        let values = (values.files(), values.set(), values.set_string());
        let flags = (skip_crds, is_upgrade, lookups, args, sample == Sample::Shifted);
        let paths = (helm.program.path.to_str(), chart.dir.to_str());
        Ok(json!([paths, release, namespace, values, flags, answers]).to_string())
    }
}

fn second_sample(template: &Template) -> Result<Sample> {
    Ok(if template.calls_now()? { Sample::Shifted } else { Sample::Plain })
}

/// Gets the two renderings side by side.
fn both(samples: [Sample; 2], render: impl Fn(Sample) -> Result<Rendered> + Sync) -> Result<[Rendered; 2]> {
    let texts = side_by_side(&samples, 2, |sample| render(*sample)).into_iter().collect::<Result<Vec<_>>>()?;
    Ok(texts.try_into().expect("there is a text for each sample"))
}
