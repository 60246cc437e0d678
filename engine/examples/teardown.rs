// Deletes the target named on the command line, with its volumes.
use kube_unwind::{Cluster, Connection, Delete, Event, Include, Observer, Plan};

struct Log;

impl Observer for Log {
    fn event(&self, event: &Event) {
        if let Event::Gone { object, .. } = event {
            println!("{object} is gone");
        }
    }

    fn confirm(&self, plan: &Plan) -> bool {
        println!("{}", plan.to_text(false));
        plan.deletions().count() < 100
    }
}

#[tokio::main]
async fn main() -> Result<(), kube_unwind::Error> {
    let cluster = Cluster::connect(&Connection::default()).await?;
    let mut delete = Delete::new(std::env::args().skip(1));
    delete.include.push(Include::Volumes);
    let report = cluster.delete(&delete, &Log).await?;
    println!("{} deleted", report.deleted);
    Ok(())
}
