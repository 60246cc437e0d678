use kube::config::{AuthInfo, ExecConfig};
use rstest::rstest;
use serde_json::json;

use crate::client::credential_plugin::resolve;
use crate::client::http_client::proxy_authorization;

fn user_whose_plugin_prints(output: &str) -> AuthInfo {
    let exec = ExecConfig { command: Some("echo".into()), args: Some(vec![output.into()]), ..ExecConfig::default() };
    AuthInfo { exec: Some(exec), ..AuthInfo::default() }
}

#[rstest]
#[case::future("2999-01-01T00:00:00Z", Some("2999-01-01T00:00:00Z"))]
#[case::past("2001-01-01T00:00:00Z", None)]
#[case::empty("", None)]
fn only_an_expiry_in_the_future_counts(#[case] printed: &str, #[case] expected: Option<&str>) {
    let credential = json!({"status": {"token": "swordfish", "expirationTimestamp": printed}});
    let mut user = user_whose_plugin_prints(&credential.to_string());

    let expiry = resolve(&mut user, &Default::default()).unwrap();

    assert_eq!(expiry, expected.map(|time| time.parse().unwrap()));
    assert!(user.token.is_some() && user.exec.is_none());
}

#[rstest]
#[case::bare_token("swordfish")]
#[case::wrong_type(r#"{"status": "swordfish"}"#)]
#[case::certificate_without_key(r#"{"status": {"clientCertificateData": "swordfish"}}"#)]
fn bad_output_is_an_error_that_does_not_quote_it(#[case] output: &str) {
    let error = resolve(&mut user_whose_plugin_prints(output), &Default::default()).unwrap_err();

    assert!(!error.to_string().contains("swordfish"), "{error}");
}

#[rstest]
#[case::escaped("http://me:p%40ss@proxy.test", Some("Basic bWU6cEBzcw=="))]
#[case::anonymous("http://proxy.test", None)]
fn a_proxy_gets_the_password_in_its_url(#[case] url: &str, #[case] expected: Option<&str>) {
    let header = proxy_authorization(&url.parse().unwrap());

    assert_eq!(header.as_ref().map(|header| header.to_str().unwrap()), expected);
}
