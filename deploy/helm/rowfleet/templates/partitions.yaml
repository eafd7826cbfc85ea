{{- /*
Each partition has its own StatefulSet and budget, whose pods are its copies. So the partitions are
upgraded and drained side by side, but each only one copy at a time.
*/ -}}
{{- $hasBackups := gt (int .Values.copies) 1 }}
{{- $checksum := include "rowfleet.fleetYaml" . | sha256sum }}
{{- $server := .Values.server }}
{{- range $partition := until (int .Values.partitions) }}
{{- $selector := printf "%s\nrowfleet/partition: \"%d\"" (include "rowfleet.serverSelector" $) $partition }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $.Release.Name }}-p{{ $partition }}
  labels: {{- include "rowfleet.labels" $ | nindent 4 }}
spec:
  maxUnavailable: {{ ternary 1 0 $hasBackups }}
  unhealthyPodEvictionPolicy: {{ ternary "AlwaysAllow" "IfHealthyBudget" $hasBackups }}
  selector:
    matchLabels: {{- $selector | nindent 6 }}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $.Release.Name }}-p{{ $partition }}
  labels: {{- include "rowfleet.labels" $ | nindent 4 }}
    app.kubernetes.io/component: server
spec:
  replicas: {{ int $.Values.copies }}
  serviceName: {{ quote $.Release.Name }}
  podManagementPolicy: Parallel  # No server is ready until all have started.
  updateStrategy:
    type: {{ ternary "RollingUpdate" "OnDelete" $hasBackups }}
  selector:
    matchLabels: {{- $selector | nindent 6 }}
  template:
    metadata:
      labels: {{- $selector | nindent 8 }}
      annotations:
        {{- dict "rowfleet/config" $checksum "prometheus.io/scrape" "true" "prometheus.io/port" (toString (int $.Values.metrics.port)) | merge (deepCopy $server.annotations) | toYaml | nindent 8 }}
    spec:
      {{- include "rowfleet.pod" $ | nindent 6 }}
      terminationGracePeriodSeconds: {{ add $.Values.handoverTimeout $.Values.saveTimeout }}
      priorityClassName: {{ quote $server.priorityClassName }}
      nodeSelector: {{ toJson $server.nodeSelector }}
      tolerations: {{ toJson $server.tolerations }}
      affinity:
        podAntiAffinity:
          {{- if and $hasBackups $server.separateCopiesBy }}
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: {{ quote $server.separateCopiesBy }}
              labelSelector:
                matchLabels: {{- $selector | nindent 18 }}
          {{- end }}
          preferredDuringSchedulingIgnoredDuringExecution: {{- include "rowfleet.awayFromServers" $ | nindent 12 }}
      # The pods numbered 0 are the primaries, and do most of the work, so they spread by themselves.
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "rowfleet.serverSelector" $ | nindent 14 }}
          matchLabelKeys: [apps.kubernetes.io/pod-index]
      containers:
        - name: server
          command:
            - rowfleet
            - server
            - --config=/etc/rowfleet/fleet.yaml
            - --host=$(POD_NAME).{{ include "rowfleet.domain" $ }}
          {{- include "rowfleet.container" $ | nindent 10 }}
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            {{- range $server.env }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - {name: grpc, containerPort: 30050}
            - {name: metrics, containerPort: {{ int $.Values.metrics.port }}}
          {{- $gpu := ternary (dict "limits" (dict "nvidia.com/gpu" 1)) dict $server.gpu }}
          resources: {{ merge (deepCopy $server.resources) $gpu | toJson }}
          {{- include "rowfleet.aliveProbes" $ | nindent 10 }}
          readinessProbe:
            exec: {command: [rowfleet, health, --in-sync, localhost]}
            periodSeconds: 3
            timeoutSeconds: 5
            failureThreshold: 1
          volumeMounts:
            {{- include "rowfleet.volumeMounts" $ | nindent 12 }}
            {{- if $.Values.checkpoints.enabled }}
            - {name: checkpoints, mountPath: /var/lib/rowfleet/checkpoints}
            {{- end }}
            {{- if $.Values.etcd.tlsSecretName }}
            - {name: etcd-tls, mountPath: /etc/rowfleet-etcd, readOnly: true}
            {{- end }}
            {{- range $server.volumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        {{- include "rowfleet.volumes" (dict "root" $ "config" "config") | nindent 8 }}
        {{- if $.Values.checkpoints.enabled }}
        - name: checkpoints
          persistentVolumeClaim: {claimName: {{ include "rowfleet.checkpointClaim" $ | quote }}}
        {{- end }}
        {{- with $.Values.etcd.tlsSecretName }}
        - name: etcd-tls
          secret: {secretName: {{ quote . }}}
        {{- end }}
        {{- range $server.volumes }}
        - {{ toJson . }}
        {{- end }}
{{- end }}
