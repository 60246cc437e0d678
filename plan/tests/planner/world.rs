//! A cluster in memory that answers the planner's reads.

use std::collections::BTreeSet;
use std::sync::Arc;

use kube_unwind_plan::k8s::catalog::{Catalog, Resource};
use kube_unwind_plan::k8s::identity::{GroupKind, ObjectRef, ReleaseId};
use kube_unwind_plan::k8s::object::Object;
use kube_unwind_plan::model::error::Result;
use kube_unwind_plan::model::options::Options;
use kube_unwind_plan::model::progress::Progress;
use kube_unwind_plan::model::target::Target;
use kube_unwind_plan::snapshot::view::{Attempt, View, attempt};
use kube_unwind_plan::snapshot::{Answer, Caller, Failure, Read, Snapshot};
use kube_unwind_plan::store::record::{Head, RELEASE_MARK, Record, RecordEntry, ReleaseState};
use kube_unwind_plan::teardown::plan::{Origin, Plan};
use kube_unwind_plan::teardown::{self, Request};
use kube_unwind_plan::util::json::Lookup;
use serde_json::{Value, json};
use unwind_testkit::objects::{Build, plural};

#[derive(Clone, Default)]
pub struct World {
    pub objects: Vec<(ObjectRef, String)>,
    /// Kinds that the caller may not read.
    pub forbidden: Vec<&'static str>,
}

pub fn id_of(object: &Value) -> ObjectRef {
    let kind = GroupKind::from_api_version(object.str("/apiVersion"), object.str("/kind"));
    ObjectRef::new(kind, object.str("/metadata/namespace"), object.str("/metadata/name"))
}

/// The object with a UID made from its name.
pub fn live(object: &Value) -> Value {
    object.clone().with(json!({"metadata": {"uid": format!("uid of {}", id_of(object))}}))
}

impl World {
    pub fn with(mut self, objects: &[Value]) -> Self {
        self.objects.extend(objects.iter().map(|object| (id_of(object), live(object).to_string())));
        self
    }

    /// Adds a release in `default`, with its record.
    pub fn release(self, name: &str, members: &[Value]) -> Self {
        let release = ReleaseId::new("default", name);
        let managed = json!({"metadata": {"managedFields": [{"manager": release.manager()}]}});
        let marked: Vec<_> = members
            .iter()
            .map(|member| member.clone().noted(RELEASE_MARK, &release.to_string()).with(managed.clone()))
            .collect();
        let entry = |member: &Value| RecordEntry {
            id: id_of(member),
            uid: Some(live(member).str("/metadata/uid").into()),
            policy: Default::default(),
        };
        let head = Head { release, state: ReleaseState::Applied, uses: BTreeSet::new(), component: false };
        let record = Record { head, entries: members.iter().map(entry).collect(), digest: None };
        self.with(&marked).with(&record.encode().into_iter().map(|(_, secret)| secret).collect::<Vec<_>>())
    }

    fn catalog(&self) -> Catalog {
        let mut catalog = Catalog::default();
        let always = [("", "Secret", true), ("", "ConfigMap", true), ("", "Service", true), ("", "Namespace", false)];
        let always = always.map(|(group, kind, namespaced)| (GroupKind::new(group, kind), namespaced));
        let seen: BTreeSet<_> =
            self.objects.iter().map(|(id, _)| (id.kind.clone(), id.namespace.is_some())).chain(always).collect();
        for (kind, namespaced) in seen {
            catalog.add(Resource {
                plural: plural(&kind.kind).into(),
                kind,
                versions: vec!["v1".into()],
                aliases: Vec::new(),
                namespaced,
                searchable: true,
            });
        }
        catalog
    }

    fn answer(&self, read: &Read) -> Answer {
        let (kind, namespace, name, depth) = match read {
            Read::List(query) => (&query.kind, &query.namespace, None, query.depth),
            Read::Get(id, depth) => (&id.kind, &id.namespace, Some(&id.name), *depth),
            Read::Access(_) => return Answer::Allowed(true),
            Read::Caller => return Answer::Caller(Caller { user: "tester".into(), groups: Vec::new() }),
            Read::Events(..) => return Answer::Events(Vec::new()),
        };
        if self.forbidden.contains(&&*kind.kind) {
            return Answer::Failed(Failure::Forbidden("forbidden".into()));
        }
        let fits = |id: &ObjectRef| {
            id.kind == *kind
                && (namespace.is_none() || id.namespace == *namespace)
                && name.is_none_or(|name| id.name == *name)
        };
        Answer::Objects(
            self.objects
                .iter()
                .filter(|(id, _)| fits(id))
                .map(|(_, json)| Object::parse(kind, json, depth).unwrap())
                .collect(),
        )
    }

    pub fn ask<T>(&self, question: impl Fn(&View) -> Result<T>) -> Result<T> {
        let mut snapshot = Snapshot::new(Arc::new(self.catalog()), Default::default());
        for _ in 0..40 {
            match attempt(&snapshot, &question) {
                Attempt::Done(result) => return result,
                Attempt::Needs(reads) => {
                    reads.into_iter().for_each(|read| snapshot.absorb(read.clone(), self.answer(&read)))
                }
            }
        }
        panic!("the planner keeps asking");
    }

    /// `words` are targets, and flags in the form `--flag=value`.
    pub fn try_plan(&self, words: &str) -> Result<Plan> {
        self.replan(words, &Progress::default())
    }

    pub fn replan(&self, words: &str, progress: &Progress) -> Result<Plan> {
        let (mut targets, mut options) = (Vec::new(), Options::default());
        for word in words.split(' ') {
            match word.split_once('=').unwrap_or((word, "")) {
                ("--include", what) => options.include.push(what.parse().unwrap()),
                ("--keep", what) => options.keep.push(what.parse().unwrap()),
                ("--remove-finalizer", name) => options.remove_finalizers.push(name.into()),
                ("--abandon", _) => options.abandon = true,
                _ => targets.push(Target::parse(word, "default").unwrap()),
            }
        }
        let request = Request { targets, prune: None, options };
        self.ask(|view| teardown::plan(view, &request, progress))
    }

    pub fn plan(&self, words: &str) -> Plan {
        self.try_plan(words).unwrap()
    }
}

fn label(id: &ObjectRef) -> String {
    format!("{}/{}", id.kind.kind, id.name)
}

/// Questions about a plan, with objects written `Kind/name`.
pub trait Inspect {
    fn going(&self) -> BTreeSet<String>;
    fn after(&self, first: &str) -> BTreeSet<String>;
}

impl Inspect for Plan {
    fn going(&self) -> BTreeSet<String> {
        self.nodes.iter().filter(|node| node.origin != Origin::Kept).map(|node| label(&node.object.id)).collect()
    }

    /// All that waits for an object, directly or not.
    fn after(&self, first: &str) -> BTreeSet<String> {
        let start = self
            .nodes
            .iter()
            .position(|node| label(&node.object.id) == first)
            .unwrap_or_else(|| panic!("{first} is not in the plan"));
        let (mut reached, mut open) = (BTreeSet::new(), vec![start]);
        while let Some(node) = open.pop() {
            let next = self
                .orderings
                .iter()
                .filter(|ordering| ordering.first.contains(&node))
                .flat_map(|ordering| &ordering.then);
            open.extend(next.filter(|next| reached.insert(**next)));
        }
        reached.into_iter().map(|index| label(&self.nodes[index].object.id)).collect()
    }
}

pub fn set(labels: &str) -> BTreeSet<String> {
    labels.split_whitespace().map(Into::into).collect()
}
