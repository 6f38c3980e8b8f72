"""consumers.py TASK ARGUMENTS...: prints as JSON what the real readers make of our files."""

import gzip
import io
import json
import sys
import wave
from pathlib import Path

import numpy as np

DATA = Path("/usr/share/datasets/fashion-mnist")


def summaries(folder):
    import tensorflow as tf
    from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator
    from tensorboard.plugins.base_plugin import TBContext
    from tensorboard.plugins.projector.projector_plugin import ProjectorPlugin
    from tensorboard.util.tensor_util import make_ndarray
    from werkzeug.test import Client

    events = EventAccumulator(folder, size_guidance={"tensors": 0})
    events.Reload()
    found = {}
    for tag in set(events.Tags()["tensors"]) - {"__run_graph__"}:
        plugin, last = events.SummaryMetadata(tag).plugin_data.plugin_name, events.Tensors(tag)[-1]
        value = make_ndarray(last.tensor_proto)
        if plugin == "images":
            value = tf.io.decode_png(value[2]).numpy().tolist()
        elif plugin == "audio":
            sound = wave.open(io.BytesIO(value.flat[0]))
            samples = np.frombuffer(sound.readframes(9), "<i2").reshape(-1, sound.getnchannels())
            value = [sound.getframerate(), samples.tolist()]
        else:
            value = value.item().decode() if plugin == "text" else value.tolist()
        found[tag] = [plugin, last.step, value]
    found["graph"] = {node.name: list(node.input) for node in events.Graph().node}
    routes = ProjectorPlugin(TBContext(logdir=folder)).get_plugin_apps()

    def get(route, **query):
        return Client(routes[route]).get(query_string={"run": ".", **query})

    for embedding in get("/info").json["embeddings"]:
        name = embedding["tensorName"]
        vectors = np.frombuffer(get("/tensor", name=name).data, "<f4")
        labels = (
            get("/metadata", name=name).text.splitlines() if "metadataPath" in embedding else []
        )
        found[name] = [vectors.reshape(embedding["tensorShape"]).tolist(), labels]
    return found


def checkpoint(path):
    from safetensors import safe_open

    with safe_open(path, "numpy") as file:
        return {
            "metadata": file.metadata(),
            **{k: file.get_tensor(k).tolist() for k in file.keys()},
        }


def rewritten(source, target):
    """Saves a checkpoint again, with the tensors in the order that the package likes."""
    from safetensors import safe_open
    from safetensors.numpy import load_file, save_file

    with safe_open(source, "numpy") as file:
        save_file(load_file(source), target, file.metadata())


def test_set(name, header):
    return np.frombuffer(gzip.open(DATA / f"t10k-{name}-ubyte.gz").read(), np.uint8)[header:]


def tfjs_graph(folder, name, output_name, x):
    """TensorFlow reads the topology as protobuf's JSON, and runs it."""
    import tensorflow as tf
    from google.protobuf.json_format import ParseDict

    model = json.loads((folder / "model.json").read_text())
    graph = ParseDict(model["modelTopology"], tf.compat.v1.GraphDef())
    nodes, data = {node.name: node for node in graph.node}, (folder / "weights.bin").open("rb")
    for entry in model["weightsManifest"][0]["weights"]:
        size = np.dtype(entry["dtype"]).itemsize * int(np.prod(entry["shape"]))
        nodes[entry["name"]].attr["value"].tensor.tensor_content = data.read(size)
    assert not data.read()
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        tf.import_graph_def(graph, name="")
        return session.run(f"{output_name}:0", {f"{name}:0": x})


def served(stem, inputs):
    import keras
    import tensorflow as tf
    from ai_edge_litert.interpreter import Interpreter

    if inputs == "probe":
        x = (np.arange(432, dtype=np.float32) / 432).reshape(3, 9, 8, 2)
    elif inputs == "test":
        x = test_set("images-idx3", 16).reshape(-1, 28, 28, 1) * np.float32(1 / 255)
    else:
        x = np.int32(json.loads(inputs))
    loaded = tf.saved_model.load(f"{stem}.savedmodel")
    signature = loaded.signatures["serving_default"]
    ((name, spec),) = signature.structured_input_signature[1].items()
    ((output_name, saved),) = signature(**{name: tf.constant(x)}).items()
    outputs = {"savedmodel": saved.numpy()}
    outputs["keras"] = keras.models.load_model(f"{stem}.keras").predict(x, 500, verbose=0)
    for kind in "tflite", "int8":
        lite = Interpreter(f"{stem}.{kind}").get_signature_runner("serving_default")
        outputs[kind] = lite(**{name: x})[output_name]
    if x.dtype == np.int32:
        outputs["tfjs"] = tfjs_graph(Path(f"{stem}.tfjs"), name, output_name, x)
    found = {
        "names": [name, output_name, spec.shape.as_list()],
        "outputs": {kind: values[:500].tolist() for kind, values in outputs.items()},
    }
    if inputs == "test":
        labels = test_set("labels-idx1", 8)
        found["accuracy"] = {kind: np.mean(y.argmax(1) == labels) for kind, y in outputs.items()}
    return found


def tfjs_weights(folder):
    from tensorflowjs.read_weights import read_weights

    manifest = json.loads(Path(folder, "model.json").read_text())["weightsManifest"]
    return [entry["data"].tolist() for entry in read_weights(manifest, folder, flatten=True)]


def tfjs(folder):
    from tensorflowjs.converters import load_keras_model

    model = load_keras_model(f"{folder}/model.json")
    x = (np.arange(432, dtype=np.float32) / 432).reshape(3, 9, 8, 2)
    outputs = model(x).numpy().tolist() if model.input_shape[1] == 9 else None
    return {"weights": [values.tolist() for values in model.get_weights()], "outputs": outputs}


print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
