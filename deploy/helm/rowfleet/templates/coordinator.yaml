{{- if include "rowfleet.hasCoordinator" . }}
{{- $selector := printf "%s\napp.kubernetes.io/component: coordinator" (include "rowfleet.selector" .) }}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ .Release.Name }}-coordinator
  labels: {{- include "rowfleet.labels" . | nindent 4 }}
spec:
  replicas: 1
  serviceName: {{ quote .Release.Name }}
  podManagementPolicy: Parallel  # So that an upgrade can replace a pod that never became ready.
  selector:
    matchLabels: {{- $selector | nindent 6 }}
  template:
    metadata:
      labels: {{- $selector | nindent 8 }}
    spec:
      {{- include "rowfleet.pod" . | nindent 6 }}
      priorityClassName: {{ quote .Values.server.priorityClassName }}
      nodeSelector: {{ toJson .Values.coordinator.nodeSelector }}
      tolerations: {{ toJson .Values.coordinator.tolerations }}
      affinity:
        # If it is lost together with a server, that server's partition waits for it.
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution: {{- include "rowfleet.awayFromServers" . | nindent 12 }}
      containers:
        - name: coordinator
          command:
            - rowfleet
            - coordinator
            - --bind=0.0.0.0:30050
            - --state=/var/lib/rowfleet/views/state
            - --mutual-tls={{ .Values.tls.mutual }}
          {{- include "rowfleet.container" . | nindent 10 }}
          ports:
            - {name: grpc, containerPort: 30050}
          resources: {{ toJson .Values.coordinator.resources }}
          {{- include "rowfleet.aliveProbes" . | nindent 10 }}
          volumeMounts:
            {{- include "rowfleet.volumeMounts" . | nindent 12 }}
            - {name: views, mountPath: /var/lib/rowfleet/views}
      volumes: {{- include "rowfleet.volumes" (dict "root" . "config" "config") | nindent 8 }}
  volumeClaimTemplates:
    - metadata: {name: views}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.coordinator.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: {storage: {{ .Values.coordinator.size }}}
{{- end }}
