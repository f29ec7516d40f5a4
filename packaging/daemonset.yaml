# profd on every node of a Kubernetes cluster, 1.30 or later. The namespace has to admit privileged pods.
apiVersion: v1
kind: ConfigMap
metadata:
  name: profd
data:
  profd.conf: |
    # The container's own /sys hides the energy counters.
    sysfs = /host/sys
    # A ConfigMap is no place for a password: mount a Secret, and name it with push-header-file.
    # push = https://pyroscope.example:4040
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: profd
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: profd
  template:
    metadata:
      labels:
        app.kubernetes.io/name: profd
    spec:
      # Processes outside profd's pid namespace would have no user stacks.
      hostPID: true
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 45
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - operator: Exists
      containers:
        - name: profd
          # Built from packaging/Containerfile. Put your registry in front.
          image: profd:0.1.0
          # Otherwise a push's host would be the pod, whose name changes. Other labels go here too: flags win.
          args: ["--push-label", "host=$(NODE_NAME)"]
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
          securityContext:
            runAsUser: 0
            allowPrivilegeEscalation: true # Kubernetes accepts SYS_ADMIN only with this
            readOnlyRootFilesystem: true
            # The runtimes' default profiles forbid reading other containers' mappings.
            appArmorProfile:
              type: Unconfined
            seLinuxOptions:
              type: spc_t
            capabilities:
              drop: [ALL]
              add: [BPF, PERFMON, SYS_ADMIN, SYS_PTRACE, DAC_READ_SEARCH, SYSLOG, SETUID, SETGID, KILL, IPC_LOCK, CHOWN]
          resources:
            requests:
              cpu: 20m
              memory: 128Mi
            limits:
              memory: 2Gi
          readinessProbe:
            exec:
              command: [profctl, status]
            periodSeconds: 30
            timeoutSeconds: 10
          volumeMounts:
            - {name: config, mountPath: /etc/profd, readOnly: true}
            - {name: store, mountPath: /var/lib/profd}
            - {name: socket, mountPath: /run/profd}
            - {name: sys, mountPath: /host/sys, readOnly: true}
      volumes:
        - name: config
          configMap: {name: profd, defaultMode: 0400}
        - name: store
          hostPath: {path: /var/lib/profd, type: DirectoryOrCreate}
        - name: socket
          emptyDir: {}
        - name: sys
          hostPath: {path: /sys, type: Directory}
