"""A second reader, written from docs/trace-format.md, that keeps the specification true."""

import struct

try:
    from lz4.frame import decompress
except ImportError:  # a GPU host has only the kit's C library
    from support.lz4_frames import decompress


class Bytes:
    def __init__(self, data):
        self.data, self.at = data, 0

    def __bool__(self):
        return self.at < len(self.data)

    def take(self, count):
        self.at += count
        return self.data[self.at - count : self.at]

    def number(self):
        value = shift = 0
        while True:
            byte = self.take(1)[0]
            value |= (byte & 0x7F) << shift
            shift += 7
            if byte < 0x80:
                return value

    def signed(self):
        folded = self.number()
        return folded >> 1 ^ -(folded & 1)

    def string(self):
        return self.take(self.data.index(0, self.at) + 1 - self.at)[:-1].decode()


def chunks(paths):
    for path in sorted(paths):
        data = path.read_bytes()
        while data:
            content, used = decompress(data, return_bytes_read=True)
            data = data[used:]
            magic, version, _, size, thread, _ = struct.unpack_from("<4sHHIIQ", content)
            assert (magic, version, size) == (b"TFCT", 4, len(content) - 24)
            yield thread, Bytes(content[24:])


def records(paths, wanted_kind):
    for _, chunk in chunks(paths):
        while chunk:
            kind, size = struct.unpack("<BI", chunk.take(5))
            fields = Bytes(chunk.take(size))
            if kind == wanted_kind:
                yield fields


def read_steps(run_folder):
    steps = []
    for fields in records(run_folder.glob("*/steps-*.lz4"), 10):
        step = {key: fields.number() for key in ("step", "start_ns", "duration_ns", "ops")}
        step["phase_ns"] = [fields.number() for _ in range(4)]
        step["bad_outputs"] = fields.number()
        step["loss"] = struct.unpack("<d", fields.take(8))[0] if fields.number() else None
        steps.append(step)
    return steps


def read_tensor(chunk):
    first = chunk.number()
    device = chunk.number() if first & 0x40 else 0
    shape = [chunk.number() for _ in range(chunk.number())]
    return {"dtype": first & 0x3F, "device": device, "shape": shape}


def read_producer(chunk, last_op):
    code = chunk.number()
    if not code:
        return None
    chunk.number()
    return last_op - (code >> 1) if code & 1 else code >> 1


def read_op(chunk, last, names):
    op = {"op": names[chunk.number()], "forward_op": names[chunk.number()]}
    op |= {"site": chunk.number(), "name": names[chunk.number()]}
    op["id"] = last["op"] = last["op"] + chunk.signed()
    op["step"] = last["step"] = last["step"] + chunk.signed()
    inputs, outputs, _ = chunk.number(), chunk.number(), chunk.number()
    op["inputs"] = [
        read_tensor(chunk) | {"producer": read_producer(chunk, op["id"])} for _ in range(inputs)
    ]
    op["outputs"] = [read_tensor(chunk) | {"health": chunk.number()} for _ in range(outputs)]
    op["start_ns"], op["duration_ns"] = last["ns"] + chunk.signed(), chunk.number()
    last["ns"] = op["start_ns"] + op["duration_ns"]
    for output in op["outputs"]:
        if output["health"] & 3 >= 2:
            (output["absmax"],) = struct.unpack("<f", chunk.take(4))
    return op


def read_device_call(chunk, last, names):
    kind = ["kernel", "graph", "copy", "allocation", "release"][chunk.number()]
    event = {"event": kind, kind: names[chunk.number()], "site": chunk.number()}
    folded = chunk.number() - 1
    event["op_id"] = None if folded < 0 else last["op"] + (folded >> 1 ^ -(folded & 1))
    event |= {"device": chunk.number(), "stream": chunk.number()}
    if kind == "kernel":
        event |= {key: [chunk.number() for _ in range(3)] for key in ("grid", "block")}
    else:
        event |= {"address": chunk.number(), "bytes": chunk.number()}
    event["correlation"] = chunk.number()
    event["ns"] = last["ns"] = last["ns"] + chunk.signed()
    return event


def read_timing(chunk, last):
    event = {key: chunk.number() for key in ("kind", "name", "device", "stream", "correlation")}
    event["ns"] = last["ns"] = last["ns"] + chunk.signed()
    return event | {"event": "timing", "duration_ns": chunk.number()}


def read_verdict(chunk, last):
    event = {"event": "verdict", "op_id": last["op"] + chunk.signed(), "slot": chunk.number()}
    return event | {"health": chunk.number(), "absmax": struct.unpack("<f", chunk.take(4))[0]}


def read_values(fields, last, names):
    event = {"event": "values", "op_id": last["op"] + fields.signed()}
    event |= {"is_input": fields.number(), "slot": fields.number(), "label": names[fields.number()]}
    event["is_dumped"] = fields.number()
    if fields.number():
        event |= zip(
            ("hash", "rms", "projection"), struct.unpack("<Qdd", fields.take(24)), strict=True
        )
    return event


def read_op_extra(kind, fields, names):
    if kind == 12:
        return {"scalars": list(struct.unpack(f"<{len(fields.data) // 8}d", fields.data))}
    if kind == 13:
        return {
            "collective": fields.number(),
            "group": names[fields.number()],
            "sequence": fields.number(),
        }
    return {"region": fields.number()}


def read_events(run_folder):
    """The events of a run of one process that ended cleanly."""
    names = {0: ""} | {f.number(): f.string() for f in records(run_folder.glob("*/journal.lz4"), 2)}
    for _, chunk in chunks(run_folder.glob("*/ops-*.lz4")):
        last = {"op": 0, "step": 0, "ns": 0}
        extras = {}
        while chunk:
            kind = chunk.number()
            if kind < 4:
                yield {"event": "op", "phase": kind} | read_op(chunk, last, names) | extras
                extras = {}
            elif kind in (4, 5):
                last["ns"] += chunk.signed()
                yield {"event": "scope", "name": names[chunk.number()] if kind == 4 else None}
            elif kind == 8:
                yield read_device_call(chunk, last, names)
            elif kind == 11:
                yield read_values(Bytes(chunk.take(chunk.number())), last, names)
            elif kind in (12, 13, 14):
                extras |= read_op_extra(kind, Bytes(chunk.take(chunk.number())), names)
            elif kind > 14:
                chunk.take(chunk.number())
            elif kind > 8:
                yield {9: read_timing, 10: read_verdict}[kind](chunk, last)
            else:
                event = {"event": {6: "allocate", 7: "free"}[kind]}
                event |= {"device": chunk.number(), "bytes": chunk.number()}
                yield event | {"producer": read_producer(chunk, last["op"]) if kind == 7 else None}


def read_ops(run_folder):
    """With what late scans found in their outputs."""
    events = list(read_events(run_folder))
    ops = {event["id"]: event for event in events if event["event"] == "op"}
    for late in (event for event in events if event["event"] == "verdict"):
        ops[late["op_id"]]["outputs"][late["slot"]] |= {k: late[k] for k in ("health", "absmax")}
    return list(ops.values())
