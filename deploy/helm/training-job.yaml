# Two trainers for the release "fleet": kubectl create -f training-job.yaml
# Put your own image and command here, and the same number in completions, parallelism and WORLD_SIZE.
apiVersion: batch/v1
kind: Job
metadata:
  name: train
spec:
  completionMode: Indexed
  completions: 2
  parallelism: 2
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      subdomain: train
      securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: trainer
          image: rowfleet-trainer
          imagePullPolicy: IfNotPresent
          command: [python, examples/recommender.py]
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          env:
            - {name: ROWFLEET_IP_CONFIG, value: /etc/rowfleet/ip_config.txt}
            - name: ROWFLEET_TOKEN
              valueFrom: {secretKeyRef: {name: fleet-token, key: token}}
            - name: ROWFLEET_JOB
              valueFrom:
                fieldRef: {fieldPath: "metadata.labels['batch.kubernetes.io/controller-uid']"}
            - name: RANK
              valueFrom:
                fieldRef:
                  fieldPath: metadata.annotations['batch.kubernetes.io/job-completion-index']
            - {name: WORLD_SIZE, value: "2"}
            - {name: MASTER_ADDR, value: train-0.train}  # These two are for torch.distributed.
            - {name: MASTER_PORT, value: "29500"}
          volumeMounts:
            - {name: addresses, mountPath: /etc/rowfleet}
      volumes:
        - name: addresses
          configMap: {name: fleet-addresses}
---
# Gives the trainers the names train-0.train, train-1.train and so on.
apiVersion: v1
kind: Service
metadata:
  name: train
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {batch.kubernetes.io/job-name: train}
