//! The library as a program would use it.

use kube_unwind::{Apply, Cluster, Connection, Error, Event, Manifests, Observer, Plan};
use unwind_testkit::Lab;
use unwind_testkit::objects::*;

struct Silent;

impl Observer for Silent {
    fn event(&self, _: &Event) {}

    fn confirm(&self, _: &Plan) -> bool {
        false
    }
}

#[test]
fn the_documented_example_takes_down_what_the_library_applied() {
    let lab = Lab::start("unwind");
    let before = lab.census();
    let mut connection = Connection::default();
    connection.kubeconfig = vec![lab.folder().join("kubeconfig")];
    let apply = Apply::new("app", Manifests::parse("app.json", &stateful_set("", "db").to_string()).unwrap());
    let runtime = tokio::runtime::Runtime::new().unwrap();
    // Spawning checks that the futures can move between threads.
    let work = runtime.spawn(async move {
        let cluster = Cluster::connect(&connection).await?;
        assert_eq!(cluster.apply(&apply, &Silent).await?.applied, 1);
        cluster.delete(&kube_unwind::Delete::new(["app"]), &Silent).await
    });
    assert!(matches!(runtime.block_on(work).unwrap(), Err(Error::NotConfirmed)));
    let example = std::env::current_exe().unwrap().parent().unwrap().with_file_name("examples").join("teardown");
    lab.spawn(&mut lab.command(example, "app")).finish().ok().says("PersistentVolumeClaim default/data-db-0 is gone");
    lab.assert_as_before(&before);
}
