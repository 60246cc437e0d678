//! Uses the whole public API of version 0.1.0, as a program that depends on it could.
//!
//! If this file stops compiling or passing, a change has broken such programs. Fix the change, not this file.

#![allow(deprecated)]

use std::fmt::{Debug, Display};
use std::hash::Hash;
use std::net::SocketAddr;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use kube_unwind::{
    Apply, Change, Cluster, Component, Condition, Connection, Delete, Difference, Effect, Error, Event, Exec, Finding,
    GroupKind, Guard, GuardInstallation, Include, Installation, Listing, Manifests, MemberStatus, ObjectRef, Observer,
    Pattern, Plan, Propagation, Refusal, Remedy, Report, Rules, Status, parse_duration, read_rules, show_duration,
};
use rstest::rstest;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;

/// Compiles only if each type has the bounds, and can also move between threads.
macro_rules! implement {
    ($($name:ty),+ => $($bounds:tt)+) => {
        const _: () = {
            const fn check<T: Send + Sync + Unpin + 'static + $($bounds)+>() {}
            $(check::<$name>();)+
        };
    };
}

/// Compiles only if each field can be read and written, and has exactly this type.
macro_rules! fields {
    ($name:ty { $($field:ident: $type:ty),+ $(,)? }) => {
        const _: fn(&mut $name) = |value| {
            $(
                let read: $type = value.$field.clone();
                value.$field = read;
                let _: *mut $type = &raw mut value.$field;
            )+
        };
    };
}

implement!(Cluster => Clone);
implement!(Connection, Exec => Clone + Default);
implement!(Apply, Component, Delete => Clone + Debug);
implement!(Guard, GuardInstallation, Manifests, Rules => Clone + Debug + Default);
implement!(Difference, Event, MemberStatus, Plan => Clone + Debug + Serialize);
implement!(Listing, Report, Status => Clone + Debug + Default + Serialize);
implement!(Change, Condition, Effect => Copy + Debug + Eq + Serialize);
implement!(Finding, Refusal => Clone + Debug + Display + PartialEq + Serialize);
implement!(Remedy => Clone + Debug + PartialEq + Serialize);
implement!(Installation => Clone + Debug + Ord + Serialize);
implement!(GroupKind, ObjectRef => Clone + Debug + Display + Ord + Hash + Serialize + DeserializeOwned);
implement!(GroupKind => From<(&'static str, &'static str)>);
implement!(Include, Pattern => Clone + Debug + Eq + FromStr<Err = String>);
implement!(Propagation => Copy + Debug + Default + Eq + FromStr<Err = String> + Serialize + DeserializeOwned);
implement!(Error => std::error::Error);
implement!(Apply, Connection, Delete, Error, Event, Guard, Listing, Report, Status => UnwindSafe + RefUnwindSafe);

