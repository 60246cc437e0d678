//! The scripts. They expect nothing themselves, because the real control plane says what is right.

use kube_unwind_plan::util::json::Lookup;
use serde_json::{Value, json};
use unwind_testkit::objects::{Build, HOLD, claim, config_map, crd, deployment, namespace, object, secret, volume};

use crate::session::Session;

pub struct Script {
    pub name: &'static str,
    pub run: fn(&mut Session),
}

pub static SCRIPTS: [Script; 15] = [
    Script { name: "preconditions", run: preconditions },
    Script { name: "finalizer", run: a_finalizer_holds_a_deletion },
    Script { name: "background", run: background_cascade },
    Script { name: "foreground", run: foreground_cascade },
    Script { name: "orphan", run: orphan_cascade },
    Script { name: "released-child", run: a_released_child_survives },
    Script { name: "second-owner", run: a_second_owner_keeps_a_child },
    Script { name: "namespace", run: namespace_deletion },
    Script { name: "crd", run: crd_deletion },
    Script { name: "watch", run: a_watch_sees_a_deletion },
    Script { name: "apply", run: server_side_apply },
    Script { name: "lists", run: selectors_and_pages },
    Script { name: "deployment", run: a_deployment_is_ready_and_then_deleted },
    Script { name: "volume", run: a_bound_volume_waits_for_its_pvc },
    Script { name: "retention", run: a_retention_policy_decides_what_becomes_of_pvcs },
];

fn item(session: &Session, name: &str) -> Value {
    config_map(session.namespace, name)
}

fn preconditions(session: &mut Session) {
    let manifest = item(session, "a");
    session.create_dry_run(&manifest);
    let stale = session.create(&manifest);
    session.create(&manifest);
    session.merge(&stale, json!({"data": {"colour": "red"}}));

    let uid = stale.str("/metadata/uid");
    let version = stale.str("/metadata/resourceVersion");
    session.update(&stale);
    session.update(&manifest.clone().with(json!({"metadata": {"uid": "other"}})));
    for metadata in [json!({"uid": "other"}), json!({"resourceVersion": version})] {
        session.merge(&stale, json!({"metadata": metadata}));
        session.apply("one", &manifest.clone().with(json!({"metadata": metadata})));
        session.delete_with(&stale, json!({"preconditions": metadata}));
    }
    session.delete_with(&stale, json!({"dryRun": ["All"]}));
    session.observe(&[&stale]);

    session.delete_with(&stale, json!({"preconditions": {"uid": uid}}));
    session.delete_with(&stale, json!({"preconditions": {"uid": uid}}));
    session.merge(&stale, json!({"data": null}));
    session.apply("one", &manifest.clone().with(json!({"metadata": {"uid": uid}})));
    session.apply("one", &manifest.with(json!({"metadata": {"resourceVersion": version}})));
    session.observe(&[&stale]);
}

fn a_finalizer_holds_a_deletion(session: &mut Session) {
    let held = session.create(&item(session, "held").held(HOLD));
    session.delete(&held, "Background");
    session.delete(&held, "Background");
    session.merge(&held, json!({"metadata": {"finalizers": [HOLD, "unwind.test/late"]}}));
    session.merge(&held, json!({"metadata": {"labels": {"edited": "yes"}}}));
    session.observe(&[&held]);

    session.clear_finalizers(&held);
    session.observe(&[&held]);
}

fn background_cascade(session: &mut Session) {
    let owner = session.create(&item(session, "owner"));
    let child = session.create(&item(session, "child").owned_by(&owner).held(HOLD));
    let grandchild = session.create(&item(session, "grandchild").owned_by(&child));

    session.delete(&owner, "Background");
    session.wait_terminating(&child);
    session.observe(&[&owner, &child, &grandchild]);

    session.clear_finalizers(&child);
    session.wait_gone(&grandchild);
    session.observe(&[&owner, &child, &grandchild]);
}

