{{- /* Mistakes that the schema cannot see. This file makes no object. */ -}}
{{- if not .Values.image.repository }}
  {{- fail "set image.repository to where you have pushed the image of deploy/Dockerfile" }}
{{- end }}
{{- if not (regexMatch "^[a-z][-a-z0-9]{0,39}$" .Release.Name) }}
  {{- fail (printf "the release's name %q is part of host names: begin it with a letter, and use no dot and at most 40 characters" .Release.Name) }}
{{- end }}
{{- if gt (int .Values.minCopies) (int .Values.copies) }}
  {{- fail (printf "minCopies is %v, but copies is only %v" .Values.minCopies .Values.copies) }}
{{- end }}
{{- if and .Values.tls.mutual (not .Values.tls.secretName) }}
  {{- fail "tls.mutual needs a tls.secretName" }}
{{- end }}
{{- if and .Values.checkpoints.existingClaim (not .Values.checkpoints.enabled) }}
  {{- fail "checkpoints.existingClaim is given, but would not be used: set checkpoints.enabled too" }}
{{- end }}
{{- if and .Values.etcd.tlsSecretName (not .Values.etcd.endpoints) }}
  {{- fail "etcd.tlsSecretName needs etcd.endpoints" }}
{{- end }}
{{- if regexMatch "[:@][^/]*$" .Values.image.repository }}
  {{- fail (printf "image.repository is %q; give its tag in image.tag" .Values.image.repository) }}
{{- end }}

{{- $own := include "rowfleet.ownSettings" . | fromYaml }}
{{- $unusable := list "ip_config" "server_id" "num_clients" "token_file" "tls_ca" "tls_cert" "tls_key" "tls_name" }}
{{- range keys .Values.fleet }}
  {{- if or (hasKey $own .) (has . $unusable) }}
    {{- fail (printf "fleet.%s cannot be given, as the chart's own values decide it" .) }}
  {{- end }}
{{- end }}

{{- $running := (lookup "v1" "ConfigMap" .Release.Namespace (printf "%s-addresses" .Release.Name)).data | default dict }}
{{- range $key, $value := include "rowfleet.fixedSettings" . | fromYaml }}
  {{- if and (hasKey $running $key) (ne (get $running $key) $value) }}
    {{- fail (printf "a running fleet cannot change %s from %q to %q. Pass its earlier values too, as with --reuse-values; or uninstall it, which with checkpoints.enabled saves its tables, and install it again" $key (get $running $key) $value) }}
  {{- end }}
{{- end }}
{{- $config := (lookup "v1" "ConfigMap" .Release.Namespace (printf "%s-config" .Release.Name)).data | default dict }}
{{- if and (get $config "fleet.yaml" | fromYaml).checkpoint_dir (not .Values.checkpoints.enabled) }}
  {{- fail "a running fleet cannot change checkpoints.enabled to false. Pass its earlier values too, as with --reuse-values; or set checkpoints.every=0" }}
{{- end }}
