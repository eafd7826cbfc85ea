{{- if .Values.metrics.podMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ quote .Release.Name }}
  labels: {{- include "rowfleet.labels" . | fromYaml | merge (deepCopy .Values.metrics.podMonitor.labels) | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "rowfleet.serverSelector" . | nindent 6 }}
  podMetricsEndpoints:
    - port: metrics
      {{- with .Values.tls.secretName }}
      scheme: https
      tlsConfig:
        serverName: {{ $.Values.tls.name | default $.Release.Name | quote }}
        ca: {secret: {name: {{ quote . }}, key: ca.crt}}
        cert: {secret: {name: {{ quote . }}, key: tls.crt}}
        keySecret: {name: {{ quote . }}, key: tls.key}
      {{- end }}
{{- end }}
