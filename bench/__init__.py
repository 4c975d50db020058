"""Boxcar beside PyTorch, ONNX Runtime and OpenVINO. docs/performance.md has the method."""
