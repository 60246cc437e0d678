//! Runs the same scripts against the in-memory server and a real control plane, and compares what they observe.

#[path = "conformance/scripts.rs"]
mod scripts;
#[path = "conformance/servers.rs"]
mod servers;
#[path = "conformance/session.rs"]
mod session;

use std::thread;

use unwind_testkit::Lab;

use self::scripts::{SCRIPTS, Script};
use self::servers::{Real, Simulated};
use self::session::Session;

/// Each seed gives the simulated controllers other delays, which must not change what a script observes.
const SEEDS: u64 = 20;

/// This is one test because a control plane is slow to start, and only its owner can stop it.
#[test]
fn the_in_memory_server_behaves_like_a_real_one() {
    // No script runs the program, so the lab needs no path to it.
    let lab = Lab::start("");

    thread::scope(|scope| {
        for script in &SCRIPTS {
            let thread = thread::Builder::new().name(script.name.into());
            thread.spawn_scoped(scope, || compare(script, &lab)).expect("a thread can be started");
        }
    });
}

fn compare(script: &Script, lab: &Lab) {
    let real = Session::record(&Real::new(lab), script);
    for seed in 0..SEEDS {
        let simulated = Session::record(&Simulated::new(seed), script);
        for (simulated, real) in simulated.iter().zip(&real) {
            assert_eq!(simulated, real, "with seed {seed}, the simulation (left) differs from Kubernetes (right)");
        }
        assert_eq!(simulated.len(), real.len());
    }
}
