{{/* The labels that select all of a release's pods. */}}
{{- define "rowfleet.selector" -}}
app.kubernetes.io/name: rowfleet
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "rowfleet.labels" -}}
{{ include "rowfleet.selector" . }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "rowfleet.serverSelector" -}}
{{ include "rowfleet.selector" . }}
app.kubernetes.io/component: server
{{- end }}

{{/* The terms of an anti-affinity that prefers the node with the fewest servers. */}}
{{- define "rowfleet.awayFromServers" -}}
- weight: 100
  podAffinityTerm:
    topologyKey: kubernetes.io/hostname
    labelSelector:
      matchLabels: {{- include "rowfleet.serverSelector" . | nindent 8 }}
{{- end }}

{{/* What follows a pod's name in its host name. */}}
{{- define "rowfleet.domain" -}}
{{ .Release.Name }}.{{ .Release.Namespace }}.svc
{{- end }}

{{- define "rowfleet.hasCoordinator" -}}
{{ if and (gt (int .Values.copies) 1) (not .Values.etcd.endpoints) }}yes{{ end }}
{{- end }}

{{- define "rowfleet.viewStore" -}}
{{- if include "rowfleet.hasCoordinator" . -}}
{{ .Release.Name }}-coordinator-0.{{ include "rowfleet.domain" . }}:30050
{{- else if gt (int .Values.copies) 1 -}}
etcd://{{ join "," .Values.etcd.endpoints }}/rowfleet/{{ .Release.Namespace }}/{{ .Release.Name }}
{{- end }}
{{- end }}

{{- define "rowfleet.tokenSecret" -}}
{{ .Values.token.secretName | default (printf "%s-token" .Release.Name) }}
{{- end }}

{{- define "rowfleet.checkpointClaim" -}}
{{ .Values.checkpoints.existingClaim | default (printf "%s-checkpoints" .Release.Name) }}
{{- end }}

{{/* The fields that all pods share. */}}
{{- define "rowfleet.pod" -}}
automountServiceAccountToken: false
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
{{- with .Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- end }}

{{/* The fields that all containers share. It ends with `env`, so that more variables may follow. */}}
{{- define "rowfleet.container" -}}
image: {{ printf "%s:%s" .Values.image.repository .Values.image.tag | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  readOnlyRootFilesystem: true
  allowPrivilegeEscalation: false
  capabilities: {drop: [ALL]}
env:
  - name: ROWFLEET_TOKEN
    valueFrom:
      secretKeyRef: {name: {{ include "rowfleet.tokenSecret" . | quote }}, key: token}
  {{- if .Values.tls.secretName }}
  - {name: ROWFLEET_TLS_CA, value: /etc/rowfleet-tls/ca.crt}
  - {name: ROWFLEET_TLS_CERT, value: /etc/rowfleet-tls/tls.crt}
  - {name: ROWFLEET_TLS_KEY, value: /etc/rowfleet-tls/tls.key}
  - {name: ROWFLEET_TLS_NAME, value: {{ .Values.tls.name | default .Release.Name | quote }}}
  {{- end }}
{{- end }}

{{- define "rowfleet.volumeMounts" -}}
- {name: config, mountPath: /etc/rowfleet, readOnly: true}
{{- if .Values.tls.secretName }}
- {name: tls, mountPath: /etc/rowfleet-tls, readOnly: true}
{{- end }}
{{- end }}

{{/* .config is what follows the release's name in that of the ConfigMap with the fleet.yaml. */}}
{{- define "rowfleet.volumes" -}}
- name: config
  projected:
    sources:
      - configMap: {name: {{ .root.Release.Name }}-{{ .config }}}
      - configMap: {name: {{ .root.Release.Name }}-addresses}
{{- with .root.Values.tls.secretName }}
- name: tls
  secret: {secretName: {{ quote . }}}
{{- end }}
{{- end }}

{{/*
Kubernetes' own gRPC probe has no TLS, so these run `rowfleet health`. A restart loses a copy's rows,
and the fleet replaces a silent server by itself, so the liveness probe is patient.
*/}}
{{- define "rowfleet.aliveProbes" -}}
startupProbe:
  exec: {command: [rowfleet, health, localhost]}
  periodSeconds: 2
  timeoutSeconds: 5
  failureThreshold: 900
  terminationGracePeriodSeconds: 30
livenessProbe:
  exec: {command: [rowfleet, health, localhost]}
  periodSeconds: 20
  timeoutSeconds: 10
  failureThreshold: 9
  terminationGracePeriodSeconds: 30
{{- end }}

{{/* A hook's job, which runs `rowfleet` with .arguments. .config is as for the volumes. */}}
{{- define "rowfleet.hookJob" -}}
{{- $ := .root -}}
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $.Release.Name }}-{{ .name }}
  labels: {{- include "rowfleet.labels" $ | nindent 4 }}
  annotations:
    helm.sh/hook: {{ .hook }}
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 1
  template:
    spec:
      {{- include "rowfleet.pod" $ | nindent 6 }}
      restartPolicy: Never
      nodeSelector: {{ toJson $.Values.coordinator.nodeSelector }}
      tolerations: {{ toJson $.Values.coordinator.tolerations }}
      containers:
        - name: {{ .name }}
          command: [rowfleet, {{ join ", " .arguments }}, --config=/etc/rowfleet/fleet.yaml]
          {{- include "rowfleet.container" $ | nindent 10 }}
          resources: {{ toJson $.Values.coordinator.resources }}
          volumeMounts: {{- include "rowfleet.volumeMounts" $ | nindent 12 }}
      volumes: {{- include "rowfleet.volumes" . | nindent 8 }}
{{- end }}
