# `ckpttrace watch --all` on every Linux node. docs/containers.md explains the privileges.
apiVersion: v1
kind: Namespace
metadata:
  name: ckpttrace
  labels:
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: ckpttrace
  namespace: ckpttrace
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: ckpttrace}
  template:
    metadata:
      labels: {app.kubernetes.io/name: ckpttrace}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9543"}
    spec:
      hostPID: true
      automountServiceAccountToken: false
      nodeSelector: {kubernetes.io/os: linux}
      # Database nodes are often tainted.
      tolerations: [{operator: Exists, effect: NoSchedule}]
      # A trace that is being saved gets 30 s to reach the disk.
      terminationGracePeriodSeconds: 45
      containers:
        - name: ckpttrace
          # Push the result of `make image` to your registry, and name it here.
          image: localhost/ckpttrace:0.1.0
          # A pod that has moved to another node is forgotten before CkpttraceSeesNoServer fires.
          args: [watch, --all, --output=/traces, "--listen=0.0.0.0:9543", --forget-after=3m]
          ports: [{name: metrics, containerPort: 9543}]
          readinessProbe:
            tcpSocket: {port: metrics}
          # Memory grows with the number of clusters. A CPU limit would make the recorder lose events.
          resources:
            requests: {cpu: 50m, memory: 256Mi}
            limits: {memory: 2Gi}
          securityContext:
            runAsUser: 0
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              add: [SYS_ADMIN, SYS_PTRACE, DAC_READ_SEARCH, FOWNER, SETUID, SETGID, KILL]
            # The default profiles keep a container from looking into other processes.
            appArmorProfile: {type: Unconfined}
            seLinuxOptions: {type: spc_t}
          volumeMounts:
            - {name: traces, mountPath: /traces}
            - {name: cgroups, mountPath: /sys/fs/cgroup, readOnly: true}
      volumes:
        - {name: traces, hostPath: {path: /var/lib/ckpttrace, type: DirectoryOrCreate}}
        - {name: cgroups, hostPath: {path: /sys/fs/cgroup, type: Directory}}
