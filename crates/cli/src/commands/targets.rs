//! `targets`.

use std::collections::BTreeSet;
use std::process::ExitCode;

use clap::Args;
use onnxsmith::Target;
use onnxsmith_ops::{Signature, Standing};
use onnxsmith_rewrite::{Effect, Evidence, Limit, Profile, Support};
use serde_json::{Value, json};

use super::Outcome;
use crate::console::Console;
use crate::render::{plain, wrapped};

#[derive(Args)]
pub(crate) struct Targets {
    /// A built-in target, or a .toml profile
    name: Option<String>,
}

pub(crate) fn targets(arguments: &Targets, console: &Console) -> Outcome {
    if let Some(name) = &arguments.name {
        let target: Target = name.parse()?;
        console.result(details(target.profile()), &page(target.profile()));
        return Ok(ExitCode::SUCCESS);
    }
    let targets = onnxsmith::targets().into_iter().map(str::parse);
    let targets: Vec<Target> = targets.collect::<Result<_, _>>()?;
    let width = targets.iter().map(|target| target.name().len()).max().unwrap_or(0);
    let row = |name: &str, opsets: &str, facts: &str, description: &str| {
        format!("{name:width$}  {opsets:8}  {facts:10}  {description}")
    };
    let profiles = || targets.iter().map(Target::profile);
    let mut lines = vec![row("target", "opsets", "facts", "toolchain")];
    lines.extend(
        profiles().map(|it| row(&it.name, &opsets(it), word(it.evidence), &it.description)),
    );
    console.result(
        json!({ "targets": profiles().map(outline).collect::<Vec<_>>() }),
        &lines.join("\n"),
    );
    Ok(ExitCode::SUCCESS)
}

fn opsets(profile: &Profile) -> String {
    format!("{} to {}", profile.opsets().start(), profile.opsets().end())
}

fn word(evidence: Evidence) -> &'static str {
    match evidence {
        Evidence::Measured => "measured",
        Evidence::Documented => "documented",
    }
}

fn outline(profile: &Profile) -> Value {
    json!({
        "name": profile.name,
        "description": profile.description,
        "evidence": profile.evidence,
        "opsets": { "oldest": profile.opsets().start(), "newest": profile.opsets().end() },
        "newest_ir_version": profile.newest_ir_version,
        "fixed_shapes": profile.fixed_shapes,
    })
}

fn details(profile: &Profile) -> Value {
    let limit = |limit: &Limit| {
        json!({
            "name": limit.name,
            "operators": limit.operators().map(Vec::from_iter),
            "except": Vec::from_iter(limit.exceptions()),
            "effect": limit.effect,
            "reason": limit.reason,
            "evidence": limit.evidence,
        })
    };
    let mut details = outline(profile);
    details["next_command"] = json!(profile.next_command);
    details["rules"] = json!(profile.rules);
    details["operators"] = json!({
        "native": profile.operators_with(Support::Native),
        "fallback": profile.operators_with(Support::Fallback),
        "refused": refused(profile),
    });
    details["limits"] = profile.limits.iter().map(limit).collect();
    details
}

/// Those of the standard only: hardly a toolchain has the others.
fn refused(profile: &Profile) -> BTreeSet<String> {
    let mut names = profile.operators_with(Support::Refused);
    let is_official = |version: &Signature| version.standing != Standing::Unofficial;
    names.retain(|name| Signature::history("", name).iter().any(is_official));
    names
}

fn page(profile: &Profile) -> String {
    let facts = match profile.evidence {
        Evidence::Measured => "measured with the toolchain",
        Evidence::Documented => "only documented",
    };
    let mut lines = vec![
        plain(format!("{}: {}", profile.name, profile.description).trim_end_matches([':', ' '])),
        format!("\nfacts    {facts}"),
        format!("opsets   {}", opsets(profile)),
    ];
    lines.extend(profile.newest_ir_version.map(|version| format!("IR       up to {version}")));
    lines.push(format!("shapes   {}", if profile.fixed_shapes { "fixed" } else { "dynamic too" }));
    lines.extend(
        (!profile.rules.is_empty()).then(|| format!("rules    {}", profile.rules.join(", "))),
    );
    lines.extend(profile.next_command.iter().map(|command| format!("next     {}", plain(command))));
    let mut section = |heading: &str, entries: Vec<String>| {
        lines.extend((!entries.is_empty()).then(|| format!("\n{heading}")));
        lines.extend(entries.iter().map(|entry| wrapped(&plain(entry), "  ")));
    };
    for (heading, names) in [
        ("Native operators", profile.operators_with(Support::Native)),
        ("Operators on the CPU", profile.operators_with(Support::Fallback)),
        ("Operators that it lacks", refused(profile)),
    ] {
        section(heading, Vec::from_iter(names.into_iter().reduce(|all, name| all + " " + &name)));
    }
    for (heading, effect) in [
        ("A node is rewritten or refused where the toolchain", Effect::Refuse),
        ("A node runs on the CPU where the toolchain", Effect::Fallback),
        ("A node is rewritten or gets a warning where the toolchain", Effect::Warn),
    ] {
        section(heading, limits(profile, effect));
    }
    lines.join("\n")
}

/// Each reason once, with all the operators that it is given for.
fn limits(profile: &Profile, effect: Effect) -> Vec<String> {
    let mut groups: Vec<(String, BTreeSet<&str>)> = Vec::new();
    for limit in profile.limits.iter().filter(|limit| limit.effect == effect) {
        let evidence = limit.evidence.filter(|&it| it != profile.evidence);
        let evidence = evidence.map_or(String::new(), |it| format!(" ({})", word(it)));
        let name = limit.name.as_ref().map_or(String::new(), |name| format!(" [{name}]"));
        let reason = limit.reason.replace("{operator}", "…") + &evidence + &name;
        let operators = limit.operators().into_iter().flatten();
        match groups.iter_mut().find(|group| group.0 == reason) {
            Some(group) => group.1.extend(operators),
            None => groups.push((reason, operators.collect())),
        }
    }
    let line = |(reason, operators): (String, BTreeSet<&str>)| match Vec::from_iter(operators) {
        operators if operators.is_empty() => format!("- {reason}"),
        operators => format!("- {reason}: {}", operators.join(" ")),
    };
    groups.into_iter().map(line).collect()
}
