//! Makes a scenario from a seed.

use fastrand::Rng;

use super::Subject::{
    Anchor, Child, Database, DatabasePvc, Early, HookConfig, Instance, Namespace, OperatorDeployment, Parent,
    WebDeployment, WebPvc,
};
use super::{Act, Action, Addition, Calls, Fault, Flag, Installer, Part, Scenario, Step, Subject, Target, Trigger};
use crate::objects::{ELSEWHERE, SHOP, WIDGET_GROUP};

/// Each part, with the percentage of the scenarios that have it among those that can.
const PARTS: [(Part, u32); 16] = [
    (Part::MemberNamespace, 50),
    (Part::Steps, 40),
    (Part::SlowFinalizer, 35),
    (Part::Web, 50),
    (Part::Operator, 35),
    (Part::Parent, 40),
    (Part::KeptMember, 10),
    (Part::Database, 30),
    (Part::DatabaseOwnsPvcs, 50),
    (Part::Hooks, 35),
    (Part::SharedObject, 20),
    (Part::SharedPvc, 15),
    (Part::BystanderPvc, 20),
    (Part::BystanderObject, 15),
    (Part::BystanderInstance, 10),
    (Part::BystanderRelease, 20),
];

/// Likewise for the flags that take no subject.
const FLAGS: [(Flag, u32); 9] = [
    (Flag::IncludeDependents, 10),
    (Flag::IncludeKept, 5),
    (Flag::IncludeVolumes, 20),
    (Flag::IncludeReleases, 50),
    (Flag::ProtectData, 8),
    (Flag::HoldVolumes, 15),
    (Flag::DestroyData, 70),
    (Flag::ByLabel, 25),
    (Flag::SavedPlan, 15),
];

const RESOURCES: [&str; 12] = [
    "pods",
    "replicasets",
    "deployments",
    "statefulsets",
    "jobs",
    "configmaps",
    "secrets",
    "persistentvolumeclaims",
    "persistentvolumes",
    "namespaces",
    "widgets",
    "leases",
];

impl Scenario {
    pub fn generate(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let installers = [Installer::Unwind, Installer::Unwind, Installer::Helm, Installer::Helm, Installer::Flux];
        let installer = installers[random.u32(0..5) as usize];
        let scenario =
            Self { seed, parts: vec![], installer, target: Target::Release, flags: vec![], schedule: vec![] };

        let mut dice = Dice { random, scenario };
        dice.choose_parts();
        dice.scenario.target = dice.target();
        dice.choose_flags();
        dice.scenario.schedule = dice.schedule();
        dice.scenario
    }
}

struct Dice {
    random: Rng,
    /// What has been chosen so far.
    scenario: Scenario,
}

