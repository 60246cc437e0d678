//! What an edge can point at. It is made from one object alone, so it has only what that object says.

use std::borrow::Cow;

use serde_json::Value;

use crate::k8s::identity::ObjectRef;
use crate::k8s::kinds::KnownKind;

/// The ways in which one object needs another. They differ in how firmly they order a teardown.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    /// What a pod runs with.
    Pod,
    Mount,
    /// A pod can move to another Node, so keeping the pod does not keep this one.
    Node,
    Storage,
    /// What the API server calls.
    Call,
    Reference,
    /// What has made a kind, and serves its objects only while it exists.
    Definition,
}

/// What happens once the object at the end of an edge is gone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IfGone {
    /// Only the object at its start suffers.
    StopsWorking,
    /// The API server rejects other people's requests.
    RequestsFail,
    /// It does so in the namespace of the object that is gone.
    RequestsFailInNamespace,
    /// Nothing, since a controller writes that object and does not read it.
    Nothing,
}

pub struct Edge<'o> {
    pub to: Vertex<'o>,
    /// It is empty if a cluster-scoped object names none.
    pub namespace: &'o str,
    pub name: Cow<'o, str>,
    /// The text may be anything else, even a password. It counts only if such an object exists.
    pub may_be_no_name: bool,
    pub if_gone: IfGone,
}

/// What an edge's namespace and name stand for. A selector or a set of permissions is one vertex, so that n workloads
/// and m objects cost n + m edges.
pub enum Vertex<'o> {
    Object(KnownKind),
    /// An object whose kind is stated without its API group.
    OfKind(&'o str),
    /// An object whose kind only this stem of a field's name suggests, such as `issuer` for `issuerRef`.
    OfStem(String),
    /// The PVCs whose names are this one and an ordinal.
    Series,
    /// The workloads that a Service selects.
    Backends,
    /// The bindings and roles of a ServiceAccount.
    Permissions,
    /// The NetworkPolicies that select a workload's pods.
    NetworkPolicies,
    /// The custom resource that has made the CRD of the object's kind.
    Definition,
    /// Objects of the kind that an admission policy takes as parameters. Without a name, the selector finds them.
    Parameters {
        policy: ObjectRef,
        selector: &'o Value,
    },
}

impl<'o> Edge<'o> {
    pub fn new(to: Vertex<'o>, namespace: &'o str, name: impl Into<Cow<'o, str>>) -> Self {
        Self { to, namespace, name: name.into(), may_be_no_name: false, if_gone: IfGone::StopsWorking }
    }

    pub fn to(kind: KnownKind, namespace: &'o str, name: &'o str) -> Self {
        Self::new(Vertex::Object(kind), namespace, name)
    }
}
