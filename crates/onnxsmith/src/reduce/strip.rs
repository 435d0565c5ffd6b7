//! Takes out of a model what its owner may not want to publish, as far as it still fails.

use std::collections::{BTreeSet, HashSet};

use fastrand::Rng;
use onnxsmith_graph::{BodyId, Graph, is_default_domain, quote_name};
use onnxsmith_ops::{Interval, Signature, show_shape};

use super::Judge;
use super::rebuild::{Data, Rebuild};
use crate::{DType, Error, ErrorKind, Model, Tensor};

/// Something that can be replaced.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Secret {
    Names,
    /// By its place in the order of a [`Rebuild`].
    Data(usize),
}

/// The model with other weights and names and without any other text, of which `fails` said that
/// it still does; and a line for each thing that is left of the original.
pub fn strip(model: &Model, fails: Judge) -> Result<(Model, Vec<String>), Error> {
    let mut secrets = vec![Secret::Names];
    let mut places = 0..;
    Rebuild::new(false, &mut |data| {
        let place = places.next().expect("the range is endless");
        secrets.extend((!data.is_structural).then_some(Secret::Data(place)));
        data.tensor
    })
    .model(&model.0);

    let (mut gone, mut best) = (HashSet::new(), None);
    let mut pending = vec![&secrets[..]];
    while let Some(group) = pending.pop() {
        let tried: HashSet<_> = gone.iter().chain(group).copied().collect();
        let candidate = without(model, &tried);
        if fails(&candidate.0)? {
            (gone, best) = (tried, Some(candidate));
            continue;
        }
        if best.is_none() {
            let plain = without(model, &gone);
            if !fails(&plain.0)? {
                let cause = "it cannot be stripped, as the failure depends on metadata or on how the file is encoded";
                return Err(Error::new(ErrorKind::Run, cause));
            }
            best = Some(plain);
        }
        if group.len() > 1 {
            let (front, back) = group.split_at(group.len() / 2);
            pending.extend([back, front]);
        }
    }
    Ok(best.expect("the first group sets it"))
}

/// A copy without the secrets, and what is left in it.
fn without(model: &Model, secrets: &HashSet<Secret>) -> (Model, Vec<String>) {
    let renames = secrets.contains(&Secret::Names);
    let mut left =
        Vec::from_iter((!renames).then(|| "the names, as the failure depends on them".to_owned()));
    let (mut places, mut structural) = (0.., Vec::new());
    let mut replace = |Data { label, tensor, is_structural }| {
        let place = places.next().expect("the range is endless");
        if tensor.is_empty() {
            return tensor;
        }
        match secrets.contains(&Secret::Data(place)).then(|| made_up(&tensor, place as u64)) {
            Some(Some(other)) => return other,
            Some(None) => left.push(format!("{label}, whose type cannot be made up")),
            None if is_structural => {
                structural.push(show_shape(&tensor.to_vec::<f64>().unwrap_or_default()))
            }
            None => left.push(format!("{label}, as the failure depends on its values")),
        }
        tensor
    };
    let mut rebuild = Rebuild::new(renames, &mut replace);
    let copy = rebuild.model(&model.0);
    let opaque = rebuild.opaque;
    left.extend(opaque);
    if !structural.is_empty() {
        let lists = Vec::from_iter(BTreeSet::from_iter(structural)).join(" ");
        left.push(format!("the short lists that hold shapes, axes, scales or indices: {lists}"));
    }
    left.extend(
        copy.functions
            .iter()
            .map(|it| [&*it.domain, &it.name, &it.overload].join(" "))
            .map(|name| format!("the name of the function {}", quote_name(name.trim()))),
    );
    let graphs = copy.functions.iter().map(|function| &function.graph).chain([&copy.graph]);
    left.extend(BTreeSet::from_iter(graphs.flat_map(uncommon_operators)));
    (Model(copy), left)
}

/// What operators say whose names or attributes are not just those of the standard.
fn uncommon_operators(graph: &Graph) -> Vec<String> {
    let mut found = Vec::new();
    for node in graph.nodes_within(BodyId::MAIN).into_iter().map(|id| &graph[id]) {
        // The standard allows any attribute whose name starts with two underscores.
        let has_own_words = node.is("RegexFullMatch")
            || node.is("TfIdfVectorizer")
            || node.attributes.iter().any(|it| it.name.starts_with("__"));
        let is_standard = Signature::of(node).is_ok_and(|it| it.check_form(node).is_ok());
        if !is_default_domain(&node.domain) || !is_standard || has_own_words {
            let name = format!("{}.{}", node.domain, node.op_type);
            let name = quote_name(name.trim_start_matches('.'));
            found.push(format!("the name of the operator {name}, and its attributes' names, integers, texts and single floats"));
        }
    }
    found
}

/// Other elements of the same type. Floats are positive, so that they can be variances and scales.
fn made_up(tensor: &Tensor, seed: u64) -> Option<Tensor> {
    let (dtype, shape, mut random) = (tensor.dtype(), tensor.shape(), Rng::with_seed(seed));
    let elements = 0..tensor.len();
    let numbers = if dtype == DType::String {
        return Tensor::new(
            shape,
            elements.map(|index| format!("s{index}").into_bytes()).collect(),
        )
        .ok();
    } else if dtype.is_float() {
        Tensor::new(shape, elements.map(|_| 0.1 + 0.9 * random.f32()).collect())
    } else {
        // Wide integers may be indices, which must stay in range.
        let own = Interval::of(tensor).filter(|_| dtype.bits() >= Some(32));
        let (low, high) = match own {
            Some(own) => (0, own.max.max(0.0) as i128),
            None => dtype.integer_range().or((dtype == DType::Bool).then_some((0, 1)))?,
        };
        Tensor::new(shape, elements.map(|_| random.i128(low..=high) as i64).collect())
    };
    numbers.and_then(|numbers| numbers.cast(dtype)).ok()
}
