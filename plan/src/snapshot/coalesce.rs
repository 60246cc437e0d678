//! Replaces many small reads with few lists, and drops the reads that another one covers.

use std::collections::{BTreeMap, BTreeSet};

use super::Snapshot;
use super::read::{Query, Read};
use crate::k8s::identity::{GroupKind, Name};
use crate::k8s::kinds::{CONFIG_MAP, CRD, SECRET};
use crate::k8s::object::Depth;

/// A list is not worth it if it returns this many objects for each one that is wanted.
const MOST_UNWANTED_PER_WANTED: usize = 20;

type ReadsByNamespace = BTreeMap<Option<Name>, Vec<Read>>;

pub(super) fn coalesce(snapshot: &Snapshot, wanted: BTreeSet<Read>) -> Vec<Read> {
    let mut reads = Vec::new();
    let mut groups: BTreeMap<(GroupKind, Depth), ReadsByNamespace> = BTreeMap::new();
    for read in wanted {
        let query = match &read {
            // It is asked although a list has answered, so another list would not do.
            Read::Get(id, Depth::Metadata) if snapshot.was_listed(&id.kind, id.namespace.as_ref(), Depth::Metadata) => {
                reads.push(read);
                continue;
            }
            Read::Get(id, depth) => Query::unfiltered(&id.kind, id.namespace.as_ref(), *depth),
            Read::List(query) if query.labels.is_none() => query.clone(),
            _ => {
                reads.push(read);
                continue;
            }
        };
        groups.entry((query.kind, query.depth)).or_default().entry(query.namespace).or_default().push(read);
    }

    for ((kind, depth), by_namespace) in groups {
        reads.extend(coalesce_kind(snapshot, &kind, depth, by_namespace));
    }
    without_duplicates(&reads)
}

fn coalesce_kind(snapshot: &Snapshot, kind: &GroupKind, depth: Depth, by_namespace: ReadsByNamespace) -> Vec<Read> {
    let everywhere = Query::unfiltered(kind, None, depth);
    let is_asked_everywhere = by_namespace.get(&None).is_some_and(|reads| has_list(reads));
    let is_widespread = by_namespace.len() > WORTH_A_LIST;
    let total = by_namespace.values().map(Vec::len).sum();
    if is_asked_everywhere || (is_widespread && is_worthwhile(snapshot, &everywhere, total)) {
        return vec![Read::List(everywhere)];
    }

    let mut reads = Vec::new();
    for (namespace, group) in by_namespace {
        let query = Query::unfiltered(kind, namespace.as_ref(), depth);
        if has_list(&group) || is_worthwhile(snapshot, &query, group.len()) {
            reads.push(Read::List(query));
        } else {
            reads.extend(group);
        }
    }
    reads
}

fn has_list(reads: &[Read]) -> bool {
    reads.iter().any(|read| matches!(read, Read::List(_)))
}

/// Whether one list is cheaper than `wanted` single reads. A list that has failed is not tried again.
fn is_worthwhile(snapshot: &Snapshot, query: &Query, wanted: usize) -> bool {
    let is_bulky = query.depth == Depth::Full && matches!(query.kind.parts(), SECRET | CONFIG_MAP | CRD);
    if wanted < WORTH_A_LIST || is_bulky || snapshot.was_searched_earlier(&query.kind, query.namespace.as_ref()) {
        return false;
    }
    let mut known = snapshot.objects_of(&query.kind, query.namespace.as_ref());
    let is_mostly_unwanted = known.nth(wanted * MOST_UNWANTED_PER_WANTED).is_some();
    !is_mostly_unwanted && !snapshot.answers.contains_key(&Read::List(query.clone()))
}

/// Drops each list whose objects another one returns. A selector does not spare the server from reading them all.
fn without_duplicates(reads: &[Read]) -> Vec<Read> {
    let asked: BTreeSet<&Read> = reads.iter().collect();
    let is_covered = |read: &Read| {
        let Read::List(query) = read else { return false };
        let is_asked = |namespace: Option<&Name>, depth: Depth| {
            let wider = Read::List(Query::unfiltered(&query.kind, namespace, depth));
            wider != *read && asked.contains(&wider)
        };
        [query.depth, Depth::Full]
            .into_iter()
            .any(|depth| is_asked(query.namespace.as_ref(), depth) || is_asked(None, depth))
    };
    reads.iter().filter(|read| !is_covered(read)).cloned().collect()
}

/// From this many objects of a kind, or this many namespaces, one list is cheaper than asking for each.
pub(crate) const WORTH_A_LIST: usize = 4;
