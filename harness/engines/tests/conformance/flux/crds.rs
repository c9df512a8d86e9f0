//! Rows 14 to 17: the policies for `crds/`.

use serde_json::json;

use super::{FluxCase, case, charts::*, release::UPGRADED, rig::FluxRig};

/// What a policy does to a CRD that exists already.
#[derive(Clone, Copy, PartialEq)]
enum ExistingCrd {
    Untouched,
    Overwritten,
    Replaced,
}

pub fn cases() -> Vec<FluxCase> {
    let rows = [
        ("14-server", Some("Skip"), true, ExistingCrd::Untouched),
        ("14-client", Some("Skip"), false, ExistingCrd::Untouched),
        ("15-unset", None, true, ExistingCrd::Overwritten),
        ("15-create", Some("Create"), true, ExistingCrd::Overwritten),
        ("15-replace", Some("CreateReplace"), true, ExistingCrd::Overwritten),
        ("16-unset", None, false, ExistingCrd::Untouched),
        ("16-create", Some("Create"), false, ExistingCrd::Untouched),
        ("17", Some("CreateReplace"), false, ExistingCrd::Replaced),
    ];
    rows.map(|(name, crds, server_side, existing)| case(name, move |rig| policy(rig, crds, server_side, existing)))
        .into()
}

fn policy(rig: &FluxRig, crds: Option<&str>, server_side: bool, existing: ExistingCrd) {
    let group = rig.group();
    let shipping = |major: u8| chart(major).file("crds/old.yaml", crd(&group, "Old", &major.to_string()));
    let spec = json!({"install": {"crds": crds, "serverSideApply": server_side}, "upgrade": {"crds": crds}});
    let check = |edition: &str| {
        assert_eq!(rig.edition("olds").unwrap(), if existing == ExistingCrd::Untouched { "foreign" } else { edition });
        assert_eq!(rig.get(&rig.crd("olds")).unwrap().label("foreign").is_none(), existing == ExistingCrd::Replaced);
    };
    rig.create(merged(crd(&group, "Old", "foreign"), json!({"metadata": {"labels": {"foreign": "yes"}}})));
    rig.wait("the CRD", || rig.get(&rig.crd("olds")).unwrap().condition_is_true("Established"));
    rig.install(&shipping(1), spec.clone());
    check("1");
    rig.deliver(&shipping(2).file("crds/new.yaml", crd(&group, "New", "2")), spec).is(UPGRADED);
    rig.remove();
    check("2");
    assert_eq!(rig.edition("news").is_some(), crds != Some("Skip"));
}
