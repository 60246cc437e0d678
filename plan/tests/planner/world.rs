//! A cluster in memory that answers the planner's reads.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use kube_unwind_plan::approval::propose;
use kube_unwind_plan::installers::parse_target;
use kube_unwind_plan::k8s::catalog::{Catalog, Resource};
use kube_unwind_plan::k8s::identity::{GroupKind, ObjectRef};
use kube_unwind_plan::k8s::kinds::{CONFIG_MAP, NAMESPACE, SECRET, SERVICE};
use kube_unwind_plan::k8s::object::{Depth, Object};
use kube_unwind_plan::model::error::Error;
use kube_unwind_plan::model::policy::Policy;
use kube_unwind_plan::model::progress::Progress;
use kube_unwind_plan::model::release::{RELEASE_MARK, ReleaseId};
use kube_unwind_plan::model::request::{Among, Prune, RecordEntry, Request, Selection};
use kube_unwind_plan::model::rules::Rules;
use kube_unwind_plan::offline::{Place, Recorder};
use kube_unwind_plan::snapshot::Snapshot;
use kube_unwind_plan::snapshot::read::{Access, Answer, Caller, DryRunOutcome, Failure, Query, Read, Verb};
use kube_unwind_plan::snapshot::view::{Attempt, View, attempt};
use kube_unwind_plan::store::record::{Head, Record, ReleaseState};
use kube_unwind_plan::teardown::plan::Plan;
use kube_unwind_plan::util::json::Lookup;
use kube_unwind_plan::verify::Verified;
use serde_json::{Value, json};
use unwind_testkit::objects::{Build, operator, plural};

/// The namespace of releases, and of targets that name none.
pub const NS: &str = "default";
const MOST_ATTEMPTS: usize = 40;

#[derive(Clone, Default)]
pub struct World {
    /// Each object as the JSON that a server would send.
    pub objects: Vec<(ObjectRef, String)>,
    /// How reads fail, by the name of the kind.
    failures: BTreeMap<&'static str, Failure>,
    /// The kinds that can be listed, but not read whole.
    unreadable: BTreeSet<&'static str>,
    /// No kind can be listed in the whole cluster.
    is_tenant: bool,
    /// An object that only a read of its name finds.
    latecomer: Option<ObjectRef>,
    denied: BTreeSet<(Verb, &'static str)>,
    groups_down: BTreeSet<&'static str>,
    dry_run: Option<DryRunOutcome>,
    kinds_without_objects: Vec<GroupKind>,
}

pub fn id_of(object: &Value) -> ObjectRef {
    let kind = GroupKind::from_api_version(object.str("/apiVersion"), object.str("/kind"));
    ObjectRef::new(kind, object.str("/metadata/namespace"), object.str("/metadata/name"))
}

/// The object with a UID made from its name.
pub fn live(object: &Value) -> Value {
    object.clone().with(json!({"metadata": {"uid": format!("uid of {}", id_of(object))}}))
}

pub fn written_by(object: Value, manager: &str) -> Value {
    object.with(json!({"metadata": {"managedFields": [{"manager": manager}]}}))
}

pub fn terminating(object: Value) -> Value {
    object.with(json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}}))
}

/// A cluster with these objects and no release.
pub fn cluster(objects: &[Value]) -> World {
    World::default().with(objects)
}

/// A cluster with the release `app`.
pub fn app(members: &[Value]) -> World {
    World::default().release(ReleaseId::new(NS, "app"), members)
}

/// A release `app` with the operator `op` for an API group, and with more members.
pub fn app_with_operator(group: &str, more: &[Value]) -> World {
    app(&[&operator(NS, "op", group), more].concat())
}

impl World {
    pub fn with(mut self, objects: &[Value]) -> Self {
        self.objects.extend(objects.iter().map(|object| (id_of(object), live(object).to_string())));
        self
    }

    /// Adds an object that has its own UID.
    pub fn with_live(mut self, object: &Value) -> Self {
        let id = id_of(object);
        self.objects.retain(|(other, _)| *other != id);
        self.objects.push((id, object.to_string()));
        self
    }

    pub fn without(mut self, object: &Value) -> Self {
        let unwanted = id_of(object);
        self.objects.retain(|(id, _)| *id != unwanted);
        self
    }

    /// Puts an object in the place of the one with its name. It has a UID only if the caller gave it one.
    pub fn replacing(self, object: &Value) -> Self {
        let mut world = self.without(object);
        world.objects.push((id_of(object), object.to_string()));
        world
    }

    /// Serves the kind of a namespaced object, without having the object.
    pub fn serving(mut self, object: &Value) -> Self {
        self.kinds_without_objects.push(id_of(object).kind);
        self
    }

    /// Every read of the kind is forbidden.
    pub fn forbidding(mut self, kind: &'static str) -> Self {
        self.failures.insert(kind, Failure::Forbidden("forbidden".into()));
        self
    }

