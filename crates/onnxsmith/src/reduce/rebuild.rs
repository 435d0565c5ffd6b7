//! Copies a model field by field, so that nothing comes along that is not asked for here: no doc
//! string, no metadata, no producer, and no field that onnxsmith does not know.

use std::collections::HashMap;

use onnxsmith_graph::{
    Annotation, Attribute, AttributeValue, BodyId, DeclaredSize, Function, Graph, Model, Node,
    OpsetImport, Port, StoredTensor, TensorType, Type, TypeKind, ValueId, is_default_domain,
    quote_name,
};

use crate::Tensor;

/// Operators with a small operand of floats that says how large their result is.
const SIZED_BY_FLOATS: &[&str] = &["OneHot", "Range", "Resize", "Upsample"];
/// A longer list is no shape, and no list of axes or pads.
const MOST_SIZES: usize = 16;

/// Numbers or texts in a model, which may be a secret.
pub(super) struct Data {
    /// What a message calls it, by the copy's names.
    pub(super) label: String,
    pub(super) tensor: Tensor,
    /// Whether it looks like a shape or an index, without which the model would be invalid.
    pub(super) is_structural: bool,
}

pub(super) struct Rebuild<'a> {
    /// If it is set, the new name of each old one, by its first letter.
    names: Option<HashMap<(char, String), String>>,
    /// Gives what stands in the place of some data, which comes in the same order in each copy.
    replace: &'a mut dyn FnMut(Data) -> Tensor,
    /// What was copied without being understood.
    pub(super) opaque: Vec<String>,
}

/// One graph and its copy.
struct Copy<'a> {
    old: &'a Graph,
    new: Graph,
    values: HashMap<ValueId, ValueId>,
    bodies: HashMap<BodyId, BodyId>,
}

