"""Moves the generator's later iterations into nested `If` nodes."""

from collections.abc import Sequence

import onnx
from onnx import helper


def skip_unused_iterations(
    graph: onnx.GraphProto, conditions: Sequence[str], hidden_states: Sequence[str], dtype: int
) -> None:
    """The iteration from `hidden_states[i]` to `hidden_states[i + 1]` runs only if `conditions[i]` is true."""
    nodes = list(graph.node)
    producers = {name: index for index, node in enumerate(nodes) for name in node.output}

    def find_ancestors(names: Sequence[str], boundary: str | None = None) -> set[int]:
        indices, pending = set(), list(names)
        while pending:
            name = pending.pop()
            if name != boundary and name in producers and producers[name] not in indices:
                indices.add(producers[name])
                pending.extend(nodes[producers[name]].input)
        return indices

    def create_branch(body: list[onnx.NodeProto], source: str, name: str) -> onnx.GraphProto:
        output = helper.make_tensor_value_info(name, dtype, [None] * 4)
        return helper.make_graph([*body, helper.make_node("Identity", [source], [name])], name, [], [output])

    final_state = hidden_states[-1]
    decoder = find_ancestors([output.name for output in graph.output], boundary=final_state)
    main_scope = decoder | find_ancestors([hidden_states[0], *conditions])
    nested: list[onnx.NodeProto] = []
    result = final_state
    for step in reversed(range(len(conditions))):
        indices = find_ancestors([hidden_states[step + 1]]) - find_ancestors([hidden_states[step]]) - main_scope
        branches = {
            "then_branch": create_branch([*(nodes[i] for i in sorted(indices)), *nested], result, f"run_{step + 1}"),
            "else_branch": create_branch([], hidden_states[step], f"skip_{step + 1}"),
        }
        result = f"hidden_after_{step + 1}"
        nested = [helper.make_node("If", [conditions[step]], [result], **branches)]
    # The `If` node follows everything that does not depend on it.
    before, after, dependents = [], [], {result}
    for node in (nodes[index] for index in sorted(main_scope)):
        node.input[:] = [result if name == final_state else name for name in node.input]
        if dependents.isdisjoint(node.input):
            before.append(node)
        else:
            after.append(node)
            dependents.update(node.output)
    del graph.node[:]
    graph.node.extend([*before, *nested, *after])
