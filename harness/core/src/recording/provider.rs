//! Decides who would meet a need on the user's cluster, which makes the lack of it an error, a warning or no finding.
//!
//! The cluster records [`NeedFacts`], and the checks decide from them. The cluster calls the same function, because it
//! must know during the trial whether to stand in.

use serde::{Deserialize, Serialize};

use crate::object::ObjectKey;

/// Who would meet a need.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Provider {
    /// The user's cluster meets the need, because the installed version is known to run there.
    Environment,
    /// The user's cluster may meet the need, which is new.
    Assumed,
    /// This Job, workload or custom resource may create the object, and has had its chance.
    #[serde(rename = "maker")]
    Creator(ObjectKey),
    /// This Job, workload or custom resource may create the object, but has not run yet.
    #[serde(rename = "late_maker")]
    LateCreator(ObjectKey),
    /// The engine delivers the object, but has not got to it.
    Engine,
    Nobody,
}

impl Provider {
    /// Whether a trial takes a need with this provider as met.
    pub fn is_stood_in_for(&self) -> bool {
        matches!(self, Self::Environment | Self::Assumed | Self::Creator(_))
    }
}

/// What a recording holds on who would meet a need.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ProviderEvidence {
    /// The answer on which the trial acted. It counts only where there are no facts.
    #[serde(rename = "provider")]
    acted_on: Provider,
    /// Absent in recordings of earlier releases, and where the obstacle itself tells who could clear it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    facts: Option<Box<NeedFacts>>,
}

impl ProviderEvidence {
    /// Decides who would meet the need.
    pub fn provider(&self) -> Provider {
        self.facts.as_ref().map_or_else(|| self.acted_on.clone(), |facts| facts.provider())
    }

    /// Returns the declared object that could create what is needed, however unlikely that is.
    pub fn possible_creator(&self) -> Option<&ObjectKey> {
        Some(&self.facts.as_ref()?.creator.as_ref()?.object)
    }
}

impl From<NeedFacts> for ProviderEvidence {
    fn from(facts: NeedFacts) -> Self {
        Self { acted_on: facts.provider(), facts: Some(Box::new(facts)) }
    }
}

impl From<Provider> for ProviderEvidence {
    fn from(provider: Provider) -> Self {
        Self { acted_on: provider, facts: None }
    }
}

/// What the cluster saw when it first found a need unmet. "The object" is the one that is needed, or whose key is.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct NeedFacts {
    /// The delivery replaces a version that is known to run, and did not have this need.
    pub is_change: bool,
    /// The need is a key of a Secret whose creators list their keys, and not this one.
    pub is_unlisted_key: bool,
    /// The trial cannot see the thing at all: it is no object, or it is a key of an object that was stood in for.
    pub is_out_of_sight: bool,
    /// A delivery declares the object or key, or Kubernetes makes it.
    pub is_coming: bool,
    /// The object exists, so only a key is missing.
    pub exists: bool,
    /// A delivery declares the object now, or an earlier one did.
    pub was_declared: bool,
    /// A delivery declares the object with data of its own.
    pub is_declared_with_data: bool,
    /// The object's name is new, and nearly that of a declared object.
    pub resembles_declared: bool,
    /// The object's name is new, and nearly that of an object that was stood in for.
    pub resembles_stand_in: bool,
    /// The object comes with a cluster: it has no namespace, or is in one of Kubernetes' own.
    pub comes_with_cluster: bool,
    /// The object's name is the user's choice: a value gives it, or the source has no values.
    pub is_named_by_user: bool,
    /// The trial runs on a copy of the user's cluster, which would have the thing if that cluster did.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_known_missing: bool,
    /// The likeliest of the declared objects that could create the object at run time.
    pub creator: Option<Creator>,
}

/// A Job, workload or custom resource that could create a needed object at run time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Creator {
    pub object: ObjectKey,
    pub has_run: bool,
    /// The creator has the needed object's name in its spec, its annotations or its rights.
    pub names_object: bool,
    /// The engine applies the creator without waiting for the workload that has the need.
    pub comes_anyway: bool,
    /// The creator is another unit's workload, and has only the right to create the object.
    pub is_foreign: bool,
}

impl NeedFacts {
    /// Whether the object's name looks like a misspelling of another's.
    pub fn has_suspect_name(&self) -> bool {
        self.resembles_declared || self.resembles_stand_in
    }

