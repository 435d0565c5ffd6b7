//! From half precision to single, in which everything can be computed.

use onnxsmith_graph::{AttributeValue, BodyId, Graph, Node, Origin, Type, TypeKind, Use, ValueId};
use onnxsmith_ops::Facts;
use onnxsmith_tensor::DType;

use super::retype::retype;

fn is_half(dtype: DType) -> bool {
    matches!(dtype, DType::F16 | DType::BF16)
}

fn is_half_code(code: impl Into<i64>) -> bool {
    DType::from_code(code.into()).is_some_and(is_half)
}

/// Computes in float32 what was float16 or bfloat16. `converts_io` includes the inputs and outputs.
pub fn widen(graph: &mut Graph, opset: i64, converts_io: bool) {
    let facts = Facts::of(graph);
    for id in graph.nodes_within(BodyId::MAIN) {
        // A Constant is treated like a weight, and the bits of a BitCast are not numbers.
        if !graph[id].is("Constant") && !graph[id].is("BitCast") {
            graph.amend_node(id, widened(graph[id].clone()));
        }
    }
    let changes = |&value: &ValueId| {
        let follows = match graph[value].origin {
            Origin::Node(id) => !graph[id].is("Constant") && !graph[id].is("BitCast"),
            Origin::Input => converts_io || graph[value].body != BodyId::MAIN,
            _ => false,
        };
        follows && facts[value].dtype.is_some_and(is_half)
    };
    let types = graph.values().filter(changes).map(|value| (value, DType::F32)).collect();
    let main = graph.main();
    let interface = if converts_io { 0 } else { main.inputs.len() + main.outputs.len() };
    for body in graph.all_bodies() {
        let kept = if body == BodyId::MAIN { interface } else { 0 };
        let annotations = graph.annotations_mut(body).skip(kept);
        annotations.filter_map(|it| it.declared.as_mut()).for_each(widen_type);
    }
    let nodes = graph.nodes_within(BodyId::MAIN);
    let bit_casts: Vec<_> = nodes.into_iter().filter(|&id| graph[id].is("BitCast")).collect();
    retype(graph, &facts, opset, types, |used, old| match used {
        Use::Output(BodyId::MAIN, _) if !converts_io => Some(old),
        Use::Input(id, _) if bit_casts.contains(&id) => Some(old),
        _ => Some(if is_half(old) { DType::F32 } else { old }),
    });
}

fn widened(mut node: Node) -> Node {
    const TYPES: [&str; 6] =
        ["to", "dtype", "output_dtype", "output_datatype", "precision", "softmax_precision"];
    for attribute in &mut node.attributes {
        match &mut attribute.value {
            AttributeValue::Int(code)
                if TYPES.contains(&&*attribute.name) && is_half_code(*code) =>
            {
                attribute.value = DType::F32.into();
            }
            AttributeValue::Tensor(stored) => {
                let half = stored.tensor().ok().filter(|tensor| is_half(tensor.dtype()));
                if let Some(Ok(wide)) = half.map(|tensor| tensor.cast(DType::F32)) {
                    attribute.value = wide.into();
                }
            }
            AttributeValue::Type(declared) => widen_type(declared),
            _ => {}
        }
    }
    node
}

fn widen_type(declared: &mut Type) {
    match &mut declared.kind {
        TypeKind::Tensor(tensor) if tensor.element.is_some_and(is_half_code) => {
            tensor.element = Some(DType::F32.code());
        }
        TypeKind::Sequence(inner)
        | TypeKind::Optional(inner)
        | TypeKind::Map { value: inner, .. } => {
            widen_type(inner);
        }
        _ => {}
    }
}