    /// The metadata of the kind can be read, and nothing more.
    pub fn hiding_bodies(mut self, kind: &'static str) -> Self {
        self.unreadable.insert(kind);
        self
    }

    /// Adds an object that is too new for any list.
    pub fn creating_after_lists(mut self, object: &Value) -> Self {
        self.latecomer = Some(id_of(object));
        self.with(std::slice::from_ref(object))
    }

    /// Every list of the whole cluster is forbidden.
    pub fn for_tenant(mut self) -> Self {
        self.is_tenant = true;
        self
    }

    /// Makes the release `other` a second holder of a member of `app`.
    pub fn sharing(self, member: &Value) -> Self {
        let holders = ["app", "other"].map(|name| ReleaseId::new(NS, name));
        let managers: Vec<Value> = holders.iter().map(|holder| json!({"manager": holder.manager()})).collect();
        let shared = live(member)
            .shared()
            .noted(RELEASE_MARK, "default/app")
            .noted(&holders[1].holder_key(), &holders[1].mark());
        self.release(holders[1].clone(), &[]).with_live(&shared.with(json!({"metadata": {"managedFields": managers}})))
    }

    /// Every read of the kind meets an outage.
    pub fn unavailable(mut self, kind: &'static str) -> Self {
        self.failures.insert(kind, Failure::Unavailable("unavailable".into()));
        self
    }

    /// Discovery fails for the API group.
    pub fn with_group_down(mut self, group: &'static str) -> Self {
        self.groups_down.insert(group);
        self
    }

    /// An access review says that the caller lacks this permission.
    pub fn denying(mut self, verb: Verb, kind: &'static str) -> Self {
        self.denied.insert((verb, kind));
        self
    }

    /// Every dry run ends like this.
    pub fn answering_dry_runs(mut self, outcome: DryRunOutcome) -> Self {
        self.dry_run = Some(outcome);
        self
    }

    /// Adds a release with its record.
    pub fn release(mut self, release: ReleaseId, members: &[Value]) -> Self {
        let managed = json!({"metadata": {"managedFields": [{"manager": release.manager()}]}});

        let mut entries = Vec::new();
        for member in members {
            let uid = live(member).str("/metadata/uid").into();
            entries.push(RecordEntry { id: id_of(member), uid: Some(uid), policy: Policy::default() });
            self = self.with(&[member.clone().noted(RELEASE_MARK, &release.mark()).with(managed.clone())]);
        }

        let head = Head { release, state: ReleaseState::Applied, uses: BTreeSet::new(), is_component: false };
        for stored in (Record { head, entries, digest: None }).encode() {
            self = self.with(&[stored.body]);
        }
        self
    }

