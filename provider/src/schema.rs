//! What users may write in the provider and in its one resource.

use crate::protocol::{Attribute, Block, Capabilities, NESTED_AS_LIST, NestedBlock, Schema, Schemas};
use crate::rules;

pub const STATE_VERSION: i64 = 2;
pub const PROTECTION: &str = "deletion_protection";
const STRING: &str = r#""string""#;
const BOOL: &str = r#""bool""#;
const STRINGS: &str = r#"["list","string"]"#;

fn optional(name: &str, kind: &str, description: &str) -> Attribute {
    Attribute {
        name: name.into(),
        r#type: kind.into(),
        description: description.into(),
        optional: true,
        ..Attribute::default()
    }
}

fn required(name: &str, kind: &str, description: &str) -> Attribute {
    Attribute { optional: false, required: true, ..optional(name, kind, description) }
}

fn computed(name: &str, kind: &str, description: &str) -> Attribute {
    Attribute { optional: false, computed: true, ..optional(name, kind, description) }
}

fn secret(name: &str, kind: &str, description: &str) -> Attribute {
    Attribute { sensitive: true, ..optional(name, kind, description) }
}

fn provider() -> Block {
    let exec = vec![
        required("api_version", STRING, "The version of ExecCredential that the program prints."),
        required("command", STRING, "The program."),
        secret("args", STRINGS, "Its arguments."),
        secret("env", r#"["map","string"]"#, "Additional environment variables."),
    ];
    let exec = Block { attributes: exec, blocks: Vec::new(), description: "A program that prints credentials.".into() };
    Block {
        description: "How to reach the cluster. The settings mean what they do in the Kubernetes provider.".into(),
        blocks: vec![NestedBlock { name: "exec".into(), block: Some(exec), nesting: NESTED_AS_LIST, max_items: 1 }],
        attributes: vec![
            optional("config_path", STRING, "A kubeconfig file. Also KUBE_CONFIG_PATH."),
            optional("config_paths", STRINGS, "Kubeconfig files to merge. Also KUBE_CONFIG_PATHS."),
            optional("config_context", STRING, "The context to use. Also KUBE_CTX."),
            optional("host", STRING, "The server's URL. Also KUBE_HOST."),
            secret("token", STRING, "A bearer token. Also KUBE_TOKEN."),
            optional(
                "cluster_ca_certificate",
                STRING,
                "The server's root certificates, in PEM. Also KUBE_CLUSTER_CA_CERT_DATA.",
            ),
            secret("client_certificate", STRING, "In PEM. Also KUBE_CLIENT_CERT_DATA."),
            secret("client_key", STRING, "In PEM. Also KUBE_CLIENT_KEY_DATA."),
            optional("insecure", BOOL, "Skips the check of the server's certificate."),
            optional(
                "tls_server_name",
                STRING,
                "The name to expect in the server's certificate. Also KUBE_TLS_SERVER_NAME.",
            ),
            secret("proxy_url", STRING, "An HTTP or SOCKS5 proxy. Also KUBE_PROXY_URL."),
        ],
    }
}

pub fn teardown() -> Block {
    Block {
        description: "Does nothing when created, updated or replaced, and deletes its targets when destroyed. A destroy uses the values in the state, so apply a change first.".into(),
        blocks: Vec::new(),
        attributes: vec![
            required("targets", STRINGS, "What to delete, as for `unwind delete`. `cluster:` empties the whole cluster."),
            Attribute { computed: true, ..optional(PROTECTION, BOOL, "While it is true, which is the default, a plan that would run the teardown fails.") },
            optional("include", STRINGS, "What else to delete: volumes, crds, dependents[=KIND[/NAME]], kept, releases, namespace or all."),
            optional("keep", STRINGS, "What to keep, as KIND or KIND/NAME."),
            optional("namespace", STRING, "The namespace of targets that name none. The default is `default`."),
            optional("timeout", STRING, "The time limit for the teardown. The default is 10m."),
            optional("on_unreachable", STRING, "`fail`, the default, or `forget`, which drops the resource if the cluster does not answer."),
            optional("rules", STRINGS, "Files with additional rules for shared external resources."),
            optional("protect_data", BOOL, "Refuses to destroy a disk or an external resource."),
            optional("hold_volumes", BOOL, "Keeps each disk that would be destroyed, for a restore."),
            optional("backup", STRING, "The file for the backup. By default it is in the folder that `unwind restore` reads."),
            optional("no_backup", BOOL, "Saves no backup. Otherwise nothing is deleted unless it is saved."),
            optional("backup_recipients", STRINGS, "The age public keys to encrypt the backup for."),
            optional("backup_key", STRING, "A file with an age key to encrypt the backup for."),
            computed(rules::STORED, STRINGS, "The text of the rules files at the last apply."),
            computed("cluster_id", STRING, "The UID of the kube-system namespace at creation, if that could be read."),
            computed("server", STRING, "The server's URL at creation."),
        ],
    }
}

pub fn all() -> Schemas {
    Schemas {
        provider: Some(Schema { version: 0, block: Some(provider()) }),
        resources: [("unwind_teardown".into(), Schema { version: STATE_VERSION, block: Some(teardown()) })].into(),
        capabilities: Some(Capabilities { plan_destroy: true }),
    }
}
