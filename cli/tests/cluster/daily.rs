//! A platform team's daily work: pull requests, settings, and what it is used to from kubectl.

use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use unwind_testkit::objects::{
    Build, bucket, claim, config_map, deployment, namespace, secret, service, stateful_set, volume,
};
use unwind_testkit::tools::Tool;
use unwind_testkit::{Lab, Outcome, wait_until};

use crate::{DENIED, NS, assert_no_writes, bucket_operator, enforce, lab};

fn bind_disk(lab: &Lab, pvc: &Value) {
    lab.create_one(&volume("disk", &lab.live(pvc), "Delete"));
    wait_until("it is bound", || lab.live(pvc)["status"]["phase"] == "Bound");
}

#[test]
fn a_merge_is_checked_by_its_installers_rules_and_nothing_is_written() {
    let lab = lab();
    let operator = bucket_operator(&lab, NS);
    let (ledger, notes) = (claim(NS, "ledger"), config_map(NS, "notes").noted("helm.sh/resource-policy", "keep"));
    lab.tool(Tool::Helm4, &format!("install shop {}", lab.chart(&[&operator[..], &[ledger.clone(), notes]].concat())))
        .ok();
    bind_disk(&lab, &ledger);
    lab.create_one(&bucket(NS, "logs"));
    lab.await_cloud(1);
    lab.unwind("snapshot cluster.gz").ok();

    let harmless = lab.file(&[&operator[..], &[ledger]].concat());
    lab.unwind(&format!("diff helm:shop -f {harmless} --protect-data --exit-code"))
        .ok()
        .says("Nothing would be pruned")
        .says("ConfigMap default/notes");

    let hooked = lab.file(&[claim(NS, "ledger").noted("helm.sh/hook", "pre-install")]);
    lab.unwind(&format!("diff helm:shop -f {hooked} --protect-data")).exits(3);

    let renamed = lab.file(&[claim(NS, "ledger-v2")]);
    for source in ["", "--snapshot=cluster.gz"] {
        let checked = lab.unwind(&format!("diff helm:shop -f {renamed} --protect-data -o markdown {source}")).exits(3);
        let headings: Vec<&str> = checked.stdout.lines().filter(|line| line.starts_with("#### ")).collect();
        assert!(headings[0].contains("destroyed") && headings[1].contains("Stranded"), "{}", checked.stdout);
        checked
            .says_on_stdout("of PersistentVolumeClaim default/ledger")
            .says_on_stdout("Bucket default/logs would lose");
    }
    assert_no_writes(&lab);
}

fn with_variables(lab: &Lab, variables: &[(&str, &str)], words: &str) -> Outcome {
    let mut command = lab.unwind_command(words);
    lab.spawn(command.env("XDG_CONFIG_HOME", lab.folder().join("settings")).envs(variables.iter().copied())).finish()
}

#[test]
fn flags_override_variables_and_those_the_file() {
    let lab = lab();
    let ledger = claim(NS, "ledger");
    lab.create_one(&ledger);
    bind_disk(&lab, &ledger);
    let delete = |variables: &[(&str, &str)], flags: &str| {
        with_variables(&lab, variables, &format!("delete pvc/ledger --dry-run {flags}"))
    };
    let configure = |text: &str| lab.write("settings/unwind/config.yaml", text);

    configure(
        "\u{feff}# ours\r\ndefaults:\r\n  timeout: 1m\r\ncontexts:\r\n  lab:\r\n    protect-data: true\r\n  other:\r\n",
    );
    delete(&[], "").exits(3).says("config.yaml\" for the context \"lab\": --protect-data");
    delete(&[("UNWIND_PROTECT_DATA", "false")], "").ok();
    delete(&[("UNWIND_PROTECT_DATA", "false")], "--protect-data").exits(3);
    delete(&[], "--protect-data=false").ok();
    delete(&[("UNWIND_PROTECT_DATA", "ture")], "").exits(2);
    delete(&[("UNWIND_YES", "true")], "").exits(2);

    for wrong in ["protect_data: true", "protect-data:", "protect-data: maybe", "yes: true", "timeout: soon"] {
        configure(&format!("defaults:\n  hold-volumes: false\n  {wrong}\n"));
        delete(&[], "").exits(2).says("config.yaml").says("line ");
    }
    configure("contexts:\n  lba: {protect-data: true}\n");
    delete(&[], "").ok().says("has no \"lba\"");
    delete(&[], &format!("--server={}", lab.api.server)).exits(2).says("--context");
    lab.unwind("snapshot cluster.gz").ok();
    configure("contexts:\n  lab: {protect-data: true, backup: saved}\n");
    delete(&[], "--snapshot=cluster.gz").exits(3);
    lab.create_one(&config_map(NS, "a"));
    with_variables(&lab, &[], "delete configmap/a --yes").ok();
    assert!(lab.folder().join("settings/unwind/saved").is_dir());

    configure("# nothing yet\n");
    delete(&[], "").ok();
}

