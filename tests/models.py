"""Puts many cases side by side in one model, since starting a process costs more than a node."""

import numpy as np
from cases import Weight
from onnx import ModelProto, helper, numpy_helper


def code_of(array):
    return helper.np_dtype_to_tensor_dtype(array.dtype)


def output_names(case):
    return [f"{case.name}_y{index}" for index in range(case.output_count)]


def declared(name, array):
    return helper.make_tensor_value_info(name, code_of(array), array.shape)


def model_of(nodes, inputs, outputs, weights, opset):
    graph = helper.make_graph(nodes, "test", inputs, outputs, weights)
    imports = [helper.make_opsetid("", opset)]
    return helper.make_model(graph, opset_imports=imports, ir_version=10)


def batch(cases, results=None, opset=None):
    """The model and its inputs. The outputs are declared like `results`, a list for each case."""
    nodes, ports, inputs, weights, outputs = [], [], [], [], []
    for number, case in enumerate(cases):
        names = ["" if x is None else f"{case.name}_x{i}" for i, x in enumerate(case.operands)]
        for name, operand in zip(names, case.operands, strict=True):
            if isinstance(operand, Weight):
                weights.append(numpy_helper.from_array(np.asarray(operand), name))
            elif operand is not None:
                ports.append(declared(name, operand))
                inputs.append(operand)
        made = output_names(case)
        nodes.append(helper.make_node(case.op_type, names, made, case.name, **case.attributes))
        if results:
            outputs += map(declared, made, results[number])
        else:
            outputs += map(helper.make_empty_tensor_value_info, made)
    return model_of(nodes, ports, outputs, weights, opset or cases[0].opset), inputs


def batch_in(domain, cases, results=None, opset=17, version=1):
    """As `batch`, for operators of another domain than the default one."""
    model, inputs = batch(cases, results, opset)
    model.opset_import.add(domain=domain, version=version)
    for node in model.graph.node:
        node.domain = domain
    return model, inputs


def copy_of(model):
    return ModelProto.FromString(model.SerializeToString())


def with_outputs(model, names):
    """A copy that returns these tensors, and declares no type for them."""
    model = copy_of(model)
    del model.graph.output[:]
    model.graph.output.extend(map(helper.make_empty_tensor_value_info, names))
    return model


def part_of(model, outputs):
    """The model with only the named outputs and what they need."""
    graph, needed, nodes = model.graph, set(outputs), []
    for node in reversed(graph.node):
        if needed.intersection(node.output):
            nodes.insert(0, node)
            needed.update(node.input)
    inputs, weights = (
        [x for x in xs if x.name in needed] for xs in (graph.input, graph.initializer)
    )
    ports = [port for port in graph.output if port.name in outputs]
    return model_of(nodes, inputs, ports, weights, model.opset_import[0].version)