fn foreground_cascade(session: &mut Session) {
    // The real garbage collector learns of one kind's objects in order, so it knows the children before the deletion.
    let owner = session.create(&item(session, "owner"));
    let child = session.create(&item(session, "child").owned_by(&owner));
    let grandchild = session.create(&item(session, "grandchild").owned_by(&child).held(HOLD));

    session.delete(&owner, "Foreground");
    session.wait_terminating(&grandchild);
    session.observe(&[&owner, &child, &grandchild]);

    // A second request with another policy ends the wait.
    session.delete(&owner, "Background");
    session.observe(&[&owner, &child]);

    session.clear_finalizers(&grandchild);
    session.wait_gone(&child);
    session.observe(&[&owner, &child, &grandchild]);
}

fn orphan_cascade(session: &mut Session) {
    let owner = session.create(&item(session, "owner"));
    let child = session.create(&item(session, "child").owned_by(&owner));

    session.delete(&owner, "Orphan");
    session.wait_gone(&owner);
    session.observe(&[&owner, &child]);
}

fn a_released_child_survives(session: &mut Session) {
    let owner = session.create(&item(session, "owner"));
    let released = session.create(&item(session, "released").owned_by(&owner));
    let sibling = session.create(&item(session, "sibling").owned_by(&owner));

    session.merge(&released, json!({"metadata": {"ownerReferences": []}}));
    session.delete(&owner, "Foreground");
    session.wait_gone(&owner);
    session.observe(&[&released, &sibling]);
}

fn a_second_owner_keeps_a_child(session: &mut Session) {
    let mut owners = Vec::new();
    let mut references = Vec::new();
    for name in ["first", "second", "third"] {
        let owner = session.create(&item(session, name));
        references
            .push(json!({"apiVersion": "v1", "kind": "ConfigMap", "name": name, "uid": owner["metadata"]["uid"]}));
        owners.push(owner);
    }
    let child = session.create(&item(session, "child").with(json!({"metadata": {"ownerReferences": references}})));

    for (owner, propagation) in owners.iter().zip(["Background", "Foreground", "Background"]) {
        session.delete(owner, propagation);
        session.wait_for(&child, "without that owner", |child| {
            child.items("/metadata/ownerReferences").iter().all(|known| known["uid"] != owner["metadata"]["uid"])
        });
        session.observe(&[&child]);
    }
}

fn namespace_deletion(session: &mut Session) {
    let namespace = namespace(session.namespace);
    let plain = session.create(&secret(session.namespace, "plain"));
    let held = session.create(&item(session, "held").held(HOLD));
    let late = item(session, "late");
    session.observe(&[&plain]);

    session.delete(&namespace, "Background");
    session.wait_for(&namespace, "held by a finalizer", |live| live.has_condition("NamespaceFinalizersRemaining"));
    session.delete(&namespace, "Background");
    session.create(&late);
    session.create_dry_run(&item(session, "held"));
    session.apply("one", &late);
    session.merge(&held, json!({"data": {"colour": "red"}}));
    session.observe(&[&namespace, &plain, &held]);

    session.clear_finalizers(&held);
    session.wait_gone(&namespace);
    session.create(&late);
    session.observe(&[&namespace, &held]);
    session.list(&held, "");
}

fn crd_deletion(session: &mut Session) {
    const API_VERSION: &str = "conformance.unwind.test/v1";
    let widget = |name| object(API_VERSION, "Widget", "crd", name);

    let crd = session.create(&crd(API_VERSION, "Widget"));
    session.wait_for(&widget("plain"), "of a served kind", |reply| reply.text("/details/name").is_some());
    let plain = session.create(&widget("plain"));
    let held = session.create(&widget("held").held(HOLD));

    session.delete(&crd, "Foreground");
    session.wait_terminating(&held);
    session.wait_gone(&plain);
    session.create(&widget("late"));
    session.apply("one", &widget("late"));
    session.observe(&[&crd, &plain, &held]);

    session.clear_finalizers(&held);
    session.wait_gone(&crd);
    session.wait_for(&held, "of a kind that is not served", |reply| reply.text("/details/name").is_none());
    session.observe(&[&crd, &held]);
}