fields!(Apply {
    name: String,
    manifests: Manifests,
    steps: Vec<Manifests>,
    uses: Vec<Component>,
    adopt: bool,
    force_conflicts: bool,
    replace: bool,
    allow_empty: bool,
    no_wait: bool,
    dry_run: bool,
    timeout: Duration,
    rules: Rules,
    include: Vec<Include>,
    keep: Vec<Pattern>,
    abandon: bool,
});
fields!(Component { name: String, manifests: Option<Manifests> });
fields!(Connection {
    kubeconfig: Vec<PathBuf>,
    context: Option<String>,
    namespace: Option<String>,
    impersonate: Option<String>,
    impersonate_groups: Vec<String>,
    host: Option<String>,
    token: Option<String>,
    cluster_ca_certificate: Option<String>,
    client_certificate: Option<String>,
    client_key: Option<String>,
    insecure: bool,
    tls_server_name: Option<String>,
    proxy_url: Option<String>,
    exec: Option<Exec>,
});
fields!(Delete {
    targets: Vec<String>,
    manifests: Option<Manifests>,
    include: Vec<Include>,
    keep: Vec<Pattern>,
    abandon: bool,
    cascade: Option<Propagation>,
    no_wait: bool,
    no_hooks: bool,
    remove_finalizers: Vec<String>,
    ignore_not_found: bool,
    dry_run: bool,
    timeout: Duration,
    rules: Rules,
});
fields!(Difference { object: ObjectRef, effect: Effect, text: String });
fields!(Exec { api_version: String, command: String, args: Vec<String>, env: Vec<(String, String)> });
fields!(Finding {
    chain: Vec<ObjectRef>,
    cause: String,
    evidence: Vec<String>,
    remedies: Vec<Remedy>,
    likewise: Vec<ObjectRef>,
});
fields!(GroupKind { group: Arc<str>, kind: Arc<str> });
fields!(Guard { rules: Rules, health_address: Option<SocketAddr>, dry_run: bool });
fields!(GuardInstallation { namespace: String, image: String, rules: Rules });
fields!(Installation { namespace: String, installer: String, name: String, target: String, state: String });
fields!(Listing { installations: Vec<Installation>, warnings: Vec<String> });
fields!(MemberStatus { object: ObjectRef, step: i32, condition: Condition, details: Vec<String> });
fields!(ObjectRef { kind: GroupKind, namespace: Option<Arc<str>>, name: Arc<str> });
fields!(Refusal { problem: String, objects: Vec<ObjectRef>, ways: Vec<String> });
fields!(Remedy { purpose: String, command: String });
fields!(Report { applied: usize, deleted: usize, pending: Vec<ObjectRef>, unverified: Vec<ObjectRef> });
fields!(Status {
    target: String,
    state: Option<String>,
    uses: Vec<String>,
    used_by: Vec<String>,
    members: Vec<MemberStatus>,
    warnings: Vec<String>,
});

/// Only a cluster can produce these values, so the compiler is the only check.
#[allow(dead_code)]
mod compile_only {
    use super::*;

    /// It has only the two methods that an observer had to have.
    struct Minimal;

    impl Observer for Minimal {
        fn event(&self, _: &Event) {}

        fn confirm(&self, _: &Plan) -> bool {
            false
        }
    }

    fn observer(observer: &dyn Observer, event: &Event, plan: &Plan) {
        let _: &dyn Sync = &observer;
        let (): () = observer.event(event);
        let _: bool = observer.confirm(plan);
    }

    fn sendable<F: Future + Send>(future: F) -> F {
        future
    }

    async fn cluster(connection: &Connection, apply: &Apply, delete: &Delete, guard: &Guard) {
        let connected: Result<Cluster, Error> = sendable(Cluster::connect(connection)).await;
        let cluster = connected.unwrap();
        let observer: &dyn Observer = &Minimal;
        let namespace: Option<&str> = None;

        let _: fn(&Cluster) -> &str = Cluster::namespace;
        let _: fn(&Cluster) -> String = Cluster::server;
        let _: fn(&Cluster) = Cluster::interrupt;
        let _: Result<Option<String>, Error> = sendable(cluster.identity()).await;
        let _: Result<Report, Error> = sendable(cluster.apply(apply, observer)).await;
        let _: Result<Vec<Difference>, Error> = sendable(cluster.diff(apply)).await;
        let _: Result<Report, Error> = sendable(cluster.delete(delete, observer)).await;
        let _: Result<(), Error> = sendable(cluster.guard(guard, observer)).await;
        let _: Result<Listing, Error> = sendable(cluster.list(namespace)).await;
        let _: Result<Status, Error> = sendable(cluster.status(delete)).await;
        let _: Result<Vec<Finding>, Error> = sendable(cluster.why(delete)).await;
        let _: Result<Vec<Finding>, Error> = sendable(cluster.stuck(namespace)).await;
        let _: Result<String, Error> = sendable(GuardInstallation::default().to_yaml(Some(&cluster))).await;
    }

