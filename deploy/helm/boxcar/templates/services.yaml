apiVersion: v1
kind: Service
metadata:
  {{- include "boxcar.metadata" . | nindent 2 }}
  annotations: {{ toJson .Values.service.annotations }}
spec:
  type: {{ .Values.service.type }}
  selector:
    {{- include "boxcar.selector" . | nindent 4 }}
  ports:
    - {name: http, port: {{ .Values.service.httpPort }}, targetPort: http}
    - {name: grpc, port: {{ .Values.service.grpcPort }}, targetPort: grpc}
---
# Its name gives every ready pod's address, for a gRPC client to spread its calls over.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "boxcar.name" . }}-headless
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "boxcar.labels" . | nindent 4 }}
spec:
  clusterIP: None
  selector:
    {{- include "boxcar.selector" . | nindent 4 }}
  # With no port named http, the ServiceMonitor does not scrape each pod twice.
  ports:
    - {name: grpc, port: 8001, targetPort: grpc}
