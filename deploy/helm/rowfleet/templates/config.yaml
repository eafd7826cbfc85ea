apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-config
  labels: {{- include "rowfleet.labels" . | nindent 4 }}
data:
  fleet.yaml: | {{- include "rowfleet.fleetYaml" . | nindent 4 }}
---
# Trainers mount this. It is immutable, so a change is refused even where templates cannot look
# objects up.
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-addresses
  labels: {{- include "rowfleet.labels" . | nindent 4 }}
immutable: true
data:
  ip_config.txt: |
    {{- range until (int .Values.partitions) }}
    {{ $.Release.Name }}-p{{ . }}-0.{{ include "rowfleet.domain" $ }}
    {{- end }}
  {{- include "rowfleet.fixedSettings" . | nindent 2 }}
