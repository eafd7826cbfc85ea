{{- if not .Values.token.secretName }}
{{- $name := include "rowfleet.tokenSecret" . }}
{{- $known := (lookup "v1" "Secret" .Release.Namespace $name).data | default dict }}
# With another token, a restarted server could not rejoin. So this one is reused, and is immutable.
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  labels: {{- include "rowfleet.labels" . | nindent 4 }}
  annotations: {helm.sh/resource-policy: keep}
immutable: true
data:
  token: {{ $known.token | default (randAlphaNum 48 | b64enc) | quote }}
{{- end }}
