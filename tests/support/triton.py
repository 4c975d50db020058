"""Unmodified tritonclient, over either protocol."""

import numpy as np
import tritonclient.grpc
import tritonclient.http
from tritonclient.utils import np_to_triton_dtype

PROTOCOLS = ["grpc", "http"]


class Triton:
    """Passes other calls on to `client`."""

    def __init__(self, server, protocol, **options):
        self.is_grpc = protocol == "grpc"
        self.api = tritonclient.grpc if self.is_grpc else tritonclient.http
        if self.is_grpc:
            options["channel_args"] = [
                ("grpc.enable_http_proxy", 0),
                ("grpc.max_receive_message_length", -1),
            ]
        address = server.address if self.is_grpc else server.http_address
        self.client = self.api.InferenceServerClient(address, **options)

    def __getattr__(self, name):
        return getattr(self.client, name)

    def json(self, method, *arguments):
        """The answer as a dict. Over gRPC, its 64-bit integers are strings."""
        options = {"as_json": True} if self.is_grpc else {}
        return getattr(self.client, method)(*arguments, **options)

    def inputs(self, arrays):
        made = []
        for name, array in arrays.items():
            one = self.api.InferInput(name, list(array.shape), np_to_triton_dtype(array.dtype))
            one.set_data_from_numpy(array)
            made.append(one)
        return made

    def run(self, model, arrays, **options):
        return self.client.infer(model, self.inputs(arrays), **options)

    def index(self):
        """(state, reason) by (name, version)."""
        rows = self.json("get_model_repository_index")
        return {
            (row["name"], row.get("version", "")): (row["state"], row.get("reason", ""))
            for row in (rows.get("models", []) if self.is_grpc else rows)
        }


def files(*images):
    return {"image": np.array(images, dtype=object)}


def detections(result):
    """A list for each image, in the form that `boxcar detect` prints."""
    names = ("boxes", "scores", "label_ids", "labels")
    rows = zip(*(result.as_numpy(name).tolist() for name in names), strict=True)
    found = [
        {"box": b, "score": s, "label_id": i, "label": name.decode()} for b, s, i, name in rows
    ]
    ends = np.cumsum(result.as_numpy("counts")).tolist()
    assert ends[-1] == len(found)
    return [found[start:end] for start, end in zip([0, *ends], ends, strict=False)]
