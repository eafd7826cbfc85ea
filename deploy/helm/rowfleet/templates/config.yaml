apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-config
  labels: {{- include "rowfleet.labels" . | nindent 4 }}
data:
  fleet.yaml: | {{- include "rowfleet.fleetYaml" . | nindent 4 }}
---
# Trainers mount the ip_config. The other keys are what an upgrade may not change.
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
