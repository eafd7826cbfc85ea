# Gives each pod a host name, which resolves before the pod is ready and while it stops.
apiVersion: v1
kind: Service
metadata:
  name: {{ quote .Release.Name }}
  labels: {{- include "rowfleet.labels" . | nindent 4 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{- include "rowfleet.selector" . | nindent 4 }}
  ports:
    - {name: grpc, port: 30050}
