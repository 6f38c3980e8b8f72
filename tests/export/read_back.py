"""read_back.py FORMAT=PATH...: prints as JSON what each format's own reader finds."""

import json
import sys
from pathlib import Path


def tensorboard(path):
    from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator
    from tensorboard.util.tensor_util import make_ndarray

    events = EventAccumulator(path, size_guidance={"tensors": 0})
    events.Reload()
    tags = {}
    for tag in events.Tags()["tensors"]:
        values = {
            event.step: make_ndarray(event.tensor_proto).tolist() for event in events.Tensors(tag)
        }
        tags[tag] = {
            "plugin": events.SummaryMetadata(tag).plugin_data.plugin_name,
            "values": values,
        }
    graph = events.Graph().node if events.Tags()["graph"] else []
    nodes = {node.name: {"op": node.op, "inputs": list(node.input)} for node in graph}
    for node in graph:
        for shape in node.attr["_output_shapes"].list.shape:
            nodes[node.name]["shape"] = [dim.size for dim in shape.dim]
    return {"tags": tags, "nodes": nodes}


def tfdbg2(path):
    from tensorflow.python.debug.lib import debug_events_monitors, debug_events_reader

    reader = debug_events_reader.DebugDataReader(path)
    monitor = debug_events_monitors.InfNanMonitor(reader)
    reader.update()
    executions, alert = reader.executions(), monitor.alerts()[0]
    host, frames = reader.read_execution_stack_trace(executions[alert.execution_index])
    file, line, function = frames[-1]
    return {
        "ops": [execution.op_type for execution in executions],
        "linked": executions[alert.execution_index].input_tensor_ids[0]
        in executions[alert.execution_index - 1].output_tensor_ids,
        "alerts": len(monitor.alerts()),
        "first": [alert.op_type, alert.size, alert.num_neg_inf, alert.num_nan],
        "frame": [function, reader.source_lines(host, file)[line - 1]],
    }


def tfdbg2_graphs(path):
    from tensorflow.python.debug.lib import debug_events_monitors, debug_events_reader

    reader = debug_events_reader.DebugDataReader(path)
    monitor = debug_events_monitors.InfNanMonitor(reader)
    reader.update()
    return {
        "ops": [trace.op_type for trace in reader.graph_execution_traces()],
        "alerts": [alert.op_type for alert in monitor.alerts()],
    }


def xprof(path):
    from xprof.convert.raw_to_tool_data import xspace_to_tool_data

    files = [str(file) for file in Path(path).glob("plugins/profile/*/*.xplane.pb")]
    tools = "trace_viewer", "framework_op_stats", "kernel_stats", "overview_page"
    return {
        tool: json.loads(xspace_to_tool_data(files, tool, {"use_saved_result": False})[0])
        for tool in tools
    }


if __name__ == "__main__":
    requests = [argument.split("=", 1) for argument in sys.argv[1:]]
    answers = [globals()[name](path) for name, path in requests]
    print(json.dumps(answers, default=lambda data: data.decode("latin-1")))
