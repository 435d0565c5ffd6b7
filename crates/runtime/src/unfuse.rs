//! Opens the operators that other runtimes have fused, so that planning sees their parts.

use onnxsmith_graph::{BodyId, DeclaredSize, Model, Node, ValueId};
use onnxsmith_ops::operators::{
    Binary, DequantizeLinear, Granularity, MatMul, QLinearConv, QuantizeLinear,
};
use onnxsmith_ops::{Builder, Fault, NEWEST_OPSET, Operands, Result, fault};
use onnxsmith_rewrite::{Finding, Goal, Pass, Rule, Scope, Site, settle};
use onnxsmith_tensor::DType;

/// Their first expansion holds for inputs of any size, and consists of steps that have kernels.
const EXPANDED: &[&str] = &[
    "BiasGelu",
    "DequantizeLinear",
    "DynamicQuantizeMatMul",
    "FastGelu",
    "FusedConv",
    "FusedGemm",
    "FusedMatMul",
    "Gelu",
    "MatMulIntegerToFloat",
    "NhwcConv",
    "QLinearAdd",
    "QLinearAveragePool",
    "QLinearConcat",
    "QLinearConv",
    "QLinearGlobalAveragePool",
    "QLinearLeakyRelu",
    "QLinearMul",
    "QLinearSigmoid",
    "QLinearSoftmax",
    "QuantizeLinear",
    "QuickGelu",
    "SkipLayerNormalization",
];

static RULE: Rule = Rule { name: "unfuse", scope: Scope::Always, manual: "", elsewhere: &[], find };

type Opening = fn(&Site, &mut Builder, &Operands<ValueId>) -> Result<Vec<ValueId>>;

fn opening(node: &Node) -> Option<Opening> {
    let is_foreign = node.domain == "com.microsoft";
    // The formulas for a cache assume that it is not empty.
    let lacks = |first: usize| {
        node.inputs.iter().skip(first).all(Option::is_none) && node.outputs.len() == 1
    };
    match &*node.op_type {
        name if is_foreign && EXPANDED.contains(&name) => Some(expand),
        "Attention" if lacks(4) => Some(expand),
        "MultiHeadAttention" if lacks(6) => Some(expand),
        "QLinearConv" | "QLinearMatMul" => Some(on_floats),
        _ => None,
    }
}

/// The model's nodes must be sorted and checked. Its inputs' axes may lose their names.
pub fn unfuse(model: &mut Model) {
    let graph = &model.graph;
    if graph.nodes(BodyId::MAIN).all(|node| opening(&graph[node]).is_none()) {
        return;
    }
    // Axes of one name may have different sizes in a run, so no formula may rely on the names.
    let declared = graph.main().inputs.clone();
    for (index, port) in declared.iter().enumerate() {
        let Some(mut tensor) = port.annotation.tensor_type().cloned() else { continue };
        for axis in tensor.shape.iter_mut().flatten() {
            if let DeclaredSize::Named(name) = &mut axis.size {
                name.clear();
            }
        }
        model.graph.input_annotation_mut(BodyId::MAIN, index).declare(tensor);
    }
    settle(model, &[&RULE], &Goal::bare(NEWEST_OPSET), Pass::All);
}

fn find(site: &Site) -> Option<Finding> {
    let call = site.valid_call().filter(|_| site.graph.body_of(site.id) == BodyId::MAIN)?;
    let edit = match earlier_twin(site) {
        Some(twin) => site.replace(|_| Ok(vec![twin])),
        None => {
            let open = opening(site.node).or(site.node.is("MaxPool").then_some(pool_on_floats))?;
            site.replace(|b| {
                let operands = b.operands(call);
                open(site, b, &operands)
            })
        }
    };
    edit.ok().map(Finding::tidy)
}

