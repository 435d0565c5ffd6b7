//! One folder for each family of operators, and the registry that finds one by name.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use onnxsmith_graph::is_default_domain;

use crate::reader::Reader;
use crate::{AnyOperator, Operator, Result, fault};

/// Lists a folder's operators, file by file. A struct serves the operator of its own name, or those
/// listed after it.
macro_rules! registry {
    (in $domain:literal; $($module:ident: $($operator:ident $([$($name:ident)*])?),*;)*) => {
        $(pub use $module::{$($operator),*};)*

        pub(super) const ENTRIES: &[super::Entry] = &[$($(super::Entry {
            domain: $domain,
            names: registry!(@names $operator $($($name)*)?),
            read: super::read_as::<$operator>,
        },)*)*];
    };
    (@names $operator:ident) => { &[stringify!($operator)] };
    (@names $family:ident $($name:ident)+) => { &[$(stringify!($name)),+] };
    ($($line:tt)*) => { registry!(in ""; $($line)*); };
}

pub(crate) mod checks;
mod compose;
mod data;
mod ranks;
mod steps;

mod attention;
mod container;
mod control;
mod conversion;
mod convolution;
mod elementwise;
mod image;
mod indexing;
mod layout;
mod linear;
mod loss;
pub mod microsoft;
pub mod microsoft_quantized;
pub mod ml;
mod normalization;
pub mod preview;
mod recurrent;
mod reduction;
mod removed;
mod signal;
mod source;
mod text;
pub mod training;

pub use attention::*;
pub use container::*;
pub use control::*;
pub use conversion::*;
pub use convolution::*;
pub use elementwise::*;
pub use image::*;
pub use indexing::*;
pub use layout::*;
pub use linear::*;
pub use loss::*;
pub use normalization::*;
pub use recurrent::*;
pub use reduction::*;
pub use removed::*;
pub use signal::*;
pub use source::*;
pub use text::*;

/// What every operator's file uses.
mod prelude {
    pub(super) use std::ops::Range as Positions;

    pub(super) use onnxsmith_graph::ValueId;
    pub(super) use onnxsmith_tensor::{DType, Datum, Tensor, dispatch};

    pub(super) use super::checks::*;
    pub(super) use crate::fact::{chosen_axes, normalize_axis, shapes_differ};
    pub(super) use crate::operator::{Expansion, Job};
    pub(super) use crate::reader::{Reader, word_for};
    pub(super) use crate::{
        Builder, Dim, Fact, Operands, Operator, Result, Scope, ensure, fault, show_shape, walk,
    };
}

const FAMILIES: &[&[Entry]] = &[
    attention::ENTRIES,
    container::ENTRIES,
    control::ENTRIES,
    conversion::ENTRIES,
    convolution::ENTRIES,
    elementwise::ENTRIES,
    image::ENTRIES,
    indexing::ENTRIES,
    layout::ENTRIES,
    linear::ENTRIES,
    loss::ENTRIES,
    microsoft::ENTRIES,
    microsoft_quantized::ENTRIES,
    ml::ENTRIES,
    normalization::ENTRIES,
    preview::ENTRIES,
    recurrent::ENTRIES,
    reduction::ENTRIES,
    removed::ENTRIES,
    signal::ENTRIES,
    source::ENTRIES,
    text::ENTRIES,
    training::ENTRIES,
];

struct Entry {
    domain: &'static str,
    names: &'static [&'static str],
    read: fn(&mut Reader) -> Result<Arc<dyn AnyOperator>>,
}

fn read_as<O: Operator>(node: &mut Reader) -> Result<Arc<dyn AnyOperator>> {
    Ok(Arc::new(O::read(node)?))
}

fn entry(domain: &str, name: &str) -> Option<&'static Entry> {
    static BY_NAME: LazyLock<HashMap<&str, Vec<&Entry>>> = LazyLock::new(|| {
        let mut by_name: HashMap<_, Vec<_>> = HashMap::new();
        for entry in FAMILIES.iter().copied().flatten() {
            entry.names.iter().for_each(|&name| by_name.entry(name).or_default().push(entry));
        }
        by_name
    });
    let domain = if is_default_domain(domain) { "" } else { domain };
    BY_NAME.get(name)?.iter().copied().find(|entry| entry.domain == domain)
}

/// Whether onnxsmith knows what the operator computes, and not only its signature.
pub fn is_implemented(domain: &str, name: &str) -> bool {
    entry(domain, name).is_some()
}

/// Reads the node with the operator that bears its name.
pub(crate) fn read(node: &mut Reader) -> Result<Arc<dyn AnyOperator>> {
    let name = node.op_type();
    let entry = entry(&node.node.domain, name);
    (entry.ok_or_else(|| fault!(Unsupported, "onnxsmith does not implement {name}"))?.read)(node)
}
