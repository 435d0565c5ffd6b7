use onnxsmith_ops::AnyOperator;
use onnxsmith_ops::operators::{Concat, Gemm, Split};

use crate::simplify::layer::Layer;
use crate::simplify::rules::prelude::*;

pub(super) static RULE: Simplification = Simplification {
    name: "parallel-products",
    manual: "\
Products of one tensor with several constant matrices, such as the queries, keys and values of
attention, become one product and a Split.",
    fuses: true,
    find,
};

/// A product with constant weights of its own, and the node that gives its result.
struct Product {
    layer: Layer,
    last: NodeId,
    /// The axis of the weights along which the outputs lie.
    axis: i64,
}

impl Product {
    /// The product that begins at a node, with the Add that is its bias.
    fn from(spot: &Spot, first: NodeId) -> Option<Product> {
        let ending_at =
            |last: NodeId| Some((Layer::giving(spot, spot.graph[last].output(0)?)?, last));
        let addition = spot.graph.sole_consumer(spot.graph[first].output(0)?);
        let with_bias = addition.filter(|&node| spot.graph[node].is("Add")).and_then(ending_at);
        let is_own =
            |(layer, _): &(Layer, _)| spot.graph.sole_consumer(layer.weights()) == Some(first);
        let (layer, last) = with_bias.filter(is_own).or_else(|| ending_at(first).filter(is_own))?;
        spot.facts[layer.weights()].tensor()?;
        let axis = match layer.call.get::<Gemm>() {
            Some(gemm) => {
                (gemm.alpha == 1.0 && !gemm.transpose_a).then_some(i64::from(!gemm.transpose_b))
            }
            None => layer.is_matmul().then_some(1),
        }?;
        Some(Product { layer, last, axis })
    }
}

fn find(spot: &Spot) -> Option<Step> {
    let is_product = |&node: &NodeId| spot.graph[node].is("MatMul") || spot.graph[node].is("Gemm");
    let producers = spot.node.inputs.iter().flatten().filter_map(|&it| spot.graph.producer(it));
    let first = std::iter::once(spot.id)
        .chain(producers.filter(|_| spot.node.is("Add")))
        .find(is_product)?;
    let own = Product::from(spot, first).filter(|own| own.last == spot.id)?;
    let (x, axis) = (own.layer.call.value(0)?, own.axis);
    let mut products: Vec<_> =
        (spot.siblings(x)?.filter(|&node| node != first && is_product(&node)))
            .filter_map(|node| Product::from(spot, node))
            .filter(|other| other.axis == axis && spot.is_ahead(other.last))
            .collect();
    let later: Vec<_> = products.iter().map(|product| product.last).collect();
    products.insert(0, own);

    // The weights are only copied once the merge is known to pay.
    let has_bias = products.iter().any(|product| product.layer.bias.is_some());
    let nodes = |product: &Product| 1 + usize::from(spot.graph[product.last].is("Add"));
    let needed = 2 + usize::from(has_bias && products[0].layer.is_matmul());
    (products.iter().map(nodes).sum::<usize>() > needed).then_some(())?;
    let last_axis = spot.dims(x).map_or(-1, |dims| dims.len() as i64 - 1);
    spot.rewrite_with(&later, Gain::Some, |b| {
        let layers = || products.iter().map(|product| &product.layer);
        let tensor = |value: ValueId| spot.facts[value].tensor().map(Tensor::for_one_use);
        let dtype = b.fact(x).known_dtype()?;
        let zeros = |layer: &Layer| Tensor::vector(vec![0f32; layer.channels]).cast(dtype).ok();
        let biases = layers().map(|layer| layer.bias.map_or_else(|| zeros(layer), tensor));
        let bias = has_bias.then(|| joined(biases.collect(), 0)).transpose()?;
        let weights = b.constant(joined(layers().map(|it| tensor(it.weights())).collect(), axis)?);
        let y = products[0].layer.rebuild(b, weights, bias)?;
        let sizes = b.ints(&layers().map(|layer| layer.channels as i64).collect::<Vec<_>>());
        b.add_all(Split::new(last_axis, products.len()), [y, sizes])
    })
}

fn joined(parts: Vec<Option<Tensor>>, axis: i64) -> Result<Tensor> {
    ensure!(parts.iter().all(Option::is_some), Undecided, "it needs constants");
    let concat: &dyn AnyOperator = &Concat { axis };
    Ok(concat.fold(&Operands(parts))?.remove(0))
}