impl<'a> Rebuild<'a> {
    pub(super) fn new(renames: bool, replace: &'a mut dyn FnMut(Data) -> Tensor) -> Rebuild<'a> {
        Rebuild { names: renames.then(HashMap::new), replace, opaque: Vec::new() }
    }

    pub(super) fn model(&mut self, model: &Model) -> Model {
        let imports = |imports: &[OpsetImport], graphs: &[&Graph]| {
            let nodes = |graph: &&Graph| graph.nodes_within(BodyId::MAIN).into_iter();
            let is_used = |domain: &str| {
                is_default_domain(domain)
                    || graphs.iter().any(|it| nodes(it).any(|id| it[id].domain == domain))
            };
            let copy = |it: &OpsetImport| OpsetImport {
                domain: it.domain.clone(),
                version: it.version,
                ..Default::default()
            };
            imports.iter().filter(|import| is_used(&import.domain)).map(copy).collect()
        };
        let graphs: Vec<_> =
            model.functions.iter().map(|it| &it.graph).chain([&model.graph]).collect();
        let graph = self.graph(&model.graph);
        let function = |function: &Function| {
            if !function.attribute_defaults.is_empty() {
                self.opaque.push(format!(
                    "the default attributes of the function {}",
                    quote_name(&function.name)
                ));
            }
            Function {
                opsets: imports(&function.opsets, &[&function.graph]),
                graph: self.graph(&function.graph),
                extra: Default::default(),
                ..function.clone()
            }
        };
        let functions = model.functions.iter().map(function).collect();
        Model {
            ir_version: model.ir_version,
            opsets: imports(&model.opsets, &graphs),
            graph,
            functions,
            ..Model::default()
        }
    }

    /// Equal names stay equal, since that may be the fault.
    fn name(&mut self, kind: char, name: &str) -> String {
        let Some(names) = self.names.as_mut().filter(|_| !name.is_empty()) else {
            return name.to_owned();
        };
        let new = format!("{kind}{}", names.len());
        names.entry((kind, name.to_owned())).or_insert(new).clone()
    }

    fn graph(&mut self, old: &Graph) -> Graph {
        let bodies = [(BodyId::MAIN, BodyId::MAIN)].into();
        let mut copy = Copy { old, new: Graph::default(), values: HashMap::new(), bodies };
        self.body(&mut copy, BodyId::MAIN);
        copy.new
    }

    fn value(&mut self, copy: &mut Copy, value: ValueId) -> ValueId {
        let old = &copy.old[value];
        let body = copy.bodies.get(&old.body).copied().unwrap_or(BodyId::MAIN);
        *copy
            .values
            .entry(value)
            .or_insert_with(|| copy.new.add_value(body, self.name('t', &old.name)))
    }

    fn body(&mut self, copy: &mut Copy, id: BodyId) -> BodyId {
        let (old, name) = (copy.old, self.name('g', &copy.old[id].name));
        let body = *copy.bodies.entry(id).or_insert_with(|| copy.new.add_body(""));
        copy.new.rename_body(body, &name);
        for port in &old[id].inputs {
            let port = self.port(copy, port);
            copy.new.add_input(port);
        }
        for weight in old.initializers(id) {
            let (value, stored) = (self.value(copy, weight), old[weight].initializer.as_ref());
            let label = format!("the weight {}", quote_name(&copy.new[value].name));
            let stored =
                self.stored(stored.expect("it is listed"), label, sets_sizes(old, Some(weight)));
            copy.new.set_initializer(value, stored);
        }
        for node in old.nodes(id) {
            let node = self.node(copy, &old[node]);
            copy.new.insert_node(body, None, node);
        }
        for port in &old[id].outputs {
            let port = self.port(copy, port);
            copy.new.add_body_output(body, port);
        }
        *copy.new.value_info_mut(body) = old.value_info(id).map(|it| self.port(copy, it)).collect();
        body
    }

    fn node(&mut self, copy: &mut Copy, node: &Node) -> Node {
        let [inputs, outputs]: [Vec<_>; 2] = [&node.inputs, &node.outputs].map(|values| {
            values.iter().map(|it| it.map(|value| self.value(copy, value))).collect()
        });
        let output = outputs.iter().flatten().next().map_or("", |&value| &copy.new[value].name);
        let owner = format!("the {} that gives {}", quote_name(&node.op_type), quote_name(output));
        let attributes =
            node.attributes.iter().map(|it| self.attribute(copy, node, it, &owner)).collect();
        let (op_type, domain, overload) =
            (node.op_type.clone(), node.domain.clone(), node.overload.clone());
        let name = self.name('n', &node.name);
        Node {
            name,
            op_type,
            domain,
            overload,
            opset: node.opset,
            inputs,
            outputs,
            attributes,
            ..Node::default()
        }
    }

    fn attribute(
        &mut self,
        copy: &mut Copy,
        node: &Node,
        attribute: &Attribute,
        owner: &str,
    ) -> Attribute {
        use AttributeValue as Value;
        let label = format!("the attribute {} of {owner}", quote_name(&attribute.name));
        let is_sizing = node.is("Upsample") || sets_sizes(copy.old, node.output(0));
        // Trees and linear models keep their weights in lists, and tokenisers their words.
        let has_data = node.is("Constant")
            || node.is("TfIdfVectorizer") && attribute.name.starts_with(['p', 'w'])
            || node.is("StringNormalizer")
            || !is_default_domain(&node.domain) && !attribute.name.ends_with("modes");
        let mut data = |tensor: Tensor| self.data(tensor, label.clone(), is_sizing);
        let value = match &attribute.value {
            Value::Float(it) if node.is("Constant") => {
                Value::Float(elements(data(Tensor::scalar(*it)))[0])
            }
            Value::String(it) if node.is("Constant") => {
                Value::String(elements(data(Tensor::scalar(it.clone()))).remove(0))
            }
            Value::Int(it) if node.is("Constant") => {
                Value::Int(elements(data(Tensor::scalar(*it)))[0])
            }
            Value::Ints(it) if node.is("Constant") => {
                Value::Ints(elements(data(Tensor::vector(it.clone()))))
            }
            Value::Floats(it) => Value::Floats(elements(data(Tensor::vector(it.clone())))),
            Value::Strings(it) if has_data => {
                Value::Strings(elements(data(Tensor::vector(it.clone()))))
            }
            Value::Tensor(it) => Value::Tensor(self.stored(it, label, is_sizing).into()),
            Value::Tensors(all) => {
                Value::Tensors(all.iter().map(|it| self.stored(it, label.clone(), false)).collect())
            }
            Value::Graph(it) => Value::Graph(self.body(copy, *it)),
            Value::Graphs(all) => {
                Value::Graphs(all.iter().map(|&it| self.body(copy, it)).collect())
            }
            Value::Type(it) => Value::Type(self.declared(it).into()),
            Value::Types(all) => Value::Types(all.iter().map(|it| self.declared(it)).collect()),
            Value::SparseTensor(_) | Value::Reference(_) | Value::Other => {
                self.opaque.push(format!("{label}, with any doc string"));
                return attribute.clone();
            }
            plain => plain.clone(),
        };
        Attribute::new(&attribute.name, value)
    }

    fn stored(&mut self, stored: &StoredTensor, label: String, is_sizing: bool) -> StoredTensor {
        match stored.tensor() {
            Ok(tensor) => StoredTensor::new(self.data(tensor.clone(), label, is_sizing)),
            Err(_) => {
                self.opaque.push(format!("{label}, which cannot be read"));
                stored.clone()
            }
        }
    }

    fn data(&mut self, tensor: Tensor, label: String, is_sizing: bool) -> Tensor {
        let is_index = tensor.dtype().is_integer() && tensor.dtype().bits() >= Some(32);
        let is_structural =
            (is_sizing || is_index) && tensor.len() <= MOST_SIZES && tensor.rank() <= 1;
        (self.replace)(Data { label, tensor, is_structural })
    }

    fn port(&mut self, copy: &mut Copy, port: &Port) -> Port {
        let declared = port.annotation.declared.as_ref().map(|it| self.declared(it));
        Port {
            value: self.value(copy, port.value),
            annotation: Annotation { declared, ..Default::default() },
        }
    }

    fn declared(&mut self, declared: &Type) -> Type {
        let kind = match &declared.kind {
            TypeKind::Tensor(it) => TypeKind::Tensor(self.tensor_type(it)),
            TypeKind::SparseTensor(it) => TypeKind::SparseTensor(self.tensor_type(it)),
            TypeKind::Sequence(it) => TypeKind::Sequence(self.declared(it).into()),
            TypeKind::Optional(it) => TypeKind::Optional(self.declared(it).into()),
            TypeKind::Map { key, value } => {
                TypeKind::Map { key: *key, value: self.declared(value).into() }
            }
            TypeKind::Other => TypeKind::Other,
        };
        Type { kind, ..Type::default() }
    }

    fn tensor_type(&mut self, declared: &TensorType) -> TensorType {
        let mut size = |size: &DeclaredSize| match size {
            DeclaredSize::Named(name) => DeclaredSize::Named(self.name('d', name)),
            other => other.clone(),
        };
        let shape = declared
            .shape
            .as_ref()
            .map(|it| it.iter().map(|axis| size(&axis.size).into()).collect());
        TensorType { element: declared.element, shape, ..TensorType::default() }
    }
}

fn elements<T: crate::Element + Clone>(tensor: Tensor) -> Vec<T> {
    tensor.as_slice().expect("a replacement has the same type").to_vec()
}

fn sets_sizes(graph: &Graph, value: Option<ValueId>) -> bool {
    let mut readers = value.into_iter().flat_map(|value| graph.consumers(value));
    readers.any(|id| graph[id].is_any(SIZED_BY_FLOATS))
}
