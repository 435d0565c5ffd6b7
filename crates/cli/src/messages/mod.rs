//! Recognises the error messages of other tools.

use regex::bytes::{Regex, RegexBuilder};
use serde::{Deserialize, Serialize};

use crate::doctor::{Version, tensorrt};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Catalogue {
    messages: Vec<Known>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Known {
    tool: String,
    pattern: String,
    topic: Option<String>,
    cause: String,
    commands: Vec<String>,
    rule: Option<String>,
}

#[derive(Serialize)]
pub(crate) struct Explanation {
    pub(crate) tool: String,
    pub(crate) cause: String,
    pub(crate) commands: Vec<String>,
    /// The code under which the manual says more.
    pub(crate) code: Option<String>,
}

pub(crate) fn pattern(text: &str) -> Regex {
    let built = RegexBuilder::new(text).unicode(false).case_insensitive(true).build();
    built.expect("a test reaches every pattern")
}

/// Everything that is recognised in a message or a whole log.
pub(crate) fn recognise(pasted: &str) -> Vec<Explanation> {
    let colourless = pattern(r"\x1b\[[\d;]*m").replace_all(pasted.as_bytes(), b"");
    // A terminal or a mail wraps lines.
    let text =
        String::from_utf8_lossy(&colourless).split_whitespace().collect::<Vec<_>>().join(" ");
    let catalogue: Catalogue = toml::from_str(include_str!("known.toml")).expect("a test reads it");
    let (mut found, mut topics) = (Vec::from_iter(unsupported_gpu(&text)), Vec::new());
    for known in catalogue.messages {
        let Some(groups) = pattern(&known.pattern).captures(text.as_bytes()) else { continue };
        if known.topic.as_ref().is_some_and(|topic| topics.contains(topic)) {
            continue;
        }
        topics.extend(known.topic);
        let fill = |template: &String| {
            let mut filled = Vec::new();
            groups.expand(template.as_bytes(), &mut filled);
            String::from_utf8_lossy(&filled).into_owned()
        };
        let (cause, commands) = (fill(&known.cause), known.commands.iter().map(fill).collect());
        found.push(Explanation { tool: known.tool, cause, commands, code: known.rule });
    }
    if found.is_empty() { quoted_by_rules(&text) } else { found }
}

/// The rules' own quotes are shorter, and so are the second choice.
fn quoted_by_rules(text: &str) -> Vec<Explanation> {
    let rules = onnxsmith_repair::RULES.iter().chain(onnxsmith_rewrite::RULES);
    let explanations = rules.filter_map(|rule| {
        let (tool, _) = rule.elsewhere.iter().find(|(_, words)| text.contains(words))?;
        Some(Explanation {
            tool: (*tool).to_owned(),
            cause: rule.manual.split("\n\n").next()?.replace('\n', " "),
            commands: vec!["onnxsmith check MODEL".to_owned()],
            code: Some(rule.name.to_owned()),
        })
    });
    explanations.collect()
}

fn unsupported_gpu(text: &str) -> Option<Explanation> {
    let words =
        r"Unsupported SM\b(?::? 0x([[:xdigit:]]{3}))?|Target GPU SM (\d{2,3}) is not supported";
    let groups = pattern(words).captures(text.as_bytes())?;
    let number = |group: usize, radix: u32| {
        u32::from_str_radix(str::from_utf8(groups.get(group)?.as_bytes()).ok()?, radix).ok()
    };
    let capability = number(1, 16)
        .map(|code| Version::new(code >> 8, code & 0xff))
        .or(number(2, 10).map(|code| Version::new(code / 10, code % 10)));
    let advice = capability.map(|it| format!(" This GPU has {it}: {}.", tensorrt::advice_for(it)));
    Some(Explanation {
        tool: "TensorRT".to_owned(),
        cause: format!(
            "This release has no kernels for the GPU's compute capability. No change to the model \
             helps, and nor does another CUDA.{}",
            advice.unwrap_or_default()
        ),
        commands: vec!["onnxsmith doctor".to_owned()],
        code: None,
    })
}