fn a_watch_sees_a_deletion(session: &mut Session) {
    let held = session.create(&secret(session.namespace, "held").held(HOLD));
    let plain = session.create(&secret(session.namespace, "plain"));
    session.delete(&held, "Background");
    session.clear_finalizers(&held);
    session.watch(&held);

    let marker = session.create(&secret(session.namespace, "marker"));
    session.delete(&plain, "Background");
    session.watch(&marker);
}

fn server_side_apply(session: &mut Session) {
    let empty = object("v1", "ConfigMap", session.namespace, "applied");
    let first = empty.clone().held("unwind.test/one").labelled("dropped", "yes");
    session.apply("one", &first.with(json!({"data": {"own": "1", "shared": "1"}})));
    session.apply("two", &empty.clone().held("unwind.test/two").with(json!({"data": {"shared": "1"}})));
    session.merge(&empty, json!({"data": {"edited": "1"}}));
    session.observe(&[&empty]);
    session.observe_managers(&empty);

    session.apply("one", &empty.clone().labelled("added", "yes"));
    session.observe(&[&empty]);

    session.merge(&empty, json!({"metadata": {"managedFields": [{}]}}));
    session.observe_managers(&empty);
}

fn selectors_and_pages(session: &mut Session) {
    let member = session.create(&secret(session.namespace, "a").labelled("tier", "web"));
    session.create(&secret(session.namespace, "b").labelled("tier", "db"));
    session.create(&secret(session.namespace, "c"));

    for selector in ["tier", "!tier", "tier%3Dweb", "tier!%3Dweb", "tier%20in%20(web,db),tier%20notin%20(db)"] {
        session.list(&member, &format!("labelSelector={selector}"));
    }
    session.list(&member, "fieldSelector=metadata.name%3Db");

    let page = session.list(&member, "limit=2");
    session.list(&member, &format!("limit=2&continue={}", page.str("/metadata/continue")));
}

fn a_deployment_is_ready_and_then_deleted(session: &mut Session) {
    let web = session.create(&deployment(session.namespace, "web"));
    session.wait_for(&web, "ready", |live| live["status"]["readyReplicas"] == 1);

    session.delete(&web, "Foreground");
    session.wait_gone(&web);
    session.list(&object("apps/v1", "ReplicaSet", session.namespace, ""), "");
}

fn a_bound_volume_waits_for_its_pvc(session: &mut Session) {
    let pvc = claim(session.namespace, "data");
    let volume = session.create(&volume("data", &pvc, "Retain"));
    session.create(&pvc);
    session.wait_for(&pvc, "bound", |live| live["status"]["phase"] == "Bound");

    session.delete(&volume, "Background");
    session.wait_terminating(&volume);
    session.observe(&[&pvc, &volume]);

    session.delete(&pvc, "Background");
    session.wait_gone(&volume);
    session.observe(&[&pvc, &volume]);
}

fn a_retention_policy_decides_what_becomes_of_pvcs(session: &mut Session) {
    let mut pvcs = Vec::new();
    for (name, policy) in [("retains", "Retain"), ("deletes", "Delete")] {
        let template = json!({"metadata": {"name": "data"}, "spec": claim(session.namespace, "data")["spec"]});
        let spec = json!({"volumeClaimTemplates": [template], "persistentVolumeClaimRetentionPolicy": {"whenDeleted": policy}});
        let set =
            session.create(&deployment(session.namespace, name).with(json!({"kind": "StatefulSet", "spec": spec})));

        let pvc = claim(session.namespace, &format!("data-{name}-0"));
        session.wait_for(&pvc, "created, with the owner that it is to have", |live| {
            live["kind"] == pvc["kind"] && live.items("/metadata/ownerReferences").is_empty() == (policy == "Retain")
        });
        session.observe(&[&pvc]);
        session.delete(&set, "Foreground");
        session.wait_gone(&set);
        pvcs.push(pvc);
    }
    session.wait_gone(&pvcs[1]);
    session.observe(&[&pvcs[0], &pvcs[1]]);
}
