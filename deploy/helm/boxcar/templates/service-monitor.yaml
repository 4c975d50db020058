{{- if .Values.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "boxcar.metadata" . | nindent 2 }}
    {{- with .Values.serviceMonitor.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  # The alerts and the dashboard look for job="boxcar".
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      {{- include "boxcar.selector" . | nindent 6 }}
  endpoints:
    - port: http
      interval: {{ .Values.serviceMonitor.interval }}
      {{- if .Values.apiKeys.secret }}
      authorization:
        credentials:
          name: {{ required "/metrics needs a key, so set serviceMonitor.apiKeySecret" .Values.serviceMonitor.apiKeySecret | quote }}
          key: key
      {{- end }}
      {{- if .Values.tls.secret }}
      scheme: https
      tlsConfig:
        serverName: {{ .Values.serviceMonitor.serverName | default (printf "%s.%s.svc" (include "boxcar.name" .) .Release.Namespace) | quote }}
        ca:
          secret: {name: {{ quote .Values.tls.secret }}, key: ca.crt}
        {{- with .Values.tls.clientSecret }}
        cert:
          secret: {name: {{ quote . }}, key: tls.crt}
        keySecret: {name: {{ quote . }}, key: tls.key}
        {{- end }}
      {{- end }}
{{- end }}
