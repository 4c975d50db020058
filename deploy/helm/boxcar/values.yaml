image:
  # Where you pushed what `make image` built. Required.
  repository: ""
  # In quotes, if it is a number. The default is cpu, or with a GPU, cuda. With cameras, it is video
  # or cuda-video.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# Each is a MODEL, such as hf:OWNER/NAME or cells=/models/cells.pth. With none, and no repository,
# the server has its default one.
models: []
# A folder of NAME/VERSION/ to watch, such as /models.
repository: ""
# Any volume source, such as {persistentVolumeClaim: {claimName: weights}}. It is at /models.
modelVolume: {}
# A volume source for downloads. The default lasts as long as the pod.
cacheVolume: {}
hub:
  # A Secret whose "token" opens private models.
  tokenSecret: ""

cameras:
  # A Secret whose "cameras" has a line of NAME=URL for each. Every replica reads them all, so set
  # replicas to 1, and give more cameras a release of their own.
  secret: ""
  # Each is a --camera-set, such as fps=5 or door.labels=person.
  settings: []
  track: false

# More flags for `boxcar serve`, such as [--max-queue=32].
args: []
env: []

tls:
  # A Secret with tls.crt and tls.key, as cert-manager makes.
  secret: ""
  # For mutual TLS: a Secret with the ca.crt that signs clients, and with a client's tls.crt and
  # tls.key for the probes and for Prometheus.
  clientSecret: ""
apiKeys:
  # A Secret whose "keys" is the file of keys.
  secret: ""

gpu:
  # Gives each pod one GPU, and serves on it.
  enabled: false
  resource: nvidia.com/gpu

# The server takes its threads and its memory budget from the limits.
resources:
  requests: {cpu: 2, memory: 4Gi}
  limits: {cpu: 2, memory: 4Gi}

replicas: 2
autoscaling:
  # It needs an adapter that offers boxcar_queue_depth as a pod's custom metric.
  enabled: false
  minReplicas: 2
  maxReplicas: 10
  # Waiting requests for each pod.
  queueDepth: 4
disruptionBudget:
  enabled: true
  maxUnavailable: 1

drain:
  # A pod that is told to stop goes on serving for this long, while traffic turns away.
  delaySeconds: 25
  # It then has this long to finish what it has accepted.
  timeoutSeconds: 25
# gRPC clients connect again after this long, and so find new replicas and leave those that are
# stopping. Keep it a tenth or more under drain.delaySeconds. 0 is never.
maxConnectionAge: 20s

service:
  type: ClusterIP
  httpPort: 8000
  grpcPort: 8001
  annotations: {}

serviceMonitor:
  enabled: false
  interval: 15s
  # Those by which your Prometheus selects ServiceMonitors.
  labels: {}
  # With API keys: a Secret whose "key" is one of them.
  apiKeySecret: ""
  # With TLS: a name in the certificate, if NAME.NAMESPACE.svc is not. Its Secret must have ca.crt.
  serverName: ""

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}

podAnnotations: {}
runtimeClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
