//! Why nobody clears a finalizer: its controller is gone, scaled to zero, crashing, without rights, or just slow.

use super::{Diagnoser, Remedy, remedy};
use crate::analysis::controllers::{Controller, account_of};
use crate::analysis::rbac::{self, Fit, WRITE};
use crate::installers::Holder;
use crate::k8s::identity::ObjectRef;
use crate::k8s::kinds::{CLUSTER_ROLE, DEPLOYMENT, POD, STATEFUL_SET};
use crate::k8s::object::{Depth, LiveObject};
use crate::k8s::readiness::Readiness;
use crate::util::json::inverse;
use crate::util::text::{join_truncated, printable};

impl Diagnoser<'_> {
    pub(super) fn finalizers(&mut self, above: &[ObjectRef], object: &LiveObject) {
        let commands = self.view.commands();
        let names: Vec<&str> = object.controller_finalizers().map(|name| &**name).collect();
        let waits =
            format!("its finalizer {} is not cleared", join_truncated(names.iter().map(|name| printable(name)), 5));
        let paused = Holder::of(object).filter(|holder| holder.hangs_while_paused() && holder.is_paused(object));
        let (cause, mut remedies) = match paused.and_then(Holder::pause) {
            Some(pause) => {
                let resume = inverse(&serde_json::Value::Null, &pause).to_string();
                (
                    "it is paused".into(),
                    vec![remedy(
                        "unpause it",
                        commands.on("kubectl", "patch", &object.id, &["--type=merge", "-p", &resume]),
                    )],
                )
            }
            None if object.body()["spec"]["suspend"] == true
                || object.annotations.has("crossplane.io/paused", "true") =>
            {
                let resume = if object.body()["spec"]["suspend"] == true {
                    r#"{"spec":{"suspend":false}}"#
                } else {
                    r#"{"metadata":{"annotations":{"crossplane.io/paused":null}}}"#
                };
                (
                    "it is suspended, so its controller probably skips it".into(),
                    vec![remedy(
                        "resume it",
                        commands.on("kubectl", "patch", &object.id, &["--type=merge", "-p", resume]),
                    )],
                )
            }
            None => self.controller_trouble(object),
        };
        let flags: Vec<_> = names.iter().flat_map(|name| ["--remove-finalizer", name]).collect();
        remedies.push(remedy(
            "as a last resort, skip its clean-up, which may leak what it stands for",
            commands.on("unwind", "delete", &object.id, &flags),
        ));
        self.report(above, object, format!("{waits}: {cause}"), remedies);
    }

    fn controller_trouble(&self, object: &LiveObject) -> (String, Vec<Remedy>) {
        let (view, kind) = (self.view, &object.id.kind);
        let commands = view.commands();
        let all = self.controllers.of(&object.id);
        let best = all.iter().filter(|controller| controller.writes).map(|controller| controller.fit).max();
        let likely: Vec<&Controller> =
            all.iter().filter(|controller| controller.writes && Some(controller.fit) == best).collect();
        let reader = all.iter().find(|controller| !controller.writes).map(|controller| controller.workload.clone());
        let namesake = || (best != Some(Fit::Named)).then(|| reader.or_else(|| self.namesake(object))).flatten();
        if let Some(workload) =
            namesake().filter(|workload| likely.iter().all(|known| known.workload.id != workload.id))
        {
            let account = account_of(&workload)
                .map(|account| format!("--as=system:serviceaccount:{}:{}", account.ns(), account.name));
            let resource = view.catalog().get(kind).map(|resource| resource.crd_name()).unwrap_or_default();
            let check = commands.line(
                "kubectl",
                &["auth", "can-i", "update", resource.trim_end_matches('.'), &account.unwrap_or_default()],
                object.id.ns(),
            );
            let cause = format!("its controller is probably {}, which has no rights to update {kind}", workload.id);
            return (cause, vec![remedy("restore its Role and binding, until this says yes", check)]);
        }
        let is_guess = best != Some(Fit::Named) || likely.len() > 1 || !kind.is_custom();
        let troubles: Vec<_> =
            likely.iter().map(|controller| (controller, self.workload_trouble(&controller.workload))).collect();
        let Some((controller, trouble)) = troubles.iter().find(|(_, trouble)| trouble.is_some()).or(troubles.first())
        else {
            let accounts = self.idle_accounts(object);
            let hint = if accounts.is_empty() {
                String::new()
            } else {
                format!(" (no workload runs as {})", join_truncated(accounts, 2))
            };
            let cause = format!(
                "no workload that you can see may update {kind}, so its controller is probably gone or has lost its rights{hint}"
            );
            return (
                cause,
                vec![remedy(
                    "install its controller again, which then finishes the job; this shows what is installed",
                    commands.line("unwind", &["list", "-A"], ""),
                )],
            );
        };
        let who = format!("its controller{} {}", if is_guess { " is probably" } else { " is" }, controller.workload.id);
        match trouble {
            Some((state, remedy)) => (format!("{who}, which {state}"), vec![remedy.clone()]),
            None => {
                let gone = if best == Some(Fit::Wildcard) {
                    "; no workload's rules name this kind, so the real one may be gone"
                } else {
                    ""
                };
                let logs = remedy(
                    "read its log",
                    commands.on("kubectl", "logs", &controller.workload.id, &["--all-containers", "--tail=50"]),
                );
                (format!("{who}, which is running and probably still working on it or failing to{gone}"), vec![logs])
            }
        }
    }

    /// What keeps a workload from running, if anything.
    pub(super) fn workload_trouble(&self, workload: &LiveObject) -> Option<(String, Remedy)> {
        let (view, pods, id) = (self.view, workload.workload()?, &workload.id);
        let commands = view.commands();
        if pods.replicas == Some(0) {
            return Some((
                "is scaled to zero".into(),
                remedy("scale it up", commands.on("kubectl", "scale", id, &["--replicas=1"])),
            ));
        }
        let account = account_of(workload)?;
        if matches!(view.get(&account, Depth::Metadata), Ok(None)) {
            let create = commands.line("kubectl", &["create", "serviceaccount", &account.name], account.ns());
            return Some((
                format!("has no rights, since its {account} is gone"),
                remedy("make the account again, and then restart it", create),
            ));
        }
        let is_its = |pod: &LiveObject| {
            pod.workload().is_some_and(|own| {
                own.account == pods.account && pods.pod_labels.iter().all(|(k, v)| own.pod_labels.has(k, v))
            })
        };
        let mut own = view.list(POD, id.ns(), Depth::Full).unwrap_or_default().into_iter().filter(is_its);
        if let Some((pod, trouble)) = own.find_map(|pod| Some((pod.id.clone(), pod.workload()?.trouble.clone()?))) {
            let crashes = trouble.starts_with("CrashLoopBackOff");
            let look = if crashes {
                commands.on("kubectl", "logs", &pod, &["--previous"])
            } else {
                commands.on("kubectl", "describe", &pod, &[])
            };
            return Some((
                format!("is {}: {pod} reports {trouble}", if crashes { "crashing" } else { "not running" }),
                remedy("find out why", look),
            ));
        }
        let (Readiness::Waiting(why) | Readiness::Failed(why)) = &pods.readiness else { return None };
        Some((format!("is not ready: {why}"), remedy("find out why", commands.on("kubectl", "describe", id, &[]))))
    }

    /// Accounts whose rules name the kind.
    fn idle_accounts(&self, object: &LiveObject) -> Vec<String> {
        let Some(resource) = self.view.catalog().get(&object.id.kind) else { return Vec::new() };
        let grants = self.controllers.rbac().granted_in(object.id.namespace.clone());
        let naming = grants.filter(|grant| grant.fit(self.view, resource, &WRITE) == Some(Fit::Named));
        let accounts =
            naming.flat_map(|grant| &grant.accounts).filter_map(|(namespace, name)| Some((namespace, name.as_ref()?)));
        accounts
            .map(|(namespace, name)| format!("ServiceAccount {}/{}", printable(namespace), printable(name)))
            .collect()
    }

    /// With its binding or role gone, only a name is left to tie a workload to a kind.
    fn namesake(&self, object: &LiveObject) -> Option<LiveObject> {
        let view = self.view;
        let resource = view.catalog().get(&object.id.kind).filter(|resource| resource.kind.is_custom())?;
        let rbac = self.controllers.rbac();
        let roleless = rbac.grants.iter().filter(|grant| matches!(view.get(&grant.role, Depth::Metadata), Ok(None)));
        let mut roleless =
            roleless.flat_map(|grant| &grant.accounts).flat_map(|account| self.controllers.running_as(account));
        let roles = view.list(CLUSTER_ROLE, "", Depth::Full).unwrap_or_default();
        let unbound = roles.iter().filter(|role| rbac::fit(role, resource, &WRITE) == Some(Fit::Named));
        let mut names: Vec<&str> = unbound
            .filter(|role| rbac.grants.iter().all(|grant| grant.role != role.id))
            .map(|role| &*role.id.name)
            .collect();
        names.extend(object.managers.iter().map(|manager| &**manager));
        let answers_to = |workload: &LiveObject| {
            names.contains(&&*workload.id.name)
                || workload.workload().is_some_and(|pods| names.contains(&&*pods.account))
        };
        let mut workloads = [DEPLOYMENT, STATEFUL_SET]
            .into_iter()
            .flat_map(|kind| view.list(kind, "", Depth::Full).unwrap_or_default());
        workloads.find(answers_to).or_else(|| roleless.next())
    }
}
