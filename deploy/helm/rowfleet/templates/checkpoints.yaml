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
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ .Release.Name }}-save
  labels: {{- include "rowfleet.labels" . | nindent 4 }}
  annotations:
    helm.sh/hook: pre-delete
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 1
  template:
    spec:
      {{- include "rowfleet.pod" . | nindent 6 }}
      restartPolicy: Never
      nodeSelector: {{ toJson .Values.coordinator.nodeSelector }}
      tolerations: {{ toJson .Values.coordinator.tolerations }}
      containers:
        - name: save
          command: [rowfleet, checkpoint, save, --automatic, --config=/etc/rowfleet/fleet.yaml]
          {{- include "rowfleet.container" . | nindent 10 }}
          resources: {{ toJson .Values.coordinator.resources }}
          volumeMounts: {{- include "rowfleet.volumeMounts" . | nindent 12 }}
      volumes: {{- include "rowfleet.volumes" . | nindent 8 }}
{{- end }}
