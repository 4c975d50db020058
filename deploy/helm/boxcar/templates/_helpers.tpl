{{/* It leaves room for "-headless" in a Service's 63 characters. */}}
{{- define "boxcar.name" -}}
{{- ternary .Release.Name (printf "%s-boxcar" .Release.Name) (contains "boxcar" .Release.Name) | trunc 54 | trimSuffix "-" -}}
{{- end }}

{{- define "boxcar.selector" -}}
app.kubernetes.io/name: boxcar
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "boxcar.labels" -}}
{{ include "boxcar.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "boxcar.metadata" -}}
name: {{ include "boxcar.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "boxcar.labels" . | nindent 2 }}
{{- end }}

{{/* Takes (list VALUES LIVE). Kubernetes's own probes have no certificate for mutual TLS. */}}
{{- define "boxcar.probe" -}}
{{- $tls := (first .).tls -}}
{{- if $tls.clientSecret -}}
exec:
  command:
    - boxcar
    - health
    - --client-cert=/secrets/client/tls.crt
    - --client-key=/secrets/client/tls.key
    {{- if last . }}
    - --live
    {{- end }}
{{- else -}}
httpGet:
  path: {{ ternary "/healthz" "/readyz" (last .) }}
  port: http
  scheme: {{ ternary "HTTP" "HTTPS" (empty $tls.secret) }}
{{- end }}
timeoutSeconds: 5
{{- end }}
