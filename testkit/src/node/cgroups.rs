//! Where the node's cgroups go.

use std::fs;

/// One line for each mounted hierarchy, in the form that `sandbox.sh` reads. `name` is the new cgroup's.
pub(super) fn table(name: &str) -> String {
    let mounts = fs::read_to_string("/proc/self/mounts").expect("the mounts can be read");
    let memberships = fs::read_to_string("/proc/self/cgroup").expect("the cgroups can be read");

    let mut table = String::new();
    for mount in mounts.lines() {
        let fields: Vec<&str> = mount.split(' ').collect();
        let [_, mount_point, file_system, options, ..] = fields[..] else { continue };
        if !mount_point.starts_with("/sys/fs/cgroup") {
            continue;
        }

        let parent = match file_system {
            // Below our own cgroup, the node stays within our limits.
            "cgroup" => own_cgroup(&memberships, options),
            // Our own cgroup has processes, so in version 2 it cannot give controllers to a child.
            "cgroup2" => "",
            _ => continue,
        };
        table += &format!("{mount_point}{parent}/{name} {mount_point} {file_system} {options}\n");
    }
    table
}

/// This process's cgroup in the version 1 hierarchy that has these mount options.
fn own_cgroup<'m>(memberships: &'m str, options: &str) -> &'m str {
    for membership in memberships.lines() {
        let fields: Vec<&str> = membership.splitn(3, ':').collect();
        let [_, controllers, path] = fields[..] else { continue };
        if controllers.split(',').all(|controller| options.split(',').any(|option| option == controller)) {
            return path.trim_end_matches('/');
        }
    }
    panic!("this process is in no cgroup of the hierarchy {options}");
}
