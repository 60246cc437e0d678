//! Standard input, standard output, standard error and the question on a terminal.

use unwind_testkit::objects::{config_map, secret};

use crate::{NS, lab};

const PROMPT: &str = "[y/N]";

#[test]
fn results_go_to_stdout_and_warnings_and_errors_to_stderr() {
    let lab = lab();
    let key_twice = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\ndata: {colour: red, colour: green}\n";

    lab.unwind(&format!("apply app -f {}", lab.write("app.yaml", key_twice)))
        .ok()
        .says_on_stdout("ConfigMap default/a created")
        .says_on_stderr("the last value counts");
    lab.unwind("status app").ok().says_on_stdout("1 of 1 members present");
    lab.unwind("delete app").exits(3).says_on_stdout("Cluster: lab").says_on_stderr("add --yes");
    lab.delete("app").ok().says_on_stdout("ConfigMap default/a");

    let missing = lab.delete("app").exits(1).says_on_stderr("does not exist");
    assert_eq!(missing.stdout, "");
}

#[test]
fn a_deletion_goes_ahead_only_if_the_answer_is_yes() {
    let lab = lab();
    let members = [config_map(NS, "settings")];
    lab.apply("app", &members).ok();
    let writes = lab.writes().len();

    for answer in ["n", ""] {
        let mut delete = lab.begin_on_terminal("delete app");
        delete.await_stderr(PROMPT);
        delete.type_line(answer);
        let outcome = delete.finish().exits(3).says_on_stderr("not confirmed");

        // Standard output is a file here, so the plan must also be shown where the question is asked.
        assert!(outcome.stderr.contains("settings"), "{}", outcome.transcript());
        assert_eq!(lab.writes().len(), writes);
    }

    let mut delete = lab.begin_on_terminal("delete app");
    delete.await_stderr(PROMPT);
    lab.assert_intact(&members);
    delete.type_line("y");
    delete.finish().ok();
    lab.assert_gone(&members);
}

#[test]
fn manifests_can_come_from_stdin() {
    let lab = lab();
    let named = [config_map(NS, "named")];
    let other = [config_map(NS, "other")];
    lab.create(&named);
    lab.create(&other);

    lab.unwind_with_input("apply app -f -", &[secret(NS, "keys")]).ok().says("Secret default/keys created");
    lab.unwind("status app").ok().says("1 of 1 members present");

    lab.unwind_with_input("delete -f -", &named).exits(3).says("add --yes");
    lab.assert_intact(&named);

    lab.unwind_with_input("delete -f - --yes", &named).ok();
    lab.assert_gone(&named);
    lab.assert_intact(&other);
}
