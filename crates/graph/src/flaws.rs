//! What onnx.checker rejects in the fields that the graph only carries along.

use std::collections::HashSet;

use onnxsmith_tensor::DType;

use crate::proto::elements::{self, SEGMENTED, is_external};
use crate::proto::schema::{
    KINDS, Kind, attribute, entry, function, graph, model, node, sparse_tensor, tensor, type_proto,
};
use crate::proto::sparse::TOO_SPARSE;
use crate::proto::wire::Field;
use crate::stored::Source;
use crate::{Attribute, Extra, Function, Model, StoredTensor, Type, ValueId, name};

impl Attribute {
    /// The kind that a reference states for the attribute that it refers to.
    pub fn referred_kind(&self) -> Option<&'static str> {
        Kind::from_code(self.extra.int(attribute::KIND)?).map(|kind| kind.name)
    }

    /// Whether the file gives values of other kinds than the one that `type` names.
    pub fn has_stray_values(&self) -> bool {
        self.value.kind().is_some() && KINDS.iter().any(|kind| self.extra.has(kind.field))
    }
}

impl Function {
    /// Whether the file leaves the domain out, as opposed to giving the empty one.
    pub fn lacks_domain(&self) -> bool {
        self.domain.is_empty() && !self.extra.has(function::DOMAIN)
    }
}

impl Type {
    pub fn is_opaque(&self) -> bool {
        self.extra.has(type_proto::OPAQUE)
    }
}

impl StoredTensor {
    pub fn is_sparse(&self) -> bool {
        matches!(self.source(), Source::Sparse(..))
    }

    /// Whether the tensor may be valid, although [`tensor`](Self::tensor) cannot give it.
    pub fn is_beyond_limits(&self) -> bool {
        self.tensor()
            .is_err_and(|cause| cause.ends_with(SEGMENTED) || cause.starts_with(TOO_SPARSE))
    }

    /// How the way in which a readable tensor is stored breaks the standard.
    pub fn flaw(&self) -> Option<&'static str> {
        match self.source() {
            Source::New(_) => None,
            Source::Dense(fields, _) => dense_flaw(fields, self.tensor().ok()?.dtype()),
            Source::Sparse(fields, files) => {
                let part = |number| elements::decode(&fields.message(number).ok()??, files).ok();
                let (values, indices) =
                    (part(sparse_tensor::VALUES)?, part(sparse_tensor::INDICES)?);
                let width = indices.shape().get(1).map_or(1, |&width| width.max(1));
                let rows = indices.as_slice::<i64>().ok()?.chunks(width);
                match values.rank() {
                    1 if rows.is_sorted_by(|a, b| a < b) => None,
                    1 => Some("its sparse indices are not in rising order"),
                    _ => Some("its sparse values are not a list"),
                }
            }
        }
    }
}

fn dense_flaw(fields: &Extra, dtype: DType) -> Option<&'static str> {
    use tensor::*;
    let is_filled = |&number: &u32| {
        let is_empty = |bytes: &bytes::Bytes| bytes.is_empty() && number != STRING_DATA;
        fields.all(number).any(|payload| !payload.bytes().is_some_and(is_empty))
    };
    let places =
        [RAW_DATA, FLOAT_DATA, INT32_DATA, STRING_DATA, INT64_DATA, DOUBLE_DATA, UINT64_DATA];
    let filled: Vec<_> = places.into_iter().filter(is_filled).collect();
    match filled[..] {
        [] => None,
        _ if is_external(fields) => Some("it has data both in the model and in another file"),
        [RAW_DATA] if dtype != DType::String => None,
        [only] if only == elements::typed_field(dtype) => None,
        _ => Some("it has data in a field that it does not use"),
    }
}

impl Model {
    /// Keeps the last of the metadata entries that share a key. Returns such a key.
    pub fn drop_repeated_metadata(&mut self) -> Option<String> {
        let (mut seen, mut repeated) = (HashSet::new(), None);
        self.extra.fields.reverse();
        self.extra.fields.retain(|field| {
            let pair = entry_of(field, model::METADATA);
            let Some(key) = pair.map(|pair| pair.string(entry::KEY)) else { return true };
            seen.insert(key.clone()) || {
                repeated = Some(key);
                false
            }
        });
        self.extra.fields.reverse();
        repeated
    }

    /// Drops the doc strings and metadata, and mends the inner names, that are not UTF-8. Returns
    /// whether there were any.
    pub fn mend_text(&mut self) -> bool {
        let mut found = drop_text(&mut self.extra, model::DOC_STRING, model::METADATA);
        found |= drop_text(&mut self.extra, model::DOMAIN, model::METADATA);
        let main = self.graph.main();
        let interface: HashSet<_> =
            main.inputs.iter().chain(&main.outputs).map(|p| p.value).collect();
        for value in (0..self.graph.values.len()).map(ValueId::new) {
            let name = &self.graph[value].name;
            if !is_utf8(name) && !interface.contains(&value) {
                self.graph.rename_value_apart(value, &lossy(name));
                found = true;
            }
        }
        let mut names = Vec::from_iter(
            [&mut self.producer_name, &mut self.producer_version].into_iter().flatten(),
        );
        for body in &mut self.graph.bodies {
            found |= drop_text(&mut body.extra, graph::DOC_STRING, graph::METADATA);
            names.push(&mut body.name);
        }
        for slot in &mut self.graph.slots {
            found |= drop_text(&mut slot.node.extra, node::DOC_STRING, node::METADATA);
            names.push(&mut slot.node.name);
        }
        for name in names.into_iter().filter(|name| !is_utf8(name)) {
            (*name, found) = (lossy(name), true);
        }
        found
    }
}

/// Whether a name stands for valid UTF-8 in the file.
pub fn is_utf8(name: &str) -> bool {
    str::from_utf8(&name::to_bytes(name)).is_ok()
}

fn lossy(name: &str) -> String {
    String::from_utf8_lossy(&name::to_bytes(name)).into_owned()
}

fn entry_of(field: &Field, number: u32) -> Option<Extra> {
    Extra::open([field.payload.bytes().filter(|_| field.number == number)?]).ok()
}

fn drop_text(extra: &mut Extra, text: u32, entries: u32) -> bool {
    let is_broken =
        |field: &Field| field.payload.bytes().is_some_and(|b| str::from_utf8(b).is_err());
    let before = extra.fields.len();
    extra.fields.retain(|field| match entry_of(field, entries) {
        Some(pair) => !pair.fields.iter().any(is_broken),
        None => field.number != text || !is_broken(field),
    });
    extra.fields.len() < before
}
