apiVersion: v2
name: boxcar
description: A gRPC server for object detectors
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
