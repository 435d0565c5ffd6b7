//! One profile as its TOML file has it, and how it changes the profile that it extends.

use onnxsmith_ops::{NEWEST_OPSET, OLDEST_WRITTEN_OPSET};
use serde::Deserialize;
use toml::Spanned;

use super::cpu_list::CpuList;
use super::limit::{Evidence, Limit};
use super::names::{DomainName, OperatorName, RuleName, unknown};
use super::profile::{Profile, Support};

/// Later releases read every earlier version.
const NEWEST_FORMAT: i64 = 1;

/// An offset in the file, and what is wrong there.
pub(super) type Mistake = (usize, String);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct File {
    #[serde(rename = "format")]
    _format: i64,
    pub(super) extends: Option<Spanned<String>>,
    name: Option<String>,
    description: Option<String>,
    evidence: Option<Evidence>,
    next_command: Option<String>,
    opsets: Option<Spanned<Opsets>>,
    newest_ir_version: Option<Spanned<i64>>,
    fixed_shapes: Option<bool>,
    needs_native_node: Option<bool>,
    #[serde(default)]
    rules: Vec<RuleName>,
    #[serde(default)]
    without_rules: Vec<RuleName>,
    #[serde(default)]
    without_limits: Vec<Spanned<String>>,
    #[serde(default)]
    without_limits_on: Vec<OperatorName>,
    #[serde(default)]
    operators: Operators,
    #[serde(default)]
    limits: Vec<Limit>,
    cpu_list: Option<CpuList>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Opsets {
    oldest: Option<i64>,
    newest: Option<i64>,
    preferred: Option<i64>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
struct Operators {
    all_of: Option<Vec<DomainName>>,
    native: Vec<Spanned<OperatorName>>,
    fallback: Vec<Spanned<OperatorName>>,
    refused: Vec<Spanned<OperatorName>>,
}

impl File {
    pub(super) fn parse(text: &str) -> Result<File, Mistake> {
        #[derive(Deserialize)]
        struct Header {
            format: Option<Spanned<i64>>,
        }
        let located = |error: toml::de::Error| {
            (error.span().map_or(0, |span| span.start), error.message().to_owned())
        };
        let document = toml::de::DeTable::parse(text).map_err(located)?;
        // The version comes first: a newer file's fields would only seem to be misspelt.
        let header = Header::deserialize(toml::de::Deserializer::from(document.clone()));
        match header.map_err(located)?.format {
            None => Err((0, format!("a profile starts with `format = {NEWEST_FORMAT}`"))),
            Some(format) if !(1..=NEWEST_FORMAT).contains(format.get_ref()) => Err((
                format.span().start,
                format!("this release reads format {NEWEST_FORMAT}, not {}", format.get_ref()),
            )),
            Some(_) => File::deserialize(toml::de::Deserializer::from(document)).map_err(located),
        }
    }

    /// The profile that this file makes of `base`. It is called `name` unless it names itself.
    pub(super) fn apply(mut self, base: Profile, name: &str) -> Result<Profile, Mistake> {
        let mut profile = Profile {
            name: self.name.take().unwrap_or_else(|| name.to_owned()),
            description: self.description.take().unwrap_or(base.description),
            evidence: self.evidence.unwrap_or(base.evidence),
            next_command: self.next_command.take().or(base.next_command),
            fixed_shapes: self.fixed_shapes.unwrap_or(base.fixed_shapes),
            needs_native_node: self.needs_native_node.unwrap_or(base.needs_native_node),
            cpu_list: self.cpu_list.take().or(base.cpu_list),
            ..base
        };
        let named = self.rules.iter().chain(&self.without_rules);
        profile.rules.retain(|rule| named.clone().all(|name| name.0 != *rule));
        profile.rules.extend(self.rules.iter().map(|name| name.0.clone()));
        self.apply_versions(&mut profile)?;
        self.apply_operators(&mut profile)?;
        self.apply_limits(&mut profile)?;
        Ok(profile)
    }

    fn apply_versions(&self, profile: &mut Profile) -> Result<(), Mistake> {
        if let Some(version) = &self.newest_ir_version {
            if *version.get_ref() < 4 {
                return Err((version.span().start, "onnxsmith writes IR versions from 4".into()));
            }
            profile.newest_ir_version = Some(*version.get_ref());
        }
        let Some(opsets) = &self.opsets else { return Ok(()) };
        let Opsets { oldest, newest, preferred } = *opsets.get_ref();
        let oldest = oldest.unwrap_or(*profile.opsets.start());
        let newest = newest.unwrap_or(*profile.opsets.end());
        // A toolchain may well take more opsets than onnxsmith writes.
        profile.opsets = oldest.max(OLDEST_WRITTEN_OPSET)..=newest.min(NEWEST_OPSET);
        let is_taken = |opset: &i64| profile.opsets.contains(opset);
        profile.preferred_opset = preferred.or(profile.preferred_opset.filter(is_taken));
        let mistake = if profile.opsets.is_empty() {
            format!(
                "opsets {oldest} to {newest} include none that onnxsmith writes: \
                 {OLDEST_WRITTEN_OPSET} to {NEWEST_OPSET}"
            )
        } else if preferred.is_some_and(|opset| !is_taken(&opset)) {
            let (oldest, newest) = profile.opsets().into_inner();
            format!("the preferred opset is not among {oldest} to {newest}")
        } else {
            return Ok(());
        };
        Err((opsets.span().start, mistake))
    }

    fn apply_operators(&self, profile: &mut Profile) -> Result<(), Mistake> {
        let Operators { all_of, native, fallback, refused } = &self.operators;
        if let Some(domains) = all_of {
            profile.domains.clone_from(domains);
        }
        let mut listed = std::collections::BTreeMap::new();
        let lists =
            [(native, Support::Native), (fallback, Support::Fallback), (refused, Support::Refused)];
        for (list, support) in lists {
            for name in list {
                if listed.insert(name.get_ref().clone(), support).is_some_and(|it| it != support) {
                    let mistake = format!("`{}` is in two lists of operators", name.get_ref().0);
                    return Err((name.span().start, mistake));
                }
            }
        }
        profile.operators.extend(listed);
        if profile.domains.is_empty() && profile.operators.is_empty() {
            return Err((0, "a profile needs `[operators]`, or `extends`".to_owned()));
        }
        Ok(())
    }

    fn apply_limits(self, profile: &mut Profile) -> Result<(), Mistake> {
        let limits = &mut profile.limits;
        for name in &self.without_limits {
            let names = || limits.iter().filter_map(|limit| limit.name.as_deref());
            if !names().any(|known| known == name.get_ref()) {
                let mistake = unknown(name.get_ref(), "the name of an inherited limit", names());
                return Err((name.span().start, mistake));
            }
            limits.retain(|limit| limit.name.as_ref() != Some(name.get_ref()));
        }
        for limit in limits.iter_mut() {
            limit.except.extend(self.without_limits_on.iter().cloned());
        }
        limits.retain(|limit| limit.operators().is_none_or(|mut left| left.next().is_some()));
        for mut limit in self.limits {
            limit.mistake().map_or(Ok(()), Err)?;
            limit.evidence.get_or_insert(profile.evidence);
            limits.push(limit);
        }
        Ok(())
    }
}