#[test]
fn targets_are_typed_as_for_kubectl() {
    let lab = lab();
    let chosen = [config_map(NS, "c"), secret(NS, "d")].map(|each| each.labelled("app", "x"));
    let objects =
        [&[namespace("old"), config_map(NS, "a"), config_map(NS, "b"), service(NS, "e")], &chosen[..]].concat();
    let pinned = config_map(NS, "pinned").labelled("app", "x").kept();
    lab.create(&[&objects[..], std::slice::from_ref(&pinned)].concat());

    lab.delete("ns old").ok();
    lab.delete("cm a b --wait --request-timeout=5s").ok();
    lab.delete("cm,secret -l app=x").ok().says("pinned is skipped");
    lab.delete(&format!("svc e --server={} --token={}", lab.api.server, lab.api.token)).ok();
    lab.delete("cm --all").ok();

    lab.assert_gone(&objects);
    lab.assert_intact(&[pinned]);
}

#[test]
fn a_tenant_is_told_where_a_search_has_looked() {
    let lab = lab();
    lab.tool(Tool::Kubectl, "create rolebinding tenant --clusterrole=edit --user=tenant").ok();
    wait_until("the role is aggregated", || {
        lab.tool(Tool::Kubectl, "auth can-i list pods --as=tenant").stdout.starts_with("yes")
    });

    for command in ["why", "leftovers"] {
        lab.unwind(&format!("{command} --as=tenant")).ok().says("looks only in default");
        lab.unwind(command).ok().never_says("looks only");
        lab.unwind(&format!("{command} -n default")).ok();
    }
}

#[test]
fn a_shell_is_offered_names_from_the_cluster() {
    let lab = lab();
    lab.create(&[namespace("team")]);
    lab.tool(Tool::Helm4, &format!("install shop -n team {}", lab.chart(&[config_map("team", "a")]))).ok();
    let complete =
        |words: &str| with_variables(&lab, &[("UNWIND_COMPLETE", "fish")], &format!("-- unwind {words}")).ok().stdout;

    wait_until("it has a namespace", || complete("list -n te") == "team\n");
    wait_until("it has a release", || complete("delete -n team helm:") == "helm:shop\n");
    assert_eq!(complete("list --context l"), "lab\n");
}

#[test]
fn a_credential_plugin_that_kuberc_denies_is_not_run() {
    let lab = lab();
    let plugin = lab.folder().join(lab.write("plugin", "#!/bin/sh\ntouch ran\n"));
    std::fs::set_permissions(&plugin, std::fs::Permissions::from_mode(0o755)).unwrap();
    let kubeconfig = lab.kubeconfig(
        &lab.api.server,
        json!({"exec": {"apiVersion": "client.authentication.k8s.io/v1", "command": plugin}}),
    );
    let run = |policy: &str| {
        lab.write("kuberc", format!("kind: Preference\ncredentialPluginPolicy: {policy}\n"));
        with_variables(&lab, &[("KUBERC", "kuberc")], &format!("list --kubeconfig={kubeconfig}")).exits(1);
        lab.folder().join("ran").exists()
    };

    assert!(!run("DenyAll") && !run("Allowlist\ncredentialPluginAllowlist: [{command: other}]"));
    assert!(run(&format!("Allowlist\ncredentialPluginAllowlist: [{{command: {plugin:?}}}]")));
}

/// An overlay on each day of a week. kubectl has applied the first.
fn overlay(namespace: &str, day: usize) -> Vec<Value> {
    let settings = format!("settings-{day}");
    let mut web =
        deployment(namespace, "web").pods(json!({"volumes": [{"name": "settings", "configMap": {"name": settings}}]}));
    let mut flags = config_map(namespace, "flags").with(json!({"data": {"mode": day.to_string()}}));
    if day < 2 {
        flags = flags.with(json!({"data": {"debug": "on"}}));
        web = web.with(json!({"spec": {"minReadySeconds": 5}}));
    }
    let mut objects = vec![web, flags.clone(), flags, config_map(namespace, &settings)];
    objects.extend((day < 3).then(|| secret(namespace, "old")));
    objects.into_iter().map(|object| object.labelled("overlay", "shop")).collect()
}