    /// Serves the kinds of the objects, and a few that every cluster has.
    fn catalog(&self) -> Catalog {
        let mut is_namespaced: BTreeMap<GroupKind, bool> = BTreeMap::new();
        is_namespaced.insert(NAMESPACE.into(), false);
        for kind in [SECRET, CONFIG_MAP, SERVICE] {
            is_namespaced.insert(kind.into(), true);
        }
        is_namespaced.extend(self.kinds_without_objects.iter().map(|kind| (kind.clone(), true)));
        for (id, _) in &self.objects {
            is_namespaced.insert(id.kind.clone(), id.namespace.is_some());
        }

        let mut catalog = Catalog::default();
        catalog.unavailable.extend(self.groups_down.iter().map(|&group| group.into()));
        for (kind, namespaced) in is_namespaced {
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
        match read {
            Read::List(query) if self.is_tenant && query.namespace.is_none() => {
                Answer::Failed(Failure::Forbidden("forbidden".into()))
            }
            Read::List(query) => self.find(&query.kind, query.depth, |id| {
                (query.namespace.is_none() || id.namespace == query.namespace) && self.latecomer.as_ref() != Some(id)
            }),
            Read::Get(wanted, depth) => self.find(&wanted.kind, *depth, |id| id == wanted),
            Read::Access(Access::Everything) => Answer::Allowed(self.denied.is_empty()),
            Read::Access(Access::To { verb, kind, .. }) => {
                Answer::Allowed(!self.denied.contains(&(*verb, &*kind.kind)))
            }
            Read::Caller => Answer::Caller(Caller { user: "tester".into(), groups: Vec::new() }),
            Read::DryRun(_) => Answer::DryRun(self.dry_run.clone().unwrap_or(DryRunOutcome::Inconclusive)),
            Read::Events(..) => Answer::Events(Vec::new()),
        }
    }

    fn find(&self, kind: &GroupKind, depth: Depth, is_wanted: impl Fn(&ObjectRef) -> bool) -> Answer {
        if let Some(failure) = self.failures.get(&*kind.kind) {
            return Answer::Failed(failure.clone());
        }
        if depth == Depth::Full && self.unreadable.contains(&*kind.kind) {
            return Answer::Failed(Failure::Forbidden("forbidden".into()));
        }
        let found = self.objects.iter().filter(|(id, _)| id.kind == *kind && is_wanted(id));
        Answer::Objects(found.map(|(_, json)| Object::parse(kind, json, depth).unwrap()).collect())
    }

    pub fn ask<T>(&self, question: impl Fn(&View) -> Result<T, Error>) -> Result<T, Error> {
        ask(Arc::new(self.catalog()), |read| self.answer(read), question)
    }

    /// The file that `unwind snapshot` would write.
    pub fn snapshot(&self) -> Vec<u8> {
        let time = "2026-01-01T00:00:00Z".into();
        let place =
            Place { server: "https://127.0.0.1:6443".into(), context: "lab".into(), namespace: NS.into(), time };
        let mut recorder = self.ask(|view| Ok(Recorder::new(view, &Rules::default(), place.clone()))).unwrap();
        let texts: BTreeMap<_, _> = self.objects.iter().map(|(id, json)| (id, json)).collect();
        for resource in recorder.kinds() {
            for namespace in [None, Some(&place.namespace)] {
                let query = Query::unfiltered(&resource.kind, namespace, Depth::Full);
                let listed = match self.answer(&Read::List(query.clone())) {
                    Answer::Objects(objects) => {
                        Ok(objects.iter().map(|object| recorder.redact(object, texts[&object.id])).collect())
                    }
                    Answer::Failed(failure) => Err(failure),
                    _ => unreachable!(),
                };
                recorder.add(&query, listed);
            }
        }
        recorder.finish().unwrap()
    }

    /// `words` are targets, and flags in the form `--flag=value`.
    pub fn plan(&self, words: &str) -> Plan {
        self.try_plan(words).unwrap()
    }

    pub fn try_plan(&self, words: &str) -> Result<Plan, Error> {
        self.replan(words, &Progress::default())
    }

    pub fn replan(&self, words: &str, progress: &Progress) -> Result<Plan, Error> {
        self.propose(&request(words), progress).map(Verified::into_plan)
    }

    pub fn propose(&self, request: &Request, progress: &Progress) -> Result<Verified, Error> {
        self.ask(|view| propose(view, request, progress))
    }
}

/// Answers the planner's reads until it has a result.
pub fn ask<T>(catalog: Arc<Catalog>, answer: impl Fn(&Read) -> Answer, question: impl Fn(&View) -> T) -> T {
    let mut snapshot = Snapshot::new(catalog);
    for _ in 0..MOST_ATTEMPTS {
        let reads = match attempt(&snapshot, &question) {
            Attempt::Done(result) => return result,
            Attempt::Needs(reads) => reads,
        };
        for read in reads {
            let answer = answer(&read);
            snapshot.absorb(read, answer);
        }
    }
    panic!("the planner keeps asking");
}

/// What an apply of `app` asks for, if its input lacks `pruned`. `flags` may be empty.
pub fn prune(pruned: &[Value], input: &[Value], flags: &str) -> Request {
    let entry = |member: &Value| RecordEntry {
        id: id_of(member),
        uid: Some(live(member).str("/metadata/uid").into()),
        policy: Policy::default(),
    };
    let prune = Prune {
        release: ReleaseId::new(NS, "app"),
        members: pruned.iter().map(entry).collect(),
        dropped: BTreeSet::new(),
        input: Arc::new(input.iter().map(id_of).collect()),
    };
    Request { prune: Some(prune), ..request(flags) }
}

/// Every plan in these tests has passed the verifier.
pub fn verified_plan(view: &View, request: &Request, progress: &Progress) -> Result<Plan, Error> {
    propose(view, request, progress).map(Verified::into_plan)
}

pub fn request(words: &str) -> Request {
    let mut request = Request::default();
    let mut selection = None;
    for word in words.split_whitespace() {
        match word.split_once('=').unwrap_or((word, "")) {
            ("--include", what) => request.options.include.push(what.parse().unwrap()),
            ("--keep", what) => request.options.keep.push(what.parse().unwrap()),
            ("--protect-data", _) => request.options.protect_data = true,
            ("--hold-volumes", _) => request.options.hold_volumes = true,
            ("--abandon", _) => request.options.abandon = true,
            ("--no-hooks", _) => request.options.no_hooks = true,
            ("--backup", _) => request.options.needs_whole_backup = true,
            ("--destroy-data", _) => request.options.destroy_data = true,
            ("--cascade", policy) => request.options.cascade = Some(policy.parse().unwrap()),
            // The targets count as chosen by a selector.
            ("-l", labels) => {
                let among = Among::Objects("namespace".into());
                selection = Some(Selection {
                    among,
                    selector: if labels.is_empty() { "env!=prod" } else { labels }.parse().unwrap(),
                    older_than: None,
                    made_at: None,
                    namespace: None,
                });
            }
            ("--ignore-not-found", _) => request.options.ignore_not_found = true,
            _ => request.targets.push(parse_target(word, NS).unwrap()),
        }
    }
    Request { selection, ..Request::new(request.targets, request.options) }
}
