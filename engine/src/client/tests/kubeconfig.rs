use kube::config::Kubeconfig;

use crate::client::connection::{Connection, Exec};
use crate::client::kubeconfig::load;

fn files() -> Kubeconfig {
    let text = "
clusters: [{name: east, cluster: {server: 'https://east.invalid', tls-server-name: east}}]
users: [{name: ada, user: {token: from-the-file}}]
contexts: [{name: work, context: {cluster: east, user: ada, namespace: shop}}]
";
    Kubeconfig::from_yaml(text).unwrap()
}

#[tokio::test]
async fn a_host_overrides_only_the_server() {
    let connection = Connection { host: Some("west.invalid:6443".into()), ..Connection::default() };

    let config = load(&connection, &files(), Some("work")).await.unwrap();

    assert_eq!(config.cluster_url, "https://west.invalid:6443/");
    assert_eq!(config.tls_server_name.as_deref(), Some("east"));
    assert_eq!(config.default_namespace, "shop");
    assert!(config.auth_info.token.is_some());
}

#[tokio::test]
async fn a_plugin_replaces_the_credentials_of_the_context() {
    let exec = Exec { command: "login".into(), env: vec![("REGION".into(), "west".into())], ..Exec::default() };
    let connection = Connection { exec: Some(exec), ..Connection::default() };

    let user = load(&connection, &files(), Some("work")).await.unwrap().auth_info;

    assert!(user.token.is_none());
    let env = user.exec.unwrap().env.unwrap();
    assert_eq!([&env[0]["name"], &env[0]["value"]], ["REGION", "west"]);
}

#[tokio::test]
async fn an_unknown_context_is_an_error_even_with_a_host() {
    let connection = Connection { host: Some("west.invalid".into()), ..Connection::default() };

    let error = load(&connection, &files(), Some("home")).await.unwrap_err();

    assert_eq!(error.to_string(), "cannot use the kubeconfig: it has no context \"home\"");
}

#[cfg(unix)]
#[tokio::test]
async fn a_plugin_that_gives_a_token_runs_once() {
    let directory = tempfile::tempdir().unwrap();
    let log = directory.path().join("runs");
    let script = r#"echo run >> "$0"; echo '{"status": {"token": "abc"}}'"#;
    let exec = Exec {
        api_version: "client.authentication.k8s.io/v1".into(),
        command: "sh".into(),
        args: vec!["-c".into(), script.into(), log.display().to_string()],
        env: Vec::new(),
    };
    let host = Some("https://cluster.invalid".into());
    let connection = Connection { host, insecure: true, exec: Some(exec), ..Connection::default() };
    let (config, _) = connection.resolve().await.unwrap();

    crate::client::kube_transport::KubeTransport::new(config).await.unwrap();

    assert_eq!(std::fs::read_to_string(log).unwrap(), "run\n");
}
