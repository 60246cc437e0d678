//! The library as a program would use it.

use std::path::PathBuf;

use kube_unwind::{Apply, Cluster, Connection, Delete, Error, Event, Manifests, Observer, Plan};
use unwind_testkit::Lab;
use unwind_testkit::objects::stateful_set;

struct NeverConfirms;

impl Observer for NeverConfirms {
    fn event(&self, _: &Event) {}

    fn confirm(&self, _: &Plan) -> bool {
        false
    }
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

    // Spawning checks that the futures can move between threads.
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let unconfirmed_delete = runtime.spawn(async move {
        let cluster = Cluster::connect(&connection).await?;
        let report = cluster.apply(&Apply::new("app", manifests), &NeverConfirms).await?;
        assert_eq!(report.applied, 1);
        let mut delete = Delete::new(["app"]);
        delete.backup = None;
        cluster.delete(&delete, &NeverConfirms).await
    });
    assert!(matches!(runtime.block_on(unconfirmed_delete).unwrap(), Err(Error::NotConfirmed)));

    let teardown = lab.spawn(&mut lab.command(example("teardown"), "app"));
    teardown.finish().ok().says("PersistentVolumeClaim default/data-db-0 is gone");
    lab.assert_as_before(&before);
}
