//! Which servers' certificates are accepted.

use rcgen::{BasicConstraints, CertificateParams, IsCa, date_time_ymd};

use super::support::{MockCluster, assert_fails, base64};
use crate::authority::{Authority, Identity, new_key};

/// Starts a server whose certificate is an authority's, and is the one that the kubeconfig trusts.
fn self_signed(name: &str, last_year: i32) -> MockCluster {
    let key = new_key().unwrap();
    let mut params = CertificateParams::new([name.into()]).unwrap();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.not_after = date_time_ymd(last_year, 1, 1);
    let identity = Identity { certificate: params.self_signed(&key).unwrap().pem(), key: key.serialize_pem() };
    MockCluster::start(&identity, &identity.certificate, Vec::new())
}

#[test]
fn a_certificate_that_is_its_own_authority_needs_its_name_and_dates() {
    self_signed("127.0.0.1", 4000).read(&[]).unwrap();
    assert_fails(self_signed("other.test", 4000).read(&[]), &["context prod", "not valid for name"]);
    assert_fails(self_signed("127.0.0.1", 2001).read(&[]), &["context prod", "expired"]);
}

#[test]
fn another_authoritys_certificate_is_refused_unless_verification_is_off() {
    for mut source in [MockCluster::new(), self_signed("127.0.0.1", 4000)] {
        source.cluster["certificate-authority-data"] = base64(&Authority::new().unwrap().pem()).into();
        assert_fails(source.read(&[("HELM_KUBEINSECURE_SKIP_TLS_VERIFY", "false")]), &["invalid peer certificate"]);
        assert!(source.paths().is_empty());
        source.read(&[("HELM_KUBEINSECURE_SKIP_TLS_VERIFY", "true")]).unwrap();
        source.cluster["insecure-skip-tls-verify"] = true.into();
        source.read(&[("HELM_KUBEINSECURE_SKIP_TLS_VERIFY", "false")]).unwrap();
    }
}

#[test]
fn the_expected_name_and_the_authority_can_be_set() {
    let authority = Authority::new().unwrap();
    let mut source = MockCluster::start(&authority.issue(vec!["api.test".into()]).unwrap(), "", Vec::new());
    let file = source.write("ca.pem", &authority.pem());
    let trusting = ("HELM_KUBECAFILE", file.to_str().unwrap());
    assert_fails(source.read(&[trusting]), &["not valid for name"]);
    source.read(&[trusting, ("HELM_KUBETLS_SERVER_NAME", "api.test")]).unwrap();
    source.cluster["tls-server-name"] = "api.test".into();
    source.cluster["certificate-authority"] = "ca.pem".into();
    source.read(&[]).unwrap();
}
