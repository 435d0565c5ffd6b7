//! From a `ModelProto` to a [`Model`].

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;

use super::schema::{function, graph, model, node, opset, sparse_tensor, tensor, value_info};
use super::wire::WireError;
use super::{elements, types};
use crate::assemble::Assembler;
use crate::files::external::WeightFiles;
use crate::stored::Source;
use crate::{Annotation, BodyId, Extra, Function, Model, Node, OpsetImport, StoredTensor, name};

type Result<T> = std::result::Result<T, WireError>;

pub(crate) fn model(mut fields: Extra, files: WeightFiles) -> Result<Model> {
    let files = Arc::new(files);
    let mut decoder = Decoder::new(&files);
    decoder.body(Extra::open(&fields.take_list(model::GRAPH))?)?;
    let mut has_external_data = decoder.saw_external_data;
    let (mut functions, mut places) = (Vec::new(), decoder.places);
    for bytes in fields.take_list(model::FUNCTION) {
        let mut decoder = Decoder::new(&files);
        let function = decoder.function(Extra::open([&bytes])?)?;
        has_external_data |= decoder.saw_external_data;
        places.append(&mut decoder.places);
        functions.push(Function { graph: decoder.assembler.finish(), ..function });
    }
    let mut model = Model {
        ir_version: fields.take_int(model::IR_VERSION),
        opsets: opsets(&fields.take_list(model::OPSET_IMPORT))?,
        producer_name: fields.take_string(model::PRODUCER_NAME),
        producer_version: fields.take_string(model::PRODUCER_VERSION),
        graph: decoder.assembler.finish(),
        functions,
        extra: fields.rest(),
    };
    model.graph.has_external_data = has_external_data;
    model.graph.weights_files = places.into_iter().collect();
    model.stamp_nodes();
    Ok(model)
}

fn opsets(messages: &[Bytes]) -> Result<Vec<OpsetImport>> {
    let import = |bytes| {
        let mut fields = Extra::open([bytes])?;
        let version = fields.take_int(opset::VERSION).unwrap_or_else(|| {
            fields.mark_absent(opset::VERSION);
            0
        });
        Ok(OpsetImport { domain: fields.take_name(opset::DOMAIN), version, extra: fields.rest() })
    };
    messages.iter().map(import).collect()
}

fn port(bytes: &Bytes) -> Result<(String, Annotation)> {
    let mut fields = Extra::open([bytes])?;
    let pieces = fields.take_list(value_info::TYPE);
    let declared = (!pieces.is_empty()).then(|| types::decode(&pieces, 0)).transpose()?;
    Ok((fields.take_name(value_info::NAME), Annotation { declared, extra: fields.rest() }))
}

fn take_names(fields: &mut Extra, number: u32) -> impl Iterator<Item = String> + use<> {
    fields.take_list(number).into_iter().map(|bytes| name::from_bytes(&bytes))
}

/// Reads the main graph or one function.
pub(super) struct Decoder {
    pub(super) assembler: Assembler,
    files: Arc<WeightFiles>,
    saw_external_data: bool,
    /// Of the weights files.
    places: BTreeSet<PathBuf>,
}

impl Decoder {
    fn new(files: &Arc<WeightFiles>) -> Decoder {
        Decoder {
            assembler: Assembler::default(),
            files: files.clone(),
            saw_external_data: false,
            places: BTreeSet::new(),
        }
    }

    pub(super) fn tensor(&mut self, fields: Extra) -> StoredTensor {
        self.saw_external_data |= elements::is_external(&fields);
        self.places.extend(self.files.places(&fields));
        StoredTensor::from_source(Source::Dense(fields, self.files.clone()))
    }

    pub(super) fn sparse_tensor(&self, fields: Extra) -> StoredTensor {
        StoredTensor::from_source(Source::Sparse(fields, self.files.clone()))
    }

    pub(super) fn body(&mut self, mut fields: Extra) -> Result<BodyId> {
        self.assembler.open_body();
        self.ports(&fields.take_list(graph::INPUT), Assembler::add_input)?;
        for bytes in fields.take_list(graph::INITIALIZER) {
            let mut dense = Extra::open([&bytes])?;
            let (name, tensor) = (dense.take_name(tensor::NAME), self.tensor(dense));
            self.assembler.add_initializer(name, tensor);
        }
        for bytes in fields.take_list(graph::SPARSE_INITIALIZER) {
            let sparse = Extra::open([&bytes])?;
            let name = Extra::open(sparse.list(sparse_tensor::VALUES))?.string(tensor::NAME);
            let tensor = self.sparse_tensor(sparse);
            self.saw_external_data |= tensor.is_external();
            self.assembler.add_initializer(name, tensor);
        }
        self.nodes(&fields.take_list(graph::NODE))?;
        self.ports(&fields.take_list(graph::OUTPUT), Assembler::add_output)?;
        self.ports(&fields.take_list(graph::VALUE_INFO), Assembler::add_value_info)?;
        Ok(self.assembler.close_body(fields.take_name(graph::NAME), fields.rest()))
    }

    fn ports(&mut self, list: &[Bytes], add: fn(&mut Assembler, String, Annotation)) -> Result<()> {
        for bytes in list {
            let (name, annotation) = port(bytes)?;
            add(&mut self.assembler, name, annotation);
        }
        Ok(())
    }

    fn nodes(&mut self, messages: &[Bytes]) -> Result<()> {
        let mut outputs = Vec::with_capacity(messages.len());
        for bytes in messages {
            let names = take_names(&mut Extra::open([bytes])?, node::OUTPUT);
            let announce = |name: String| (!name.is_empty()).then(|| self.assembler.announce(name));
            outputs.push(names.map(announce).collect());
        }
        for (bytes, outputs) in messages.iter().zip(outputs) {
            let mut fields = Extra::open([bytes])?;
            fields.take_list(node::OUTPUT);
            let resolve = |name: String| (!name.is_empty()).then(|| self.assembler.resolve(name));
            let node = Node {
                stands_for: None,
                name: fields.take_name(node::NAME),
                op_type: fields.take_name(node::OP_TYPE),
                domain: fields.take_name(node::DOMAIN),
                overload: fields.take_name(node::OVERLOAD),
                opset: None,
                inputs: take_names(&mut fields, node::INPUT).map(resolve).collect(),
                outputs,
                attributes: self.attributes(&fields.take_list(node::ATTRIBUTE))?,
                extra: fields.rest(),
            };
            self.assembler.add_node(node);
        }
        Ok(())
    }

    /// All of a function but its graph, which is left in the assembler.
    fn function(&mut self, mut fields: Extra) -> Result<Function> {
        self.assembler.open_body();
        for name in take_names(&mut fields, function::INPUT) {
            self.assembler.add_input(name, Annotation::default());
        }
        self.nodes(&fields.take_list(function::NODE))?;
        for name in take_names(&mut fields, function::OUTPUT) {
            self.assembler.add_output(name, Annotation::default());
        }
        self.ports(&fields.take_list(function::VALUE_INFO), Assembler::add_value_info)?;
        Ok(Function {
            name: fields.take_name(function::NAME),
            domain: fields.take_name(function::DOMAIN),
            overload: fields.take_name(function::OVERLOAD),
            opsets: opsets(&fields.take_list(function::OPSET_IMPORT))?,
            attribute_names: take_names(&mut fields, function::ATTRIBUTE_NAME).collect(),
            attribute_defaults: self.attributes(&fields.take_list(function::ATTRIBUTE_DEFAULT))?,
            extra: fields.rest(),
            ..Function::default()
        })
    }
}
