"""Runs object detectors with Boxcar, here or on a server, and saves models for it."""

from boxcar._client.aio import AsyncClient
from boxcar._client.blocking import Client
from boxcar._client.details import Details
from boxcar._client.errors import RequestError
from boxcar._client.images import ImageLike
from boxcar._client.options import Options
from boxcar._client.results import CameraInfo, Detections, ModelInfo
from boxcar._client.rows import Detection
from boxcar._client.tls import Tls
from boxcar._local.model import Model, load
from boxcar._local.process import LoadError, ModelWarning
from boxcar._save import save
from boxcar._verify import Report, verify

__all__ = [
    "AsyncClient",
    "CameraInfo",
    "Client",
    "Details",
    "Detection",
    "Detections",
    "ImageLike",
    "LoadError",
    "Model",
    "ModelInfo",
    "ModelWarning",
    "Options",
    "Report",
    "RequestError",
    "Tls",
    "load",
    "save",
    "verify",
]
__version__ = "0.1.0"
