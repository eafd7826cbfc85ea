# docs/kubernetes.md explains these. A running fleet keeps its partitions, copies, minCopies, view
# store, token and use of TLS: an upgrade that changes one is refused.

image:
  repository: ""  # Where you have pushed the image of deploy/Dockerfile. It must be given.
  tag: latest
  pullPolicy: IfNotPresent
  pullSecrets: []  # Their names.

partitions: 2
copies: 2  # Each needs a node of its own.
minCopies: 1

# Seconds for which a server that is told to stop, but has its partition's last in-sync copy, goes
# on serving while another catches up. It is a week, so that there is time to mend a stuck upgrade.
handoverTimeout: 604800
# Further seconds before it is killed, in which it saves a checkpoint if it can.
saveTimeout: 300

# Any other keys of a fleet.yaml, such as tables, max_memory or part_config. Helm reads them first,
# so quote a name such as "no" or "1e3", and a number of over 15 digits.
fleet: {}

token:
  secretName: ""  # A secret with the key "token". By default the chart makes one, and keeps it.

tls:
  secretName: ""  # A secret with ca.crt, tls.crt and tls.key, as cert-manager writes it.
  name: ""  # A DNS name in the certificate. The default is the release's name.
  mutual: false

checkpoints:
  enabled: false
  existingClaim: ""  # ReadWriteMany. By default the chart makes a claim, and keeps it.
  size: 100Gi
  storageClass: ""
  every: 600  # Seconds. With 0, only trainers and an uninstall save.
  keep: 3
  restore: latest

metrics:
  port: 9400
  podMonitor:  # For the Prometheus Operator.
    enabled: false
    labels: {}

server:
  gpu: false  # Gives each server a GPU, and puts its tables there. It needs the CUDA image.
  resources:
    requests: {cpu: 500m, memory: 512Mi}
  env: []
  volumes: []  # For the files that `fleet` names.
  volumeMounts: []
  annotations: {}
  nodeSelector: {}
  tolerations: []
  priorityClassName: ""
  # The node label that the copies of a partition must differ in, such as topology.kubernetes.io/zone.
  # With "" they may share a node, for a trial on one machine.
  separateCopiesBy: kubernetes.io/hostname

coordinator:
  size: 1Gi
  storageClass: ""
  resources:
    requests: {cpu: 50m, memory: 64Mi}
  nodeSelector: {}
  tolerations: []

etcd:
  endpoints: []  # As HOST[:PORT]. With any, the views are kept there, and there is no coordinator.
  tlsSecretName: ""  # A secret with ca.crt, tls.crt and tls.key.
