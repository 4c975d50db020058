"""Each of the server's protocols, with its replies and failures turned into one form."""

import http.client
import json
import struct
from typing import NamedTuple
from urllib.parse import urlencode

import grpc
import numpy as np
from soak.models import GRAPH
from support.server import as_dicts, pb, pb_grpc
from tritonclient.grpc import service_pb2, service_pb2_grpc

# Seconds after which a request with no deadline of its own counts as never answered.
PATIENCE = 100
GRPC_CODES = {code.value[0]: code for code in grpc.StatusCode}
HTTP_STATUSES = {
    400: "invalid_argument",
    413: "too_large",
    429: "resource_exhausted",
    503: "unavailable",
    504: "deadline_exceeded",
}


class Answer(NamedTuple):
    """`status` is in the log's words. `result` is detections, or an array."""

    status: str
    error: str = ""
    id: str | None = None
    version: int | None = None
    result: list | np.ndarray | None = None


def grpc_failure(code, message):
    # Only the message tells an image that is too large from a full queue.
    if code == grpc.StatusCode.RESOURCE_EXHAUSTED and "--max-image-pixels" in message:
        return Answer("too_large", message)
    return Answer(code.name.lower(), message)


def read_detect(reply):
    if reply.dropped:
        return Answer("dropped", id=reply.id)
    if reply.error_code:
        return grpc_failure(GRPC_CODES[reply.error_code], reply.error)._replace(id=reply.id)
    return Answer("ok", "", reply.id, reply.model_version, as_dicts(reply))


def _read_infer(reply):
    raw = dict(zip((out.name for out in reply.outputs), reply.raw_output_contents, strict=True))
    if reply.model_name == GRAPH:
        result = np.frombuffer(raw["y"], "f4").reshape(reply.outputs[0].shape)
    else:
        columns = (
            np.frombuffer(raw["boxes"], "f4").reshape(-1, 4).tolist(),
            np.frombuffer(raw["scores"], "f4").tolist(),
            np.frombuffer(raw["label_ids"], "i4").tolist(),
        )
        rows = zip(*columns, strict=True)
        result = [{"box": box, "score": score, "label_id": label} for box, score, label in rows]
    return Answer("ok", "", reply.id, int(reply.model_version), result)


def settle(future, read=read_detect):
    """Waits for a gRPC call's answer."""
    try:
        return read(future.result())
    except grpc.FutureCancelledError:
        return Answer("cancelled")
    except grpc.RpcError as error:
        return grpc_failure(error.code(), error.details())


def tagged(key):
    return [("x-request-id", key)]


def detect_request(key, case, **fields):
    return pb.DetectRequest(model=case.model, id=key, image=case.data, **case.options, **fields)


def detect_target(key, case, **query):
    return f"/v1/models/{case.model}/detect?{urlencode({'id': key} | case.options | query)}"


class Client:
    """One connection to each port, for one thread. `key` names a request in the server's log."""

    def __init__(self, server):
        self._channel = server.new_channel()
        self._http = http.client.HTTPConnection(server.http_address, timeout=PATIENCE)
        self._detector = pb_grpc.DetectorStub(self._channel)
        self._inference = service_pb2_grpc.GRPCInferenceServiceStub(self._channel)

    def close(self):
        self._channel.close()
        self._http.close()

    def start_detect(self, key, case, priority=0, timeout=None):
        request = detect_request(key, case, priority=priority)
        return self._detector.Detect.future(request, timeout or PATIENCE, tagged(key))

    def grpc_detect(self, key, case, priority=0, timeout=None):
        return settle(self.start_detect(key, case, priority, timeout))

    def start_stream(self, frames, **fields):
        """`frames` has a case for each key."""
        requests = [detect_request(key, case, **fields) for key, case in frames.items()]
        return self._detector.DetectStream(iter(requests), PATIENCE)

    def grpc_infer(self, key, case, priority=0, timeout=None):
        request = service_pb2.ModelInferRequest(model_name=case.model, id=key)
        for name, value in (case.options | {"priority": priority}).items():
            request.parameters[name].string_param = str(value)
        if case.model == GRAPH:
            request.inputs.add(name="x", datatype="FP32", shape=case.data.shape)
            request.raw_input_contents.append(case.data.tobytes())
        else:
            request.inputs.add(name="image", datatype="BYTES", shape=[1])
            request.raw_input_contents.append(struct.pack("<I", len(case.data)) + case.data)
        call = self._inference.ModelInfer.future(request, timeout or PATIENCE, tagged(key))
        return settle(call, _read_infer)

    def http_detect(self, key, case, priority=0, timeout=None):
        query = {"priority": priority} | ({"timeout": f"{timeout:.4f}"} if timeout else {})

        def read(reply):
            return Answer("ok", "", reply["source"], reply["model_version"], reply["detections"])

        return self._post(key, detect_target(key, case, **query), case.data, read)

    def http_infer(self, key, case, priority=0, timeout=None):
        """For plain tensors only."""
        x = {"name": "x", "datatype": "FP32", "shape": case.data.shape, "data": case.data.tolist()}
        parameters = {"priority": priority, "timeout": round(1e6 * (timeout or 0))}
        body = json.dumps({"id": key, "inputs": [x], "parameters": parameters})

        def read(reply):
            (y,) = reply["outputs"]
            result = np.array(y["data"], "f4").reshape(y["shape"])
            return Answer("ok", "", reply["id"], int(reply["model_version"]), result)

        return self._post(key, f"/v2/models/{case.model}/infer", body, read)

    def _post(self, key, target, body, read):
        try:
            self._http.request("POST", target, body, dict(tagged(key)))
            response = self._http.getresponse()
            reply = json.loads(response.read())
        except (OSError, http.client.HTTPException) as error:
            self._http.close()
            return Answer("disconnected", repr(error))
        if response.status == 200:
            return read(reply)
        return Answer(HTTP_STATUSES.get(response.status, str(response.status)), reply["error"])
