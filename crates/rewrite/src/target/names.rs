//! The names that a profile may use. Each is checked as it is read, so a mistake gets its line.

use std::borrow::{Borrow, Cow};

use onnxsmith_graph::{Node, is_default_domain};
use onnxsmith_ops::Signature;
use onnxsmith_tensor::DType;
use serde::Deserialize;

use crate::{RULES, Scope};

const DEFAULT_DOMAIN: &str = "ai.onnx";

/// `Conv`, or with another domain than the default one, `com.microsoft.Gelu`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub(super) struct OperatorName(pub(super) String);

impl OperatorName {
    pub(super) fn spell<'a>(domain: &str, op_type: &'a str) -> Cow<'a, str> {
        if is_default_domain(domain) {
            op_type.into()
        } else {
            format!("{domain}.{op_type}").into()
        }
    }

    pub(super) fn of(node: &Node) -> Cow<'_, str> {
        OperatorName::spell(&node.domain, &node.op_type)
    }

    /// Empty for a vendor's own operator.
    pub(super) fn history(&self) -> &'static [Signature] {
        let (domain, op_type) = split(&self.0);
        Signature::history(domain, op_type)
    }
}

fn split(name: &str) -> (&str, &str) {
    name.rsplit_once('.').unwrap_or((DEFAULT_DOMAIN, name))
}

impl Borrow<str> for OperatorName {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for OperatorName {
    type Error = String;
    fn try_from(name: String) -> Result<OperatorName, String> {
        let (domain, op_type) = split(&name);
        if domain.starts_with(DEFAULT_DOMAIN) && Signature::history(domain, op_type).is_empty() {
            let known = Signature::operators().filter(|it| it.0 == domain).map(|it| it.1);
            return Err(unknown(op_type, "an operator of ONNX", known));
        }
        Ok(OperatorName(OperatorName::spell(domain, op_type).into_owned()))
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub(super) struct DomainName(String);

impl DomainName {
    pub(super) fn has(&self, domain: &str, op_type: &str) -> bool {
        let domain = if is_default_domain(domain) { DEFAULT_DOMAIN } else { domain };
        self.0 == domain && !Signature::history(domain, op_type).is_empty()
    }
}

impl TryFrom<String> for DomainName {
    type Error = String;
    fn try_from(name: String) -> Result<DomainName, String> {
        let known = || Signature::operators().map(|(domain, _)| domain);
        if known().any(|domain| domain == name) {
            Ok(DomainName(name))
        } else {
            Err(unknown(&name, "a domain whose operators onnxsmith knows", known()))
        }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub(super) struct TypeName(pub(super) DType);

impl TryFrom<String> for TypeName {
    type Error = String;
    fn try_from(name: String) -> Result<TypeName, String> {
        let known = (1..).map_while(DType::from_code).map(DType::name);
        DType::from_name(&name).map(TypeName).ok_or_else(|| match name.as_str() {
            "float32" => "ONNX calls that type `float`".to_owned(),
            "float64" => "ONNX calls that type `double`".to_owned(),
            _ => unknown(&name, "an element type", known),
        })
    }
}

#[derive(Debug, Deserialize)]
#[serde(try_from = "String")]
pub(super) struct RuleName(pub(super) String);

impl TryFrom<String> for RuleName {
    type Error = String;
    fn try_from(name: String) -> Result<RuleName, String> {
        let known = || RULES.iter().filter(|rule| rule.scope != Scope::Always).map(|it| it.name);
        if known().any(|rule| rule == name) {
            Ok(RuleName(name))
        } else {
            Err(unknown(&name, "a rule that a profile can switch on", known()))
        }
    }
}

/// Says that `name` is not `what`, and offers a known name that is close to it.
pub(super) fn unknown<'a>(name: &str, what: &str, known: impl Iterator<Item = &'a str>) -> String {
    let lower = name.to_lowercase();
    let distances = known.map(|it| (strsim::osa_distance(&lower, &it.to_lowercase()), it));
    match distances.min().filter(|(distance, _)| distance * 3 <= name.len()) {
        Some((_, close)) => format!("`{name}` is not {what}; did you mean `{close}`?"),
        None => format!("`{name}` is not {what}"),
    }
}