    /// Decides who would meet the need.
    pub fn provider(&self) -> Provider {
        let users_cluster = match (self.is_known_missing, self.is_change) {
            (true, _) => Provider::Nobody,
            (false, true) => Provider::Assumed,
            (false, false) => Provider::Environment,
        };
        if self.is_unlisted_key {
            return Provider::Nobody;
        }
        if self.is_out_of_sight {
            return users_cluster;
        }
        if self.is_coming {
            return Provider::Engine;
        }
        // A chart that fills a Secret itself leaves its keys to another program only by telling that program the name.
        let creator = self.creator.as_ref().filter(|creator| creator.names_object || !self.is_declared_with_data);
        let not_in_time = creator.map_or(Provider::Nobody, |creator| Provider::LateCreator(creator.object.clone()));
        // The trial has seen the object, so it does not guess that the user's cluster has another.
        let is_known = self.exists || self.was_declared;
        match creator {
            // The mere right to create Secrets does not explain a name that is nearly another's.
            Some(Creator { names_object: false, has_run: true, .. }) if self.has_suspect_name() => users_cluster,
            Some(Creator { object, has_run: true, is_foreign: false, .. }) => Provider::Creator(object.clone()),
            Some(Creator { names_object: true, has_run: false, .. }) => not_in_time,
            Some(Creator { is_foreign: true, .. }) if is_known => Provider::Nobody,
            Some(Creator { is_foreign: true, .. }) => users_cluster,
            _ if is_known || self.resembles_declared => not_in_time,
            Some(Creator { comes_anyway: true, .. }) if self.is_change => not_in_time,
            _ if !self.is_change || self.comes_with_cluster || self.is_named_by_user => users_cluster,
            _ => not_in_time,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::{
        Provider::{Assumed, Engine, Environment, LateCreator, Nobody},
        *,
    };
    use crate::recording::{Obstacle, Stuck};

    fn job() -> ObjectKey {
        ObjectKey::new("batch", "Job", Some("app"), "seed")
    }

    /// Builds the facts in which just the named fields are true. Those after `creator:` are the creator's.
    fn facts(words: &str) -> NeedFacts {
        fn set(mut fields: Value, names: &str) -> Value {
            for name in names.split_whitespace() {
                *fields.get_mut(name).expect(name) = true.into();
            }
            fields
        }
        let mut parts = words.split("creator:");
        let mut fields = set(json!(NeedFacts::default()), parts.next().unwrap());
        if let Some(names) = parts.next() {
            let creator =
                Creator { object: job(), has_run: false, names_object: false, comes_anyway: false, is_foreign: false };
            fields["creator"] = set(json!(creator), names);
        }
        serde_json::from_value(fields).unwrap()
    }

    #[test]
    fn the_facts_decide_the_provider() {
        let late = || LateCreator(job());
        for (words, expected) in [
            ("", Environment),
            ("is_change", Nobody),
            ("is_change is_named_by_user", Assumed),
            ("is_change comes_with_cluster", Assumed),
            ("is_out_of_sight", Environment),
            ("is_change is_out_of_sight", Assumed),
            ("is_unlisted_key is_out_of_sight", Nobody),
            ("is_coming was_declared creator: has_run", Engine),
            ("exists", Nobody),
            ("is_change is_named_by_user was_declared", Nobody),
            ("is_change is_named_by_user resembles_declared", Nobody),
            ("is_change is_named_by_user resembles_stand_in", Assumed),
            ("is_change creator: has_run", Provider::Creator(job())),
            ("is_change resembles_stand_in creator: has_run", Assumed),
            ("is_change resembles_declared creator: has_run names_object", Provider::Creator(job())),
            ("exists is_declared_with_data creator: has_run", Nobody),
            ("exists is_declared_with_data creator: has_run names_object", Provider::Creator(job())),
            ("creator: names_object", late()),
            ("creator: comes_anyway", Environment),
            ("is_change creator:", late()),
            ("is_change is_named_by_user creator:", Assumed),
            ("is_change is_named_by_user creator: comes_anyway", late()),
            ("is_change creator: has_run is_foreign", Assumed),
            ("is_change was_declared creator: has_run is_foreign", Nobody),
        ] {
            assert_eq!(facts(words).provider(), expected, "{words}");
        }
    }

    #[test]
    fn the_recorded_answer_counts_only_without_facts() {
        let obstacle = Obstacle::RunsAsRoot { container: "main".into() };
        let mut recorded = json!({"workload": job(), "obstacle": obstacle, "provider": {"late_maker": job()}});
        let read = |recorded: &Value| serde_json::from_value::<Stuck>(recorded.clone()).unwrap();
        assert_eq!(read(&recorded).evidence.provider(), LateCreator(job()));
        assert_eq!(json!(read(&recorded)), recorded);
        recorded["facts"] = json!({"is_change": true, "is_named_by_user": true});
        assert_eq!(read(&recorded).evidence.provider(), Assumed);
    }
}
