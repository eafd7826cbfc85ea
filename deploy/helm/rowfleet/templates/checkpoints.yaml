{{- if .Values.checkpoints.enabled }}
{{- if not .Values.checkpoints.existingClaim }}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ include "rowfleet.checkpointClaim" . }}
  labels: {{- include "rowfleet.labels" . | nindent 4 }}
  annotations: {helm.sh/resource-policy: keep}
spec:
  accessModes: [ReadWriteMany]
  {{- with .Values.checkpoints.storageClass }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests: {storage: {{ .Values.checkpoints.size }}}
{{- end }}
---
# An uninstall takes the servers' names away at once, and then they cannot save together. So this
# saves first, and if it fails, the fleet stays.
{{ include "rowfleet.hookJob" (dict "root" . "name" "save" "hook" "pre-delete" "config" "config" "arguments" (list "checkpoint" "save" "--automatic")) }}
{{- end }}
