//! The `holderIdentity` of a run, which is `PROCESS_TABLE/PID/RANDOM`.

use std::sync::LazyLock;

use kube_unwind_plan::util::digest::digest;

/// Identifies the boot and the PID namespace of this process. It is `None` where `/proc` does not tell.
static PROCESS_TABLE: LazyLock<Option<String>> = LazyLock::new(|| {
    let boot = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?;
    let pid_namespace = std::fs::read_link("/proc/self/ns/pid").ok()?;
    Some(digest(format!("{boot}{}", pid_namespace.display()).as_bytes()))
});

pub fn identity(random: u64) -> String {
    let table = PROCESS_TABLE.as_deref().unwrap_or("-");
    format!("{table}/{}/{:08x}", std::process::id(), random >> 32)
}

/// Whether the holder was a process on this machine that has ended. Nobody needs to wait for its Lease to expire.
pub fn is_dead(holder: &str) -> bool {
    let parts: Vec<_> = holder.split('/').collect();
    let [table, pid, _] = parts[..] else { return false };
    if PROCESS_TABLE.as_deref() != Some(table) {
        return false;
    }

    let Ok(pid) = pid.parse::<u32>() else { return false };
    matches!(std::fs::exists(format!("/proc/{pid}")), Ok(false))
}
