//! Makes a scenario from a seed.

use fastrand::Rng;

use super::Subject::{Anchor, Child, Early, Instance, Namespace, OperatorDeployment, Parent, WebDeployment, WebPvc};
use super::{Act, Action, Addition, Calls, Fault, Flag, Installer, Part, Scenario, Step, Subject, Target, Trigger};
use crate::objects::{ELSEWHERE, SHOP, WIDGET_GROUP};

/// Each part, with the percentage of scenarios that have it.
const PARTS: [(Part, u32); 9] = [
    (Part::MemberNamespace, 50),
    (Part::Steps, 50),
    (Part::SlowFinalizer, 55),
    (Part::Web, 55),
    (Part::Operator, 45),
    (Part::Parent, 45),
    (Part::KeptMember, 10),
    (Part::BystanderObject, 15),
    (Part::BystanderRelease, 20),
];

const RESOURCES: [&str; 10] = [
    "pods",
    "replicasets",
    "deployments",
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
        let mut dice = Dice { random: Rng::with_seed(seed), parts: Vec::new() };
        dice.choose_parts();

        let installer = dice.pick(&[Installer::Unwind, Installer::Helm]);
        let target = dice.target(installer);
        let flags = dice.flags();
        let schedule = dice.schedule(installer);
        Self { seed, parts: dice.parts, installer, target, flags, schedule }
    }
}

struct Dice {
    random: Rng,
    parts: Vec<Part>,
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
        let present: Vec<Subject> = choices.iter().copied().filter(|subject| subject.is_in(&self.parts)).collect();
        if present.is_empty() { Anchor } else { self.pick(&present) }
    }

    fn choose_parts(&mut self) {
        for (part, chance) in PARTS {
            if self.percent(chance) {
                self.parts.push(part);
            }
        }
        if self.parts.contains(&Part::Operator) && self.percent(10) {
            self.parts.push(Part::BystanderInstance);
        }
    }

    fn target(&mut self, installer: Installer) -> Target {
        match self.random.u32(0..10) {
            0..=1 => Target::Namespace,
            2 => Target::Object(self.subject(&[WebDeployment, Instance, Parent])),
            3..=5 if installer == Installer::Unwind => Target::Prune,
            _ => Target::Release,
        }
    }

    fn flags(&mut self) -> Vec<Flag> {
        let mut flags = Vec::new();
        if self.percent(10) {
            flags.push(Flag::Keep(self.subject(&[Early, WebPvc, Instance, Child])));
        }
        if self.percent(10) {
            flags.push(Flag::IncludeDependents);
        }
        if self.percent(5) {
            flags.push(Flag::IncludeKept);
        }
        flags
    }

    fn schedule(&mut self, installer: Installer) -> Vec<Step> {
        let has_only_churn = self.percent(12);

        let mut steps = Vec::new();
        for _ in 0..self.random.u32(1..=5) {
            let action = if has_only_churn {
                Action::Person(self.rollout())
            } else if self.percent(50) {
                Action::Fault(self.fault())
            } else {
                Action::Person(self.act(installer))
            };
            steps.push(Step { trigger: self.trigger(), action });
        }

        if self.percent(25) {
            steps.push(Step { trigger: Trigger::AtPrompt, action: Action::Hesitate });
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

    fn act(&mut self, installer: Installer) -> Act {
        let addition = self.pick(&[Addition::ConfigMap, Addition::Pvc]);

        match self.random.u32(0..14) {
            0..=1 if installer == Installer::Helm => Act::Upgrade(addition),
            2 if self.parts.contains(&Part::Operator) => Act::CreateInstance(self.pick(&[SHOP, ELSEWHERE])),
            3 if self.parts.contains(&Part::Parent) => Act::ReleaseChild,
            4 if self.parts.contains(&Part::Web) => Act::RetainVolumes,
            5 => self.rollout(),
            6..=7 => Act::Adopt(self.subject(&[Namespace, Anchor, Early, WebPvc, WebDeployment, Parent])),
            8..=9 => Act::Replace(self.subject(&[Namespace, Anchor, Early, Parent])),
            10..=11 => Act::MarkKeep(self.subject(&[Namespace, Anchor, Early, WebPvc, Instance, Child])),
            _ => Act::Create(addition),
        }
    }

    fn rollout(&mut self) -> Act {
        Act::RollOut(self.subject(&[WebDeployment, OperatorDeployment]))
    }
}
