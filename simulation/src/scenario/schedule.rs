//! What happens while unwind runs, and when.

use super::Part;
use crate::objects::{OPERATOR, PVC, SHOP, WIDGET_GROUP, key};
use crate::server::Key;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Step {
    pub trigger: Trigger,
    pub action: Action,
}

/// Time and requests count from the start of the first run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trigger {
    AtMillisecond(u64),
    BeforeRequest(u32),
    BeforeDelete(u32),
    /// After the plan is shown, and before it is confirmed or its file is run.
    AtPrompt,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Fault(Fault),
    Person(Act),
    /// The user takes a few seconds to answer the prompt.
    Hesitate,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The next `count` calls get a 500.
    ServerError {
        calls: Calls,
        count: u32,
    },
    BrokenConnection {
        calls: Calls,
        count: u32,
    },
    Throttle {
        calls: Calls,
        count: u32,
    },
    /// The next `count` calls are carried out, and their replies are lost.
    LostReply {
        calls: Calls,
        count: u32,
    },
    /// Every call about one resource gets a 403.
    Forbidden {
        resource: &'static str,
        seconds: u64,
    },
    /// Every call about one resource gets a 500.
    Unavailable {
        resource: &'static str,
        seconds: u64,
    },
    GroupDown {
        group: &'static str,
        seconds: u64,
    },
    DropWatches,
    /// The watches that are open stay open, and deliver nothing more.
    SilenceWatches,
    /// The run is dropped, and a new client runs the same request.
    Kill,
    TakeLease,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Calls {
    Reads,
    Writes,
}

/// What another person does. An act does nothing if its object is not there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Act {
    Create(Addition),
    /// Creates an instance of the CRD in this namespace.
    CreateInstance(&'static str),
    /// Upgrades the Helm release with one more member.
    Upgrade(Addition),
    /// Makes it a member of another Helm release.
    Adopt(Subject),
    /// Removes the owner reference of the child.
    ReleaseChild,
    /// Deletes it, and creates an object of their own under the same name.
    Replace(Subject),
    MarkKeep(Subject),
    RetainVolumes,
    RollOut(Subject),
    /// Gives the StatefulSet a second replica, and so a second disk.
    ScaleUp,
    /// Deletes the release that shares objects with the target.
    RemovePeer,
    /// Removes the label by which the target was selected.
    Unlabel,
    /// Uninstalls the Helm release's record and `anchor`, and installs them anew.
    Reinstall,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Addition {
    ConfigMap,
    Pvc,
}

/// An object that a request or a person can name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Subject {
    Namespace,
    Anchor,
    Early,
    WebDeployment,
    WebPvc,
    OperatorDeployment,
    Instance,
    Parent,
    Child,
    Database,
    DatabasePvc,
    HookConfig,
}

impl Subject {
    pub fn key(self) -> Key {
        match self {
            Self::Namespace => key("", "Namespace", "", SHOP),
            Self::Anchor => key("", "ConfigMap", SHOP, "anchor"),
            Self::Early => key("", "ConfigMap", SHOP, "early"),
            Self::WebDeployment => key("apps", "Deployment", SHOP, "web"),
            Self::WebPvc => key("", PVC, SHOP, "web"),
            Self::OperatorDeployment => key("apps", "Deployment", SHOP, OPERATOR),
            Self::Instance => key(WIDGET_GROUP, "Widget", SHOP, "one"),
            Self::Parent => key("", "ConfigMap", SHOP, "parent"),
            Self::Child => key("", "ConfigMap", SHOP, "child"),
            Self::Database => key("apps", "StatefulSet", SHOP, "db"),
            Self::DatabasePvc => key("", PVC, SHOP, "data-db-0"),
            Self::HookConfig => key("", "ConfigMap", SHOP, "hook-config"),
        }
    }

    /// `KIND/NAME`, as on the command line.
    pub fn argument(self) -> String {
        let key = self.key();
        format!("{}/{}", key.kind.to_lowercase(), key.name)
    }

    pub fn is_in(self, parts: &[Part]) -> bool {
        match self {
            Self::Namespace | Self::Anchor => true,
            Self::Early => parts.contains(&Part::Steps),
            Self::WebDeployment | Self::WebPvc => parts.contains(&Part::Web),
            Self::OperatorDeployment | Self::Instance => parts.contains(&Part::Operator),
            Self::Parent | Self::Child => parts.contains(&Part::Parent),
            Self::Database | Self::DatabasePvc => parts.contains(&Part::Database),
            Self::HookConfig => parts.contains(&Part::Hooks),
        }
    }
}
