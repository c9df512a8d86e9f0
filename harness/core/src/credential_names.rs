//! Recognises the keys that credentials stand under, such as `adminPassword`.

use serde_json::{Map, Value};

/// How a credential's key ends, once it is in its [`normal`] form.
const ENDINGS: [&str; 27] = [
    "password",
    "passwords",
    "passwd",
    "pass",
    "passphrase",
    "pwd",
    "secret",
    "token",
    "tokens",
    "credential",
    "credentials",
    "authorization",
    "apikey",
    "apikeys",
    "accesskey",
    "accountkey",
    "secretkey",
    "secretkeybase",
    "privatekey",
    "licensekey",
    "encryptionkey",
    "signingkey",
    "masterkey",
    "clientkeydata",
    "appkey",
    "webhookurl",
    "dsn",
];

/// What may follow a credential's name to say which of several it is, or how it is written.
const QUALIFIERS: [&str; 14] = [
    "prod",
    "production",
    "staging",
    "dev",
    "test",
    "old",
    "new",
    "previous",
    "primary",
    "secondary",
    "admin",
    "hash",
    "b64",
    "base64",
];

/// The key in lower case and without separators, so that `api_key` and `apiKey` are alike.
fn normal(key: &str) -> String {
    key.chars().filter(|c| !matches!(c, '-' | '_' | '.')).map(|c| c.to_ascii_lowercase()).collect()
}

/// Whether a value under this key, such as `adminPassword`, is taken for a secret.
pub fn names_a_credential(key: &str) -> bool {
    let key = normal(key);
    let unqualified = QUALIFIERS.iter().find_map(|qualifier| key.strip_suffix(qualifier));
    let unqualified = unqualified.unwrap_or(key.trim_end_matches(|letter: char| letter.is_ascii_digit()));
    [&*key, unqualified].iter().any(|name| ENDINGS.iter().any(|ending| name.ends_with(ending)))
        && !key.starts_with("existing")
        && !["existingsecret", "pullsecret", "bypass", "proxypass"].iter().any(|ending| unqualified.ends_with(ending))
}

/// Whether a credential's key, such as `tlsSecret`, may as well hold the name of a Secret or of a key in one.
pub(crate) fn may_name_a_secret(key: &str) -> bool {
    let key = normal(key);
    ["secret", "secretkey", "credential", "credentials", "token"].iter().any(|ending| key.ends_with(ending))
}

/// Whether a line of a user's file has a credential's key, or an address with a user in it.
pub(crate) fn may_hold_credential(line: &str) -> bool {
    let has_user = |rest: &str| rest.split('/').next().is_some_and(|authority| authority.contains('@'));
    line.split([':', '=', '"', '\'']).any(names_a_credential) || line.split("://").skip(1).any(has_user)
}

/// Whether `secretKey` in this map holds the name of a key, as in an ExternalSecret or beside a Secret's name.
pub fn refers_to_a_key(map: &Map<String, Value>) -> bool {
    let is_reference = |key: &String| ["secretName", "secretKey", "namespace", "optional"].contains(&key.as_str());
    map.contains_key("remoteRef") || (map.contains_key("secretName") && map.keys().all(is_reference))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_credential_may_be_qualified_but_a_setting_about_one_is_none() {
        for key in ["DB_PASSWORD_PROD", "apiKey2", "passwordHash", "APP_KEY", "SLACK_WEBHOOK_URL", "sentryDsn"] {
            assert!(names_a_credential(key), "{key}");
        }
        for key in ["PASSWORD_FILE", "passwordMinLength", "pullSecretProd", "bypass2", "prod", "existingSecretOld"] {
            assert!(!names_a_credential(key), "{key}");
        }
    }
}
