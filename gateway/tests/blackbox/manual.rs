//! The manual says what the program does.

use std::collections::BTreeSet;

use usher_workers::formats::document::{SourceFile, manifests};

use crate::harness::{
    Folder, Ran, assert_contains, example, fixtures::*, program, project, render_chart, usher,
};

fn pages() -> Vec<(String, String)> {
    let paths = project("docs")
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .chain([project("README.md")]);
    paths
        .filter(|path| path.extension().unwrap() == "md")
        .map(|path| (path.display().to_string(), std::fs::read_to_string(path).unwrap()))
        .collect()
}

/// The words of `text` that begin with `prefix`.
fn words(text: &str, prefix: &str) -> BTreeSet<String> {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && !"-_".contains(c));
    words
        .filter(|word| {
            word.strip_prefix(prefix).is_some_and(|rest| rest.starts_with(char::is_alphabetic))
        })
        .map(String::from)
        .collect()
}

#[tokio::test]
async fn every_yaml_example_loads() {
    let files = Folder::new();
    let anchor = files.write(
        "anchor.yaml",
        shipped("last-changed").replace("name: last-changed", "name: anchor"),
    );
    let mut examples = 0;
    for (page, text) in pages() {
        for block in text.split("```yaml\n").skip(1).map(|rest| rest.split("```").next().unwrap()) {
            let file = files.write("example.yaml", block);
            let ran = match block.starts_with("# values.yaml") {
                true => need!(render_chart(&["--values", &file]).await),
                false => {
                    Ran::of(
                        need!(example("widgets")),
                        &["check", "--policies", &anchor, "--policies", &file, "-"],
                        good_pod().to_string(),
                    )
                    .await
                }
            };
            // Admitted, denied or skipped: anything but an error or a crash.
            let has_loaded = [0, 1, 3].contains(&ran.code) && !ran.err.contains("Error:");
            assert!(has_loaded, "{page}:\n{block}\n{}", ran.err);
            examples += 1;
        }
    }
    assert!(examples > 5);
    let folder = project("deploy/policies");
    let check = ["check", "--policies", folder.to_str().unwrap(), "-"];
    let ran = usher(&check, bad_pod().to_string()).await;
    assert_eq!(ran.code, 1, "{}", ran.err);
    assert_contains(&ran.out, TEAM_MESSAGE);
}

#[tokio::test]
async fn the_page_on_writing_a_policy_does_what_it_says() {
    let files = Folder::new();
    let run = async |line: &str| {
        let mut shell = shell_with_usher();
        shell.current_dir(files.path(""));
        Ran::of(shell, &["-c", line], "").await
    };
    let page = std::fs::read_to_string(project("docs/writing-policies.md")).unwrap();
    let mut commands = Vec::new();
    for (language, block) in
        page.split("```").skip(1).step_by(2).filter_map(|it| it.split_once('\n'))
    {
        if language == "yaml" {
            files.write(&block.lines().next().unwrap()["# ".len()..], block);
        }
        for step in block.split("$ ").skip(1).filter(|_| language == "console") {
            let (command, shown) = step.split_once('\n').unwrap();
            assert_eq!(run(command).await.out, shown, "{command}");
            commands.push(command);
        }
    }
    let workflow = std::fs::read_to_string(project("deploy/ci/github.yaml")).unwrap();
    let steps =
        Vec::from_iter(workflow.lines().filter_map(|line| line.trim().strip_prefix("- run: ")));
    assert_eq!(steps, commands[commands.len() - 3..]);
    let hooks = SourceFile {
        name: String::new(),
        bytes: std::fs::read(project(".pre-commit-hooks.yaml")).unwrap(),
    };
    let hooks = manifests(&hooks).unwrap().into_iter().map(|hook| {
        let args = hook.value["args"].as_array().unwrap().iter().map(|arg| format!(" {arg}"));
        hook.text("/entry").to_owned() + &String::from_iter(args)
    });
    for command in hooks.chain(steps.into_iter().map(String::from)) {
        run(&command).await.ok();
    }
}

/// A shell that has the `usher` under test first on its PATH.
fn shell_with_usher() -> std::process::Command {
    let folder = std::path::Path::new(env!("CARGO_BIN_EXE_usher")).parent().unwrap();
    let mut shell = program("sh").unwrap();
    shell.env("PATH", format!("{}:{}", folder.display(), std::env::var("PATH").unwrap()));
    shell
}

#[tokio::test]
async fn the_reference_has_every_flag_and_metric_and_no_other() {
    let reference = std::fs::read_to_string(project("docs/reference.md")).unwrap();
    let overview = usher(&["--help"], "").await.ok().out;
    let mut flags = BTreeSet::from(["--help", "--version"].map(String::from));
    let commands = overview
        .lines()
        .filter_map(|line| line.strip_prefix("  ")?.split(' ').next())
        .filter(|name| name.starts_with(char::is_alphabetic) && *name != "help");
    for command in commands {
        let help = usher(&[command, "--help"], "").await.ok().out;
        for flag in help
            .lines()
            .filter(|line| line.trim_start().starts_with('-'))
            .filter_map(|line| words(line.trim_start().split("  ").next()?, "--").pop_first())
        {
            let twin = format!("USHER_{}=", flag[2..].to_uppercase().replace('-', "_"));
            assert!(flag == "--help" || help.contains(&twin), "{command} {flag} has no {twin}");
            flags.insert(flag);
        }
    }
    let documented: BTreeSet<String> = words(&reference, "--")
        .into_iter()
        .chain(["--help", "--version"].map(String::from))
        .collect();
    assert_eq!(flags.symmetric_difference(&documented).collect::<Vec<_>>(), [""; 0]);

    let table = std::fs::read_to_string(project("gateway/src/telemetry/metrics.rs")).unwrap();
    assert_eq!(
        words(&table, "usher_")
            .symmetric_difference(&words(&reference, "usher_"))
            .collect::<Vec<_>>(),
        [""; 0]
    );
}

#[test]
fn links_and_runbook_sections_exist() {
    let pages = pages();
    let has_section = |text: &str, section: &str| {
        let slug = |heading: &str| {
            heading
                .trim_start_matches('#')
                .trim()
                .to_lowercase()
                .replace(' ', "-")
                .replace(|c: char| !c.is_alphanumeric() && c != '-', "")
        };
        section.is_empty()
            || text.lines().any(|line| line.starts_with('#') && slug(line) == section)
    };
    let alerts = std::fs::read_to_string(project("deploy/monitoring/alerts.yaml")).unwrap();
    let runbook = alerts
        .split("runbook_url: ")
        .skip(1)
        .map(|rest| (project("README.md"), rest.lines().next().unwrap().trim_matches('"')));
    let links = pages.iter().flat_map(|(page, text)| {
        text.split("](").skip(1).map(move |rest| (page.into(), rest.split(')').next().unwrap()))
    });
    for (page, link) in links
        .chain(runbook)
        .filter(|(_, link): &(std::path::PathBuf, &str)| !link.starts_with("http"))
    {
        let (file, section) = link.split_once('#').unwrap_or((link, ""));
        let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
        assert!(
            target.exists()
                && has_section(&std::fs::read_to_string(target).unwrap_or_default(), section),
            "{}: {link}",
            page.display()
        );
    }
}
