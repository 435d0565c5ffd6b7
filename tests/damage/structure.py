"""Damage to a model's structure that leaves one sensible reading. Each function works in place."""

from onnx import TensorProto, helper

from .layers import port


def graphs_of(graph):
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from graphs_of(attribute.g)


def pick(rng, items):
    items = list(items)
    return items[rng.integers(len(items))] if items else None


def any_graph(model, rng):
    return pick(rng, graphs_of(model.graph))


def any_node(model, rng, keep=lambda node: True):
    nodes = (node for graph in graphs_of(model.graph) for node in graph.node)
    return pick(rng, filter(keep, nodes))


def shuffle_nodes(model, rng):
    for graph in list(graphs_of(model.graph))[::-1]:
        nodes = list(graph.node)
        del graph.node[:]
        graph.node.extend(nodes[index] for index in rng.permutation(len(nodes)))


def work_in_place(model, rng):
    """Activations reuse the name of their input, as Caffe's do."""
    for graph in graphs_of(model.graph):
        for node in graph.node:
            if node.op_type == "Tanh" and rng.random() < 0.7:
                for reader in graph.node:
                    reader.output[:] = [
                        node.output[0] if name == node.input[0] else name for name in reader.output
                    ]
                node.input[0] = node.output[0]


def repeat_node_names(model, rng):
    for node in any_graph(model, rng).node:
        node.name = "layer"


def repeat_a_weight(model, rng):
    model.graph.initializer.extend(model.graph.initializer[:1])


def repeat_an_input(model, rng):
    model.graph.input.append(model.graph.input[0])


def repeat_an_attribute(model, rng):
    if node := any_node(model, rng, lambda it: it.attribute and not it.attribute[0].HasField("g")):
        node.attribute.append(node.attribute[0])


def repeat_metadata(model, rng):
    for value in "ab":
        model.metadata_props.add(key="author", value=value)


def drop_imports(model, rng):
    del model.opset_import[:]


def drop_graph_names(model, rng):
    for graph in graphs_of(model.graph):
        graph.name = ""


def drop_output_type(model, rng):
    output = model.graph.output[0]
    match rng.integers(3):
        case 0:
            output.ClearField("type")
        case 1:
            output.type.tensor_type.ClearField("shape")
        case 2:
            output.type.tensor_type.elem_type = TensorProto.UNDEFINED


def drop_attribute_types(model, rng):
    if node := any_node(model, rng, lambda it: it.attribute):
        for attribute in node.attribute:
            attribute.ClearField("type")


def set_ir_version(model, rng):
    model.ir_version = int(rng.choice([0, 2, 3, 99]))


def spell_the_domain(model, rng):
    any_node(model, rng).domain = "ai.onnx"


def write_minus_one(model, rng):
    for graph in graphs_of(model.graph):
        for value in [*graph.input, *graph.output]:
            for dim in value.type.tensor_type.shape.dim:
                if dim.dim_param:
                    dim.dim_value = -1


def leave_stale_value_info(model, rng):
    graph = any_graph(model, rng)
    outputs = [output.name for output in graph.output]
    for node in graph.node:
        if node.op_type == "Tanh" and node.input[0] not in outputs:
            stale = pick(rng, [{"shape": [1, 3, 9, 9]}, {"element": TensorProto.FLOAT16}])
            graph.value_info.append(port(node.input[0], **stale))


def leave_a_dead_node(model, rng):
    any_graph(model, rng).node.append(
        helper.make_node("Relu", ["removed"], [f"dead{rng.random()}"])
    )


def store_data_twice(model, rng):
    for tensor in [tensor for tensor in model.graph.initializer if tensor.raw_data][:1]:
        tensor.float_data.append(1)


# Nodes that are out of order as well as named alike could be wired in several ways.
EXCLUSIVE = [shuffle_nodes, work_in_place]
DAMAGES = [
    repeat_node_names, repeat_a_weight, repeat_an_input, repeat_an_attribute, repeat_metadata,
    drop_imports, drop_graph_names, drop_output_type, drop_attribute_types, set_ir_version,
    spell_the_domain, write_minus_one, leave_stale_value_info, leave_a_dead_node, store_data_twice,
]  # fmt: skip
