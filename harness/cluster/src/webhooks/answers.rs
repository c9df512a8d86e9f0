//! The answers that driftsim gives in the place of a webhook or an aggregated API.

use driftsim_core::object::{items, text};
use serde_json::{Value, json};

/// Returns the reply to one request, with the report's name and words for what it simulates. `None` stands for a 404.
pub fn answer(path: &str, request: &Value) -> Option<(Value, [&'static str; 2])> {
    let asked = &request["request"];
    let review = |response| json!({"apiVersion": request["apiVersion"], "kind": request["kind"], "response": response});
    match text(&request["kind"]) {
        "AdmissionReview" => Some((
            review(json!({"uid": asked["uid"], "allowed": true})),
            ["admission webhooks", "admit every request unchanged while their Service has a ready pod"],
        )),
        "ConversionReview" => {
            let mut objects = items(&asked["objects"]).to_vec();
            for object in objects.iter_mut().filter_map(Value::as_object_mut) {
                object.insert("apiVersion".into(), asked["desiredAPIVersion"].clone());
            }
            Some((
                review(json!({"uid": asked["uid"], "result": {"status": "Success"}, "convertedObjects": objects})),
                ["conversion webhooks", "change only the apiVersion, while their Service has a ready pod"],
            ))
        }
        _ => {
            let version = path.strip_prefix("/apis/").filter(|rest| rest.split('/').count() == 2)?;
            Some((
                json!({"apiVersion": "v1", "kind": "APIResourceList", "groupVersion": version, "resources": []}),
                ["aggregated APIs", "are available, with no resources, while their Service has a ready pod"],
            ))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn conversion_changes_nothing_but_the_version() {
        let asked =
            json!({"uid": "u", "desiredAPIVersion": "a.b/v2", "objects": [{"apiVersion": "a.b/v1", "spec": 1}]});
        let (reply, _) = answer("/convert", &json!({"kind": "ConversionReview", "request": asked})).unwrap();
        assert_eq!(reply["response"]["convertedObjects"], json!([{"apiVersion": "a.b/v2", "spec": 1}]));
    }

    #[test]
    fn only_a_group_version_has_a_discovery_document() {
        assert_eq!(answer("/apis/a.b/v1", &Value::Null).unwrap().0["groupVersion"], "a.b/v1");
        for path in ["/apis", "/openapi/v2", "/openapi/v3", "/apis/a.b/v1/pods"] {
            assert!(answer(path, &Value::Null).is_none(), "{path}");
        }
    }
}
