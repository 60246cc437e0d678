//! Causes that lie with what the API server calls: APIServices, admission webhooks and conversion webhooks.

use serde_json::Value;

use super::{Diagnoser, Remedy, remedy};
use crate::analysis::webhooks;
use crate::k8s::identity::ObjectRef;
use crate::k8s::kinds::{API_SERVICE, CRD, NAMESPACE, WEBHOOKS};
use crate::k8s::object::{Depth, LiveObject, Object};
use crate::snapshot::Failure;
use crate::util::json::Lookup;
use crate::util::text::{argument, printable};

impl Diagnoser<'_> {
    /// Why a Service does not answer, if that can be seen.
    fn service_trouble(&self, service: &ObjectRef) -> Option<(String, Option<Remedy>)> {
        let live = match self.view.get(service, Depth::Full) {
            Ok(None) => return Some((format!("its {service} does not exist"), None)),
            found => found.ok()??,
        };
        let backends = webhooks::backends(&self.controllers, service);
        if backends.is_empty() {
            return live
                .body()
                .pairs("/spec/selector")
                .next()
                .map(|_| (format!("no workload stands behind its {service}"), None));
        }
        let troubles: Option<Vec<_>> = backends.iter().map(|backend| self.workload_trouble(backend)).collect();
        let (state, remedy) = troubles?.swap_remove(0);
        Some((format!("{}, behind its {service}, {state}", backends[0].id), Some(remedy)))
    }

    pub(super) fn api_services(&mut self, above: &[ObjectRef], group: Option<&str>) {
        let view = self.view;
        let listed = view.list(API_SERVICE, "", Depth::Full);
        let fails = |api: &&LiveObject| {
            api.body().condition("Available").is_some_and(|available| available["status"] != "True")
        };
        for api in listed
            .iter()
            .flatten()
            .filter(fails)
            .filter(|api| group.is_none_or(|group| api.body().str("/spec/group") == group))
        {
            let trouble = webhooks::calls(api).first().and_then(|call| self.service_trouble(&call.service));
            let (why, mend) = trouble.unwrap_or_else(|| ("its backend does not answer".into(), None));
            let delete = remedy(
                "if its backend is gone for good, delete it",
                view.commands().on("unwind", "delete", &api.id, &[]),
            );
            let cause = format!("{} is unavailable, and no namespace can finish while it is: {why}", api.id);
            self.report(above, api, cause, mend.into_iter().chain([delete]).collect());
        }
        for group in view.catalog().unavailable.iter().filter(|_| listed.is_err()) {
            let list = remedy(
                "ask an administrator to mend or delete it",
                view.commands().line("kubectl", &["get", "apiservices"], ""),
            );
            let stand_in = Object::placeholder(&ObjectRef::new(API_SERVICE, "", &format!("*.{group}")), None);
            self.report(
                above,
                &stand_in,
                format!("the API group {} is unavailable, and no namespace can finish while it is", printable(group)),
                vec![list],
            );
        }
    }

    pub(super) fn unreadable(&mut self, member: &LiveObject, failure: &Failure) {
        let (catalog, kind, before) = (self.view.catalog(), &member.id.kind, self.findings.len());
        if catalog.unavailable.contains(&kind.group) {
            self.api_services(std::slice::from_ref(&member.id), Some(&kind.group));
        }
        if self.findings.len() == before {
            let crd = catalog.get(kind).map(|resource| resource.crd_name()).unwrap_or_default();
            self.unlistable(&[], member, &crd, failure);
        }
    }

    pub(super) fn unlistable(&mut self, above: &[ObjectRef], object: &LiveObject, crd: &str, failure: &Failure) {
        let view = self.view;
        let definition = view.peek(&ObjectRef::new(CRD, "", crd), Depth::Full);
        let Some((crd, call)) = definition.and_then(|crd| Some((crd.id.clone(), webhooks::calls(&crd).pop()?))) else {
            let remedies = vec![remedy("try it by hand", view.commands().on("kubectl", "describe", &object.id, &[]))];
            return self.report(above, object, format!("a read that it depends on fails: {failure}"), remedies);
        };
        let (why, mend) = self
            .service_trouble(&call.service)
            .unwrap_or_else(|| (format!("its {} does not answer", call.service), None));
        let patch = r#"{"spec":{"conversion":{"strategy":"None","webhook":null}}}"#;
        let stop = remedy(
            "if its backend is gone for good, stop converting",
            view.commands().on("kubectl", "patch", &crd, &["--type=merge", "-p", patch]),
        );
        self.report(
            above,
            object,
            format!("the conversion webhook of {crd} fails, so its instances cannot be read: {why}"),
            mend.into_iter().chain([stop]).collect(),
        );
    }

    /// Reports the dead, fail-closed webhooks that an operation on the object would have to pass.
    pub(super) fn webhooks(&mut self, above: &[ObjectRef], object: &Object, operation: &str) {
        let view = self.view;
        for configuration in WEBHOOKS.into_iter().flat_map(|kind| view.list(kind, "", Depth::Full).unwrap_or_default())
        {
            let hooks = configuration.body().items("/webhooks").iter().filter(|hook| hook["failurePolicy"] != "Ignore");
            for hook in hooks.filter(|hook| self.intercepts(hook, object, operation)).collect::<Vec<_>>() {
                let service = webhooks::service_in(hook.at("/clientConfig/service"));
                let Some((why, mend)) = service.and_then(|service| self.service_trouble(&service)) else { continue };
                let what = if operation == "DELETE" { "its deletion" } else { "the removal of its finalizer" };
                let cause = format!(
                    "the webhook {} of {} must admit {what}, but {why}",
                    printable(hook.str("/name")),
                    configuration.id
                );
                let delete = view.commands().line("unwind", &["delete", &argument(&configuration.id)], "");
                self.report(
                    above,
                    object,
                    cause,
                    mend.into_iter().chain([remedy("if its backend is gone for good, delete it", delete)]).collect(),
                );
            }
        }
    }

    fn intercepts(&self, hook: &Value, object: &Object, operation: &str) -> bool {
        let Some(resource) = self.view.catalog().get(&object.id.kind).filter(|_| !webhooks::is_webhook(object)) else {
            return false;
        };
        let covers = |rule: &Value| {
            let has = |list, wanted: &str| {
                rule.texts(list).any(|listed| listed == wanted || listed == "*" || listed == "*/*")
            };
            has("/operations", operation)
                && has("/apiGroups", &resource.kind.group)
                && has("/resources", &resource.plural)
        };
        let namespace = || self.view.peek(&ObjectRef::new(NAMESPACE, "", object.id.ns()), Depth::Metadata);
        hook.items("/rules").iter().any(covers)
            && object.labels.match_selector(&hook["objectSelector"])
            && namespace().is_none_or(|namespace| namespace.labels.match_selector(&hook["namespaceSelector"]))
    }
}
