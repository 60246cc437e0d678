//! A disk with a file on it, which the controller manager really destroys when its volume is reclaimed.

use serde_json::json;
use unwind_testkit::objects::{Build, claim, deployment, volume};
use unwind_testkit::wait_until;

use crate::{IDLE, NODE, contents, host_path, lab, mounting, shell};

#[test]
#[ignore = "needs root: cargo test --test node -- --ignored"]
fn a_file_on_a_held_disk_is_there_after_a_restore() {
    let lab = lab("disk");
    let disk = NODE.disk("data");
    let starts = disk.join("starts");
    let data = claim("disk", "data");
    let persistent_volume = volume("data", &data, "Delete")
        .noted("pv.kubernetes.io/provisioned-by", "kubernetes.io/host-path")
        .with(json!({"spec": host_path(&disk).with(json!({"csi": null}))}));
    lab.create_one(&persistent_volume);
    let container = shell(&format!("echo started >>/disk/starts; {IDLE}"));
    let db =
        deployment("disk", "db").pods(mounting(container, json!({"persistentVolumeClaim": {"claimName": "data"}})));
    let members = [data, db];
    lab.apply("app -n disk", &members).ok();
    wait_until("the pod writes to the disk", || contents(&starts) == "started\n");

    lab.delete("app -n disk --hold-volumes").ok();
    lab.assert_gone(&members);
    lab.unwind("restore --yes --timeout=90s").ok().says("Bound to the same disk");

    wait_until("the new pod adds to the old file", || contents(&starts) == "started\nstarted\n");

    // This shows that it was the flag that saved the file.
    lab.delete("app -n disk").ok();
    assert!(!disk.exists());
}