#[test]
fn a_week_of_changes_ends_as_it_does_with_kubectl() {
    let lab = lab();
    lab.create(&[namespace("theirs"), namespace("ours")]);
    for place in ["theirs", "ours"] {
        lab.tool(Tool::Kubectl, &format!("apply -f {}", lab.file(&overlay(place, 0)))).ok();
    }
    let contents = |place: &str| {
        let of = |object: Value, field: &str| lab.live(&object)[field].clone();
        let secrets: Vec<Value> = lab
            .api
            .list("v1", "Secret", place)
            .into_iter()
            .filter(|each| each["metadata"]["labels"]["overlay"] == "shop")
            .map(|each| each["data"].clone())
            .collect();
        json!([of(deployment(place, "web"), "spec"), of(config_map(place, "flags"), "data"), secrets])
    };

    for day in 0..5 {
        // kubectl prunes with --server-side only as an ApplySet.
        let flags = "--server-side --prune --applyset=shop -n theirs";
        let mut kubectl =
            lab.command(Tool::Kubectl.path(), &format!("apply {flags} -f {}", lab.file(&overlay("theirs", day))));
        lab.spawn(kubectl.env("KUBECTL_APPLYSET", "true")).finish().ok();
        // Only the removal of the Secret is a deletion.
        let flags = match day {
            0 => "--adopt",
            3 => "--yes",
            _ => "",
        };
        lab.unwind(&format!("apply shop -n ours --no-wait {flags} -f {}", lab.file(&overlay("ours", day)))).ok();

        assert_eq!(contents("ours"), contents("theirs"), "day {day}");
        wait_until("it has a ReplicaSet", || lab.api.list("apps/v1", "ReplicaSet", "ours").len() > day);
    }
    // `kubectl rollout undo` would need it.
    assert!(lab.api.get(&config_map("ours", "settings-3")).is_some());
}

#[test]
fn what_the_server_will_reject_is_found_before_the_first_write() {
    let lab = lab();
    let objects = [config_map(NS, "a"), service(NS, "web").with(json!({"spec": {"ports": [{"port": "80"}]}})).step(1)];

    lab.unwind(&format!("diff site -f {}", lab.file(&objects))).says_on_stdout("Service default/web would fail");
    lab.apply("site", &objects).says("numeric");

    assert!(lab.api.is_absent(&objects[0]));
}

#[test]
fn a_misspelt_kind_does_not_make_a_release_of_the_name() {
    let lab = lab();
    lab.apply("web", &[config_map(NS, "a")]).ok();

    lab.delete("deploymnt web --ignore-not-found").exits(2).says("unwind:NAME");
    lab.assert_intact(&[config_map(NS, "a")]);
    lab.delete("unwind:gone pr-1 web --ignore-not-found").ok();
}

#[test]
fn an_adoption_shows_what_it_removes_and_loses_no_disk_by_omission() {
    let lab = lab();
    let policy = json!({"spec": {"persistentVolumeClaimRetentionPolicy": {"whenScaled": "Delete"}}});
    let mut db = stateful_set(NS, "db").with(policy).with(json!({"spec": {"replicas": 3}}));
    let flags = config_map(NS, "flags");
    let theirs = [db.clone(), flags.clone().with(json!({"data": {"debug": "on"}}))];
    lab.tool(Tool::Kubectl, &format!("apply -f {}", lab.file(&theirs))).ok();

    let shown = lab.unwind(&format!("diff shop --adopt -f {}", lab.file(&[db.clone(), flags]))).ok();
    let removed = Vec::from_iter(shown.stdout.lines().filter(|line| line.starts_with("- ")));
    assert!(removed.len() == 1 && removed[0].contains("debug"), "{}", shown.stdout);

    let replicas = db["spec"].as_object_mut().unwrap().remove("replicas").unwrap();
    lab.apply("shop --adopt --no-wait", std::slice::from_ref(&db)).exits(3).says("replicas");
    assert_eq!(lab.live(&db)["spec"]["replicas"], replicas);

    lab.tool(Tool::Kubectl, "scale statefulset/db --replicas=2").ok();
    lab.apply("shop --adopt --no-wait", std::slice::from_ref(&db)).ok();
    assert_eq!(lab.live(&db)["spec"]["replicas"], 2);

    let smaller = lab.file(&[db.with(json!({"spec": {"replicas": 1}}))]);
    lab.unwind(&format!("diff shop -f {smaller} -o markdown --protect-data")).exits(3).says("StatefulSet default/db");
}

#[test]
fn an_adoption_that_is_denied_halfway_is_not_done() {
    let lab = lab();
    let flags = [config_map(NS, "flags")];
    lab.tool(Tool::Kubectl, &format!("apply -f {}", lab.file(&flags))).ok();
    enforce(&lab, "UPDATE", "configmaps", "request.options.fieldManager != 'unwind'");
    let trial = "label configmap/flags a=b --field-manager=unwind --dry-run=server";
    wait_until("the policy is in force", || lab.tool(Tool::Kubectl, trial).stderr.contains(DENIED));

    lab.apply("shop --adopt", &flags).exits(1).says(DENIED);
}
