{{- /*
Before an upgrade touches a fleet that is serving, this calls it with the new image, fleet.yaml and
certificate. So a mistake in one of those fails the upgrade, and restarts nothing.
*/ -}}
{{- $first := lookup "apps/v1" "StatefulSet" .Release.Namespace (printf "%s-p0" .Release.Name) }}
{{- if dig "status" "readyReplicas" 0 $first }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-check
  labels: {{- include "rowfleet.labels" . | nindent 4 }}
  annotations:
    helm.sh/hook: pre-upgrade
    helm.sh/hook-weight: "-1"
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
data:
  fleet.yaml: | {{- include "rowfleet.fleetYaml" . | nindent 4 }}
---
{{ include "rowfleet.hookJob" (dict "root" . "name" "check" "hook" "pre-upgrade" "config" "check" "arguments" (list "status")) }}
{{- end }}