impl Dice {
    fn percent(&mut self, chance: u32) -> bool {
        self.random.u32(0..100) < chance
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.random.u32(0..choices.len() as u32) as usize]
    }

    /// One of the choices that the cluster has, or else the member that every cluster has.
    fn subject(&mut self, choices: &[Subject]) -> Subject {
        let present: Vec<Subject> =
            choices.iter().copied().filter(|subject| subject.is_in(&self.scenario.parts)).collect();
        if present.is_empty() { Anchor } else { self.pick(&present) }
    }

    fn choose_parts(&mut self) {
        for (part, chance) in PARTS {
            if self.percent(chance) && self.scenario.allows_part(part) {
                self.scenario.parts.push(part);
            }
        }
    }

    fn target(&mut self) -> Target {
        match self.random.u32(0..20) {
            0..=3 => Target::Namespace,
            4..=5 => Target::Object(self.subject(&[WebDeployment, Instance, Parent, Database])),
            6..=7 => Target::Cluster,
            8..=13 if self.scenario.installer == Installer::Unwind => Target::Prune,
            _ => Target::Release,
        }
    }

    fn choose_flags(&mut self) {
        if self.percent(15) {
            let choices =
                [Namespace, Early, WebDeployment, WebPvc, Instance, Parent, Child, Database, DatabasePvc, HookConfig];
            let subject = self.subject(&choices);
            self.scenario.flags.push(Flag::Keep(subject));
        }
        for (flag, chance) in FLAGS {
            if self.percent(chance) && self.scenario.allows_flag(flag) {
                self.scenario.flags.push(flag);
            }
        }
    }

    fn schedule(&mut self) -> Vec<Step> {
        let has_only_churn = self.percent(12);

        let mut steps = Vec::new();
        for _ in 0..self.random.u32(1..=5) {
            let action = if has_only_churn {
                Action::Person(self.rollout())
            } else if self.percent(50) {
                Action::Fault(self.fault())
            } else {
                Action::Person(self.act())
            };
            steps.push(Step { trigger: self.trigger(), action });
        }

        if self.percent(25) {
            steps.push(Step { trigger: Trigger::AtPrompt, action: Action::Hesitate });
        }
        let is_helm_release = self.scenario.installer == Installer::Helm && self.scenario.target == Target::Release;
        if is_helm_release && self.scenario.asks(Flag::SavedPlan) && self.percent(15) {
            steps.push(Step { trigger: Trigger::AtPrompt, action: Action::Person(Act::Reinstall) });
        }
        steps
    }

    fn trigger(&mut self) -> Trigger {
        match self.random.u32(0..10) {
            0..=1 => Trigger::AtPrompt,
            2..=3 => Trigger::AtMillisecond(self.random.u64(0..2_000)),
            4 => Trigger::AtMillisecond(self.random.u64(2_000..12_000)),
            5..=6 => Trigger::BeforeRequest(self.random.u32(1..150)),
            _ => Trigger::BeforeDelete(self.random.u32(1..8)),
        }
    }

    fn fault(&mut self) -> Fault {
        let calls = self.pick(&[Calls::Reads, Calls::Writes]);
        let count = self.pick(&[1, 1, 3, 20]);
        let resource = self.pick(&RESOURCES);
        let seconds = self.pick(&[1, 5, 20, 60]);

        match self.random.u32(0..15) {
            0 => Fault::ServerError { calls, count },
            1 => Fault::BrokenConnection { calls, count },
            2 => Fault::Throttle { calls, count },
            3..=4 => Fault::LostReply { calls: Calls::Writes, count },
            5..=6 => Fault::Forbidden { resource, seconds },
            7 => Fault::Unavailable { resource, seconds },
            8 => Fault::GroupDown { group: self.pick(&[WIDGET_GROUP, "apps", "batch"]), seconds },
            9 => Fault::DropWatches,
            10 => Fault::SilenceWatches,
            11 => Fault::TakeLease,
            _ => Fault::Kill,
        }
    }

    fn act(&mut self) -> Act {
        let addition = self.pick(&[Addition::ConfigMap, Addition::Pvc]);
        let scenario = &self.scenario;

        match self.random.u32(0..20) {
            0..=1 if scenario.installer == Installer::Helm => Act::Upgrade(addition),
            0..=3 if scenario.has(Part::SharedObject) || scenario.has(Part::SharedPvc) => Act::RemovePeer,
            2..=4 if scenario.asks(Flag::ByLabel) && scenario.named().is_some() => Act::Unlabel,
            5 if scenario.has(Part::Operator) => Act::CreateInstance(self.pick(&[SHOP, ELSEWHERE])),
            6 if scenario.has(Part::Parent) => Act::ReleaseChild,
            7 if scenario.has(Part::Web) => Act::RetainVolumes,
            8..=9 if scenario.has(Part::Database) => Act::ScaleUp,
            10 => self.rollout(),
            11..=12 => Act::Adopt(self.subject(&[Namespace, Anchor, Early, WebPvc, WebDeployment, Parent])),
            13..=14 => Act::Replace(self.subject(&[Namespace, Anchor, Early, Parent])),
            15..=17 => {
                let choices =
                    [Namespace, Anchor, Early, WebPvc, Instance, Parent, Child, Database, DatabasePvc, HookConfig];
                Act::MarkKeep(self.subject(&choices))
            }
            _ => Act::Create(addition),
        }
    }

    fn rollout(&mut self) -> Act {
        Act::RollOut(self.subject(&[WebDeployment, OperatorDeployment, Database]))
    }
}