    fn plan(plan: &Plan) {
        let _: fn(&Plan, bool) -> String = Plan::to_text;
        let _: fn(&Plan) -> String = Plan::to_mermaid;
        let _: Option<&ObjectRef> = plan.deletions().next();
    }

    fn event(event: Event) {
        match event {
            Event::Plan { plan, .. } => drop::<Plan>(plan),
            Event::Warning { message, .. } => drop::<String>(message),
            Event::Applying { release, objects, .. } => drop::<(String, usize)>((release, objects)),
            Event::Applied { object, change, .. } => drop::<(ObjectRef, Change)>((object, change)),
            Event::Waiting { object, reason: text, .. }
            | Event::FinalizerRemoved { object, finalizer: text, .. }
            | Event::Guarded { object, message: text, .. } => drop::<(ObjectRef, String)>((object, text)),
            Event::Ready { object, .. }
            | Event::Proceeding { object, .. }
            | Event::Suspended { object, .. }
            | Event::Terminating { object, .. }
            | Event::Gone { object, .. }
            | Event::LetGo { object, .. }
            | Event::HookRan { object, .. } => drop::<ObjectRef>(object),
            _ => {}
        }
    }

    fn stuck(error: Error) {
        if let Error::Stuck { summary, findings, .. } = error {
            drop::<(String, Vec<Finding>)>((summary, findings));
        }
    }
}

const CONFIG_MAP: &str = "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}}";
const RULES: &str = "rules:
  - {groups: [example.test], plural: buckets, identity: [/spec/name], leave: {spec: {keep: true}}}
";

fn web() -> ObjectRef {
    ObjectRef::new(GroupKind::new("apps", "Deployment"), "shop", "web")
}

#[test]
fn a_group_kind_has_its_helpers() {
    let deployment = GroupKind { group: "apps".into(), kind: "Deployment".into() };
    let bucket = GroupKind::new("example.test", "Bucket");

    assert_eq!(deployment, GroupKind::from(("apps", "Deployment")));
    assert_eq!(deployment, GroupKind::from_api_version("apps/v1", "Deployment"));
    assert_eq!(GroupKind::from_api_version("v1", "Pod").parts(), ("", "Pod"));
    assert!(bucket.is_custom());
    assert!(!deployment.is_custom());
    assert!(deployment < bucket);

    let word: String = bucket.word();
    assert_eq!(word, "bucket.example.test");
    assert_eq!(deployment.word(), "deployment");
    assert_eq!(bucket.to_string(), "Bucket.example.test");
    assert_eq!(deployment.to_string(), "Deployment");
}

#[test]
fn an_object_ref_has_its_helpers() {
    let literal = ObjectRef { kind: ("apps", "Deployment").into(), namespace: Some("shop".into()), name: "web".into() };
    let namespace = ObjectRef::new(("", "Namespace"), "", "shop");

    assert_eq!(literal, web());
    assert!(literal.is(("apps", "Deployment")));
    assert!(!literal.is(("", "Deployment")));
    assert_eq!(namespace.namespace, None);

    let ns: &str = literal.ns();
    let path: String = literal.path();
    assert_eq!(ns, "shop");
    assert_eq!(path, "shop/web");
    assert_eq!(namespace.ns(), "");
    assert_eq!(literal.to_string(), "Deployment shop/web");
    assert_eq!(namespace.to_string(), "Namespace shop");
}

