//! Which module of the user's program a node is in.

use onnxsmith_graph::{Graph, NodeId};

/// Deeper scopes would be frames with nothing in them but frames.
const MOST_LEVELS: usize = 12;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Scope {
    pub(crate) name: String,
    pub(crate) class: Option<String>,
}

impl Scope {
    fn named(name: &str) -> Scope {
        Scope { name: name.to_owned(), class: None }
    }
}

/// Outermost first. `None` if nothing tells, which is not the same as being at the top.
pub(crate) fn path_of(graph: &Graph, id: NodeId) -> Option<Vec<Scope>> {
    let node = &graph[id];
    let output = node.outputs.iter().flatten().next().map(|&value| &graph[value].name);
    let mut path = (node.module().as_deref().map(of_module))
        .or_else(|| of_namespace(&node.metadata("namespace")?))
        .or_else(|| of_name(&node.name))
        .or_else(|| of_name(output?))?;
    path.truncate(MOST_LEVELS);
    Some(path)
}

/// `layer1.0.conv1`. An index stays with its list.
fn of_module(module: &str) -> Vec<Scope> {
    let mut path: Vec<Scope> = Vec::new();
    for part in module.split('.') {
        match path.last_mut().filter(|_| part.parse::<usize>().is_ok()) {
            Some(list) => list.name.extend([".", part]),
            None => path.push(Scope::named(part)),
        }
    }
    path
}

/// PyTorch's `: Net/encoder: nn.Encoder/encoder.layers.3: nn.Layer/add_7: aten.add.Tensor`.
fn of_namespace(namespace: &str) -> Option<Vec<Scope>> {
    if namespace.contains("_empty_nn_module_stack_from_metadata_hook") {
        return None;
    }
    let (mut path, mut outer) = (Vec::new(), "");
    for part in namespace.rsplit_once('/')?.0.split('/') {
        let (whole, class) = part.split_once(": ")?;
        let name = whole.strip_prefix(outer).and_then(|it| it.strip_prefix('.')).unwrap_or(whole);
        let class = class.rsplit('.').next().map(str::to_owned);
        path.extend((!name.is_empty()).then(|| Scope { name: name.to_owned(), class }));
        outer = whole;
    }
    Some(path)
}

/// `/encoder/layer.3/attn/MatMul`. TensorFlow joins the names of fused nodes with `;`.
fn of_name(name: &str) -> Option<Vec<Scope>> {
    let scopes = name.split(';').next()?.rsplit_once('/')?.0;
    Some(scopes.split('/').filter(|part| !part.is_empty()).map(Scope::named).collect())
}

pub(crate) fn shared<'a>(a: &'a [Scope], b: &[Scope]) -> &'a [Scope] {
    &a[..a.iter().zip(b).take_while(|(a, b)| a == b).count()]
}

/// Gives each node without a path the one that its neighbours share. Optimisers leave such nodes,
/// and at the top each would cut the module around it in two. Sources come before their readers.
pub(crate) fn complete(paths: &[Option<Vec<Scope>>], sources: &[Vec<usize>]) -> Vec<Vec<Scope>> {
    fn narrow<'a>(known: Option<&'a [Scope]>, more: Option<&'a [Scope]>) -> Option<&'a [Scope]> {
        known.zip(more).map(|(a, b)| shared(a, b)).or(known).or(more)
    }
    let mut above: Vec<_> = paths.iter().map(Option::as_deref).collect();
    let mut below = above.clone();
    for node in (0..paths.len()).filter(|&node| paths[node].is_none()) {
        above[node] = sources[node].iter().map(|&source| above[source]).fold(None, narrow);
    }
    for node in (0..paths.len()).rev() {
        for &source in sources[node].iter().filter(|&&source| paths[source].is_none()) {
            below[source] = narrow(below[source], below[node]);
        }
    }
    above.into_iter().zip(below).map(|(a, b)| narrow(a, b).unwrap_or_default().to_vec()).collect()
}
