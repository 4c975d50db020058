"""The client of Boxcar, a server for object detectors, and a way to save models for it."""

from boxcar._client.aio import AsyncClient
from boxcar._client.blocking import Client
from boxcar._client.details import Details
from boxcar._client.errors import RequestError
from boxcar._client.images import ImageLike
from boxcar._client.options import Options
from boxcar._client.results import CameraInfo, Detections, ModelInfo
from boxcar._client.tls import Tls
from boxcar._save import save
from boxcar._verify import Report, verify

__all__ = [
    "AsyncClient",
    "CameraInfo",
    "Client",
    "Details",
    "Detections",
    "ImageLike",
    "ModelInfo",
    "Options",
    "Report",
    "RequestError",
    "Tls",
    "save",
    "verify",
]
__version__ = "0.1.0"