#[rstest]
#[case(web(), json!({"group": "apps", "kind": "Deployment", "namespace": "shop", "name": "web"}))]
#[case(ObjectRef::new(("", "Namespace"), "", "shop"), json!({"group": "", "kind": "Namespace", "name": "shop"}))]
#[case(GroupKind::new("apps", "Deployment"), json!({"group": "apps", "kind": "Deployment"}))]
#[case(Propagation::Background, json!("background"))]
#[case(Propagation::Foreground, json!("foreground"))]
#[case(Propagation::Orphan, json!("orphan"))]
fn json_is_written_and_read<T>(#[case] value: T, #[case] expected: serde_json::Value)
where
    T: Debug + PartialEq + Serialize + DeserializeOwned,
{
    assert_eq!(json!(value), expected);
    assert_eq!(serde_json::from_value::<T>(expected).unwrap(), value);
}

#[rstest]
#[case(Change::Created, "created")]
#[case(Change::Updated, "updated")]
#[case(Change::Unchanged, "unchanged")]
#[case(Change::Adopted, "adopted")]
#[case(Change::Joined, "joined")]
#[case(Change::Replaced, "replaced")]
#[case(Change::Used, "used")]
#[case(Effect::Create, "create")]
#[case(Effect::Update, "update")]
#[case(Effect::Prune, "prune")]
#[case(Effect::Fail, "fail")]
#[case(Condition::Ready, "ready")]
#[case(Condition::NotReady, "not-ready")]
#[case(Condition::Terminating, "terminating")]
#[case(Condition::Missing, "missing")]
#[case(Condition::NotOurs, "not-ours")]
#[case(Condition::Unreadable, "unreadable")]
fn a_variant_keeps_its_word(#[case] variant: impl Serialize, #[case] word: &str) {
    assert_eq!(json!(variant), json!(word));
}

#[rstest]
#[case(Report::default(), json!({"applied": 0, "deleted": 0, "pending": [], "unverified": []}))]
#[case(Listing::default(), json!({"installations": [], "warnings": []}))]
#[case(Status::default(), json!({"target": "", "state": null, "uses": [], "usedBy": [], "members": [], "warnings": []}))]
#[case(Refusal::new("no", vec![web()], ["wait"]), json!({"problem": "no", "objects": [web()], "ways": ["wait"]}))]
fn a_result_keeps_its_json_fields(#[case] result: impl Serialize, #[case] expected: serde_json::Value) {
    // Fields may be added, so only the released ones are compared.
    let written = json!(result);
    for (field, value) in expected.as_object().unwrap() {
        assert_eq!(written.get(field), Some(value), "{field}");
    }
}

#[rstest]
#[case("volumes", Include::Volumes)]
#[case("crds", Include::Crds)]
#[case("dependents", Include::Dependents(None))]
#[case("dependents=bucket/data", Include::Dependents(Some(Pattern::from_str("bucket/data").unwrap())))]
#[case("kept", Include::Kept)]
#[case("all", Include::All)]
#[case("background", Propagation::default())]
#[case("foreground", Propagation::Foreground)]
#[case("orphan", Propagation::Orphan)]
fn a_word_is_parsed<T: Debug + PartialEq + FromStr<Err = String>>(#[case] word: &str, #[case] expected: T) {
    assert_eq!(word.parse(), Ok(expected));
}

#[test]
fn a_parse_error_is_a_message() {
    assert!(Include::from_str("everything").unwrap_err().contains("everything"));
    assert!(Pattern::from_str("a/b/c").unwrap_err().contains("a/b/c"));
    assert!(Propagation::from_str("sideways").unwrap_err().contains("foreground"));
}

#[test]
fn durations_are_read_and_shown() {
    let parse: fn(&str) -> Result<Duration, String> = parse_duration;
    let show: fn(Duration) -> String = show_duration;

    assert_eq!(parse("1m30s"), Ok(Duration::from_secs(90)));
    assert!(parse("soon").unwrap_err().contains("soon"));
    assert_eq!(show(Duration::from_secs(90)), "1m30s");
}

#[rstest]
#[case(Error::Input(String::from("bad input")), "bad input")]
#[case(Error::NotFound(String::from("no such release")), "no such release")]
#[case(Error::Refused(vec![Refusal::new(String::from("in use"), vec![web()], vec![String::from("wait")])]), "in use")]
#[case(Error::NotConfirmed, "not confirmed")]
#[case(Error::Interrupted, "interrupted")]
#[case(Error::Unreachable(String::from("no answer")), "no answer")]
#[case(Error::Failed(String::from("broken")), "broken")]
fn an_error_can_be_made_and_shown(#[case] error: Error, #[case] expected: &str) {
    let boxed: Box<dyn std::error::Error + Send + Sync> = error.into();
    assert!(boxed.to_string().contains(expected), "{boxed}");
}

#[test]
fn an_apply_has_safe_defaults_and_is_validated() {
    let manifests: Result<Manifests, Error> = Manifests::parse("settings.yaml", CONFIG_MAP);
    let mut apply = Apply::new("web", manifests.unwrap());

    let flags = [apply.adopt, apply.force_conflicts, apply.replace, apply.allow_empty, apply.no_wait, apply.dry_run];
    assert_eq!(flags, [false; 6]);
    assert!(!apply.abandon);
    assert!(apply.include.is_empty());

    apply.uses.push(Component::new("cache", None));
    apply.uses.push(Component::new(String::from("database"), Some(apply.manifests.clone())));
    let validated: Result<(), Error> = apply.validate();
    validated.unwrap();

    let misnamed = Apply::new(String::from("Not A Name"), apply.manifests);
    assert!(matches!(misnamed.validate(), Err(Error::Input(_))));
}

#[test]
fn a_delete_has_safe_defaults_and_is_validated() {
    let delete = Delete::new(["web", "helm:redis"]);

    assert_eq!(delete.targets, ["web", "helm:redis"]);
    assert_eq!([delete.abandon, delete.no_wait, delete.no_hooks, delete.ignore_not_found, delete.dry_run], [false; 5]);
    assert_eq!(delete.cascade, None);
    assert!(delete.include.is_empty());
    assert!(delete.remove_finalizers.is_empty());

    let validated: Result<(), Error> = delete.validate();
    validated.unwrap();

    let misnamed = Delete::new(vec![String::from("unknown:web")]);
    assert!(matches!(misnamed.validate(), Err(Error::Input(_))));
}

#[test]
fn files_are_read_from_any_kind_of_path() {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("released-api");
    std::fs::create_dir_all(&folder).unwrap();
    std::fs::write(folder.join("settings.yaml"), CONFIG_MAP).unwrap();
    std::fs::write(folder.join("rules.yaml"), RULES).unwrap();

    let manifests: Result<Manifests, Error> = Manifests::read([folder.join("settings.yaml")]);
    Apply::new("web", manifests.unwrap()).validate().unwrap();
    assert!(matches!(Manifests::read(["no-such-file.yaml"]), Err(Error::Input(_))));

    let rules: Result<Rules, Error> = read_rules([folder.join("rules.yaml")]);
    assert_eq!(rules.unwrap().files().len(), 1);
    assert!(matches!(read_rules(["no-such-file.yaml"]), Err(Error::Input(_))));
}

#[test]
fn rules_are_extended_and_listed() {
    let built_in = Rules::default();
    let extended: Rules = built_in.extended(RULES).unwrap();

    let files: &[Arc<str>] = extended.files();
    assert_eq!(files, [Arc::from(RULES)]);
    assert_eq!(extended.all().len(), built_in.all().len() + 1);

    let rule = extended.all()[0].clone();
    let groups: &Vec<String> = &rule.groups;
    let plural: &Option<String> = &rule.plural;
    assert_eq!(groups, &["example.test"]);
    assert_eq!(plural.as_deref(), Some("buckets"));
    assert!(rule.covers(&GroupKind::new("example.test", "Bucket")));

    let problem = built_in.extended("other: 1").unwrap_err();
    let line: usize = problem.line;
    let message: &String = &problem.message;
    assert_eq!(line, 1);
    assert!(message.contains("rules"), "{message}");
}

#[tokio::test]
async fn the_guard_installation_is_written_without_a_cluster() {
    let mut installation = GuardInstallation::default();
    installation.image = "example.test/unwind:1".into();

    let yaml = installation.to_yaml(None).await.unwrap();

    assert!(yaml.contains("example.test/unwind:1"), "{yaml}");
}
