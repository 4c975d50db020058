{{- if and .Values.tls.clientSecret (not .Values.tls.secret) }}
{{- fail "tls.clientSecret needs tls.secret, the server's own certificate" }}
{{- end }}
{{- if and (or .Values.cameras.settings .Values.cameras.track) (not .Values.cameras.secret) }}
{{- fail "cameras.settings and cameras.track need cameras.secret, which names the cameras" }}
{{- end }}
{{- $repository := required "set image.repository to where you pushed the image" .Values.image.repository }}
{{- $usual := ternary "cuda" "cpu" .Values.gpu.enabled }}
{{- if .Values.cameras.secret }}
{{- $usual = ternary "cuda-video" "video" .Values.gpu.enabled }}
{{- end }}
{{- $tag := .Values.image.tag | default $usual }}
{{- $resources := deepCopy (.Values.resources | default dict) }}
{{- if .Values.gpu.enabled }}
{{- $resources = merge $resources (dict "limits" (dict .Values.gpu.resource 1)) }}
{{- end }}
{{- $secrets := dict "tls" .Values.tls.secret "client" .Values.tls.clientSecret "api" .Values.apiKeys.secret "cameras" .Values.cameras.secret }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "boxcar.metadata" . | nindent 2 }}
spec:
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ .Values.replicas }}
  {{- end }}
  strategy:
    rollingUpdate:
      # A cluster seldom has a GPU to spare for the new pod.
      maxSurge: {{ ternary 0 1 .Values.gpu.enabled }}
      maxUnavailable: {{ ternary 1 0 .Values.gpu.enabled }}
  selector:
    matchLabels:
      {{- include "boxcar.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "boxcar.labels" . | nindent 8 }}
      annotations: {{ toJson .Values.podAnnotations }}
    spec:
      automountServiceAccountToken: false
      # They would be BOXCAR_* variables.
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ add .Values.drain.delaySeconds .Values.drain.timeoutSeconds 5 }}
      securityContext: {{ toJson .Values.podSecurityContext }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      {{- with .Values.runtimeClassName }}
      runtimeClassName: {{ quote . }}
      {{- end }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      affinity: {{ toJson .Values.affinity }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "boxcar.selector" . | nindent 14 }}
      containers:
        - name: boxcar
          image: {{ printf "%s:%s" $repository $tag | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - serve
            {{- range .Values.models }}
            - {{ quote . }}
            {{- end }}
            {{- with .Values.repository }}
            - {{ printf "--repository=%s" . | quote }}
            {{- end }}
            - --log-format=json
            - --drain-delay={{ .Values.drain.delaySeconds }}
            - --drain-timeout={{ .Values.drain.timeoutSeconds }}
            - --max-connection-age={{ .Values.maxConnectionAge }}
            {{- if .Values.gpu.enabled }}
            - --device=cuda
            {{- end }}
            {{- if $secrets.tls }}
            - --tls-cert=/secrets/tls/tls.crt
            - --tls-key=/secrets/tls/tls.key
            {{- end }}
            {{- if $secrets.client }}
            - --tls-client-ca=/secrets/client/ca.crt
            {{- end }}
            {{- if $secrets.api }}
            - --api-keys=/secrets/api/keys
            {{- end }}
            {{- if $secrets.cameras }}
            - --camera-file=/secrets/cameras/cameras
            {{- end }}
            {{- range .Values.cameras.settings }}
            - {{ printf "--camera-set=%s" . | quote }}
            {{- end }}
            {{- if .Values.cameras.track }}
            - --track
            {{- end }}
            {{- range .Values.args }}
            - {{ quote . }}
            {{- end }}
          {{- if or .Values.hub.tokenSecret .Values.env }}
          env:
            {{- with .Values.hub.tokenSecret }}
            - name: HF_TOKEN
              valueFrom:
                secretKeyRef: {name: {{ quote . }}, key: token}
            {{- end }}
            {{- range .Values.env }}
            - {{ toJson . }}
            {{- end }}
          {{- end }}
          ports:
            - {name: http, containerPort: 8000}
            - {name: grpc, containerPort: 8001}
          # The server is alive while it downloads and loads, so it needs no startup probe.
          livenessProbe:
            {{- include "boxcar.probe" (list .Values true) | nindent 12 }}
            periodSeconds: 10
          readinessProbe:
            {{- include "boxcar.probe" (list .Values false) | nindent 12 }}
            periodSeconds: 3
            failureThreshold: 2
          resources: {{ toJson $resources }}
          securityContext: {{ toJson .Values.securityContext }}
          volumeMounts:
            - {name: cache, mountPath: /cache}
            {{- if .Values.modelVolume }}
            - {name: models, mountPath: /models, readOnly: true}
            {{- end }}
            {{- range $name, $secret := $secrets }}
            {{- if $secret }}
            - {name: {{ $name }}, mountPath: /secrets/{{ $name }}, readOnly: true}
            {{- end }}
            {{- end }}
      volumes:
        - {{ merge (dict "name" "cache") (.Values.cacheVolume | default (dict "emptyDir" dict)) | toJson }}
        {{- with .Values.modelVolume }}
        - {{ merge (dict "name" "models") . | toJson }}
        {{- end }}
        {{- range $name, $secret := $secrets }}
        {{- if $secret }}
        - name: {{ $name }}
          secret: {secretName: {{ quote $secret }}}
        {{- end }}
        {{- end }}
