{{/* The keys of the fleet.yaml that the chart sets itself. */}}
{{- define "rowfleet.ownSettings" -}}
{{- $partitions := int .Values.partitions -}}
# By id. The k-th server of line m holds copy k of partition m - k.
servers:
  {{- range $line := until $partitions }}
  {{- range $copy := until (int $.Values.copies) }}
  {{- $partition := mod (add $line (mul $copy (sub $partitions 1))) $partitions }}
  - {{ $.Release.Name }}-p{{ $partition }}-{{ $copy }}.{{ include "rowfleet.domain" $ }}
  {{- end }}
  {{- end }}
copies: {{ int .Values.copies }}
min_copies: {{ int .Values.minCopies }}
coordinator: {{ include "rowfleet.viewStore" . | quote }}
bind: 0.0.0.0
mutual_tls: {{ .Values.tls.mutual }}
metrics_port: {{ int .Values.metrics.port }}
handover_timeout: {{ int .Values.handoverTimeout }}
{{- if .Values.server.gpu }}
device: cuda:0
{{- end }}
{{- if .Values.etcd.tlsSecretName }}
etcd_ca: /etc/rowfleet-etcd/ca.crt
etcd_cert: /etc/rowfleet-etcd/tls.crt
etcd_key: /etc/rowfleet-etcd/tls.key
{{- end }}
{{- if .Values.checkpoints.enabled }}
checkpoint_dir: /var/lib/rowfleet/checkpoints
checkpoint_every: {{ int .Values.checkpoints.every }}
keep_checkpoints: {{ int .Values.checkpoints.keep }}
restore: {{ quote .Values.checkpoints.restore }}
{{- end }}
{{- end }}

{{- define "rowfleet.fleetYaml" -}}
{{ include "rowfleet.ownSettings" . }}
{{- with .Values.fleet }}
{{ toYaml . }}
{{- end }}
{{- end }}

{{/* What all servers of a running fleet must agree on, so that no rolling upgrade can change it. */}}
{{- define "rowfleet.fixedSettings" -}}
partitions: "{{ int .Values.partitions }}"
copies: "{{ int .Values.copies }}"
minCopies: "{{ int .Values.minCopies }}"
etcd.endpoints: {{ join "," .Values.etcd.endpoints | quote }}
token.secretName: {{ include "rowfleet.tokenSecret" . | quote }}
tls: {{ ternary "mutual" (ternary "off" "on" (empty .Values.tls.secretName)) .Values.tls.mutual | quote }}
{{- end }}