/// The result of the same DequantizeLinear, which opening an earlier node has made. With one reader,
/// a quantised tensor can stay in floats.
fn earlier_twin(site: &Site) -> Option<ValueId> {
    let Site { graph, node, id, .. } = *site;
    let bytes =
        node.input(0).filter(|_| node.is("DequantizeLinear") && node.stands_for.is_some())?;
    let is_twin = |other: &Node| {
        other.is("DequantizeLinear")
            && other.stands_for.is_some()
            && (&other.inputs, &other.attributes) == (&node.inputs, &node.attributes)
    };
    let twin = graph.consumers(bytes).find(|&other| other < id && is_twin(&graph[other]))?;
    graph[twin].output(0).filter(|_| node.output(0).is_some_and(|it| !site.is_known_by_name(it)))
}

fn stays() -> Fault {
    fault!(Unsupported, "the node stays as it is")
}

fn expand(site: &Site, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
    // Other floats have no kernels, and narrow ones would be rounded after each part.
    let is_other_float = |&input: &ValueId| {
        matches!(b.fact(input).dtype, Some(DType::F16 | DType::BF16 | DType::F64))
    };
    if inputs.0.iter().flatten().any(is_other_float) {
        return Err(stays());
    }
    site.valid_call().ok_or_else(stays)?.operator.build(Some(0), b, inputs)
}

/// QLinearConv or QLinearMatMul with constant weights, between DequantizeLinear and QuantizeLinear.
fn on_floats(site: &Site, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
    let conv = site.valid_call().and_then(|call| call.get::<QLinearConv>());
    let is_plain = (1..8).all(|index| b.fact(inputs[index]).tensor().is_some())
        && [1, 2, 6, 7].iter().all(|&index| b.fact(inputs[index]).fixed_len() == Some(1))
        && [1, 4, 6].iter().all(|&index| b.fact(inputs[index]).dtype == Some(DType::F32))
        && [2, 5, 7]
            .iter()
            .all(|&index| matches!(b.fact(inputs[index]).dtype, Some(DType::U8 | DType::I8)))
        && (conv.is_some() || b.fact(inputs[3]).rank()? == 2);
    if !is_plain {
        return Err(stays());
    }
    let along = |axis| DequantizeLinear { granularity: Granularity::Slices { axis }, output: None };
    let x = b.add(DequantizeLinear::default(), [inputs[0], inputs[1], inputs[2]])?;
    let weights = b.add(along(conv.is_none().into()), [inputs[3], inputs[4], inputs[5]])?;
    let mut operands = Operands::from([x, weights]);
    if let Some(&bias) = inputs.get(8) {
        let factors = [b.cast(bias, DType::F32)?, b.add(Binary::MUL, [inputs[1], inputs[4]])?];
        operands = operands.with(2, Some(b.add(Binary::MUL, factors)?));
    }
    let y = match conv {
        Some(QLinearConv { conv }) => b.add(conv.clone(), operands)?,
        None => b.add(MatMul, operands)?,
    };
    b.add_all(QuantizeLinear::default(), [y, inputs[6], inputs[7]])
}

/// The largest of the bytes that an opened node gives is that of their floats.
fn pool_on_floats(
    site: &Site,
    b: &mut Builder,
    inputs: &Operands<ValueId>,
) -> Result<Vec<ValueId>> {
    let source = site.graph.producer(inputs[0]).map(|node| &site.graph[node]);
    let source = source.filter(|node| node.is("QuantizeLinear") && node.stands_for.is_some());
    let (scale, zero) =
        source.and_then(|node| node.input(1).zip(node.input(2))).ok_or_else(stays)?;
    let step = site.facts[scale].tensor().and_then(|scale| scale.as_slice::<f32>().ok());
    if !matches!(step, Some([1e-15..1e15])) || site.node.outputs.len() > 1 {
        return Err(stays());
    }
    let floats = b.add(DequantizeLinear::default(), [inputs[0], scale, zero])?;
    let pooled = site.valid_call().ok_or_else(stays)?.operator.build(None, b, &[floats].into())?;
    b.add_all(QuantizeLinear::default(), [pooled[0], scale, zero])
}
