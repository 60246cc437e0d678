//! Which resource serves a kind.

use kube_unwind_plan::k8s::catalog::{Catalog, Resource};
use kube_unwind_plan::k8s::identity::GroupKind;
use rstest::rstest;

#[rstest]
#[case::listed_last(["processedtemplates", "templates"])]
#[case::listed_first(["templates", "processedtemplates"])]
fn the_searchable_resource_of_a_kind_is_chosen(#[case] plurals: [&str; 2]) {
    let kind = GroupKind::new("template.openshift.io", "Template");
    let mut catalog = Catalog::default();
    for plural in plurals {
        catalog.add(Resource {
            kind: kind.clone(),
            versions: vec!["v1".into()],
            plural: plural.into(),
            aliases: Vec::new(),
            namespaced: true,
            searchable: plural == "templates",
        });
    }

    assert_eq!(&*catalog.get(&kind).unwrap().plural, "templates");
}
