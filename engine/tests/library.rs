//! The library as a program would use it.

use std::path::PathBuf;

use kube_unwind::{
    Apply, Backup, BackupKey, BackupPlace, Cluster, Connection, Delete, Error, ErrorKind, Event, Manifests, ObjectRef,
    Observer, Plan, Restore, RestorePlan, Rules, SavedPlan, Selector, Setting, Vocabulary, list_backups,
};
use unwind_testkit::Lab;
use unwind_testkit::objects::stateful_set;

struct NeverConfirms;

impl Observer for NeverConfirms {
    fn event(&self, _: &Event) {}

    fn confirm(&self, _: &Plan) -> bool {
        false
    }
}

struct Agrees;

impl Observer for Agrees {
    fn event(&self, _: &Event) {}

    fn confirm(&self, _: &Plan) -> bool {
        true
    }

    fn confirm_growth(&self, _: &Plan, newcomers: &[ObjectRef]) -> bool {
        panic!("the plan has grown by {newcomers:?}")
    }

    fn confirm_restore(&self, _: &RestorePlan) -> bool {
        true
    }
}

struct OwnWords;

impl Vocabulary for OwnWords {
    fn spell(&self, setting: &Setting) -> Option<String> {
        (*setting == Setting::Adopt).then(|| "the adopt switch".to_owned())
    }
}

/// Makes each call that the manual of 0.1.0 names. It leaves the cluster as it was.
async fn use_what_the_docs_show(cluster: Cluster, folder: PathBuf) -> Result<(), Error> {
    let cluster = cluster.with_vocabulary(OwnWords);
    let text = "{apiVersion: v1, kind: ConfigMap, metadata: {name: a, labels: {env: preview}}}";
    let mut apply = Apply::new("first", Manifests::parse("a.yaml", text)?);
    apply.backup = None;
    cluster.apply(&apply, &Agrees).await?;
    apply.name = "second".into();
    let taken = cluster.apply(&apply, &Agrees).await.unwrap_err();
    assert!(taken.refusals()[0].ways.iter().any(|way| way.contains("the adopt switch")), "{taken}");

    let mut by_label = Delete::new(["configmap"]);
    by_label.selector = Some(Selector::new("env=none"));
    assert_eq!(cluster.delete(&by_label, &Agrees).await?.deleted, 0);

    let key = folder.with_file_name("key");
    let mut backup = Backup::new(BackupPlace::Folder(folder.clone()));
    backup.key = Some(BackupKey::MadeOnFirstUse(key.clone()));
    let saved: SavedPlan = cluster.save_plan(&Delete::new(["first"]), &Agrees).await?;
    let mut delete = Delete::from_plan(saved);
    delete.backup = Some(backup.clone());
    let report = cluster.delete(&delete, &NeverConfirms).await?;
    assert_eq!((report.deleted, report.kept), (1, Vec::new()));
    assert!(cluster.leftovers(None, &Rules::default()).await?.found().is_empty());

    let listed = list_backups(&folder, &key)?;
    assert_eq!(cluster.restore(&Restore::new(&listed[0].path, key), &Agrees).await?.skipped, []);
    let mut again = Delete::new(["first"]);
    again.backup = Some(backup);
    assert_eq!(cluster.delete(&again, &Agrees).await?.deleted, 1);
    Ok(())
}

/// Cargo builds the examples beside the folder of the test programs.
fn example(name: &str) -> PathBuf {
    let test_program = std::env::current_exe().unwrap();
    test_program.parent().unwrap().with_file_name("examples").join(name)
}

#[test]
fn the_documented_example_deletes_what_the_library_applied() {
    let lab = Lab::start("unwind");
    let before = lab.census();
    let mut connection = Connection::default();
    connection.kubeconfig = vec![lab.folder().join("kubeconfig")];
    let manifests = Manifests::parse("app.json", &stateful_set("", "db").to_string()).unwrap();

    let folder = lab.folder().join("backups");

    // Spawning checks that the futures can move between threads.
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let unconfirmed_delete = runtime.spawn(async move {
        let cluster = Cluster::connect(&connection).await?;
        let report = cluster.apply(&Apply::new("app", manifests), &NeverConfirms).await?;
        assert_eq!(report.applied, 1);
        use_what_the_docs_show(cluster.clone(), folder).await?;
        let mut delete = Delete::new(["app"]);
        delete.backup = None;
        cluster.delete(&delete, &NeverConfirms).await
    });
    assert_eq!(runtime.block_on(unconfirmed_delete).unwrap().unwrap_err().kind(), ErrorKind::NotConfirmed);

    let teardown = lab.spawn(&mut lab.command(example("teardown"), "app"));
    teardown.finish().ok().says("PersistentVolumeClaim default/data-db-0 is gone");
    lab.assert_as_before(&before);
}
