use rstest::rstest;
use serde_json::{Value, json};

use super::{Backend, BackendConfig, TerraformSpec, read_fields, stored_secret_name};

#[rstest]
#[case::with_a_namespace("one", "Secret one/tfstate-default-db")]
#[case::without_a_namespace("", "Secret tfstate-default-db")]
fn the_stored_name_of_a_secret_is_fixed(#[case] namespace: &str, #[case] expected: &str) {
    assert_eq!(stored_secret_name(namespace, "tfstate-default-db"), expected);
}

#[rstest]
#[case::missing(Value::Null)]
#[case::null_fields(json!({"secretSuffix": null, "inline": null, "backendType": null}))]
#[case::empty_fields(json!({"secretSuffix": "", "inline": "", "backendType": ""}))]
fn a_backend_that_is_not_set_is_the_default(#[case] backend: Value) {
    assert_eq!(Backend::read(&backend), Some(Backend::Default { secret_suffix: None }));
}

#[rstest]
#[case::string(json!("s3"))]
#[case::list(json!(["db", null, null]))]
#[case::secret_suffix(json!({"secretSuffix": 7}))]
#[case::inline(json!({"inline": {"backend": "s3"}}))]
#[case::backend_type(json!({"backendType": true}))]
#[case::namespace(json!({"backendType": "kubernetes", "kubernetes": {"secret_suffix": "db", "namespace": 7}}))]
#[case::settings(json!({"backendType": "s3", "s3": ["bucket", "key"]}))]
fn a_mistyped_backend_is_not_understood(#[case] backend: Value) {
    assert_eq!(Backend::read(&backend), None);
}

#[rstest]
#[case::workspace(json!({"workspace": 7}))]
#[case::backend_configs_from(json!({"backendConfigsFrom": {"name": "settings"}}))]
#[case::cloud(json!({"cloud": "organization"}))]
fn a_mistyped_terraform_spec_is_not_understood(#[case] spec: Value) {
    assert!(read_fields::<TerraformSpec>(&spec).is_none());
}

#[rstest]
#[case::string(json!("db"))]
#[case::disable(json!({"disable": "true"}))]
#[case::secret_suffix(json!({"secretSuffix": 7}))]
#[case::custom_configuration(json!({"customConfiguration": {}}))]
fn a_mistyped_backend_config_is_not_understood(#[case] config: Value) {
    assert!(read_fields::<BackendConfig>(&config).is_none());
}
