# Needs a Secret named kernelgate with the keys `redis-url`, `s3-access-key` and `s3-secret-key`.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: kernelgate-worker
spec:
  replicas: 2
  # A new worker comes before an old one goes, so that its sessions have somewhere to move.
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  minReadySeconds: 15
  selector:
    matchLabels: {app: kernelgate-worker}
  template:
    metadata:
      labels: {app: kernelgate-worker}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 300
      # The pod's first process then collects the orphans that sessions leave.
      shareProcessNamespace: true
      securityContext:
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
      containers:
        - name: worker
          image: kernelgate
          args: [worker]
          env:
            - name: KERNELGATE_REDIS
              valueFrom:
                secretKeyRef: {name: kernelgate, key: redis-url}
            - name: KERNELGATE_WORKSPACES_DIR
              value: /workspaces
            - name: KERNELGATE_STORE_URL
              value: s3://your-bucket/kernelgate
            - name: KERNELGATE_STORE_S3_REGION
              value: us-east-1
            - name: KERNELGATE_STORE_S3_ACCESS_KEY
              valueFrom:
                secretKeyRef: {name: kernelgate, key: s3-access-key}
            - name: KERNELGATE_STORE_S3_SECRET_KEY
              valueFrom:
                secretKeyRef: {name: kernelgate, key: s3-secret-key}
          # Unless the kubelet has singleProcessOOMKill, running out of memory ends every session (docs/operations.md).
          resources:
            requests: {cpu: "2", memory: 8Gi}
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: state, mountPath: /var/lib/kernelgate}
            - {name: workspaces, mountPath: /workspaces}
      volumes:
        - name: state
          emptyDir: {}
        - name: workspaces
          persistentVolumeClaim: {claimName: kernelgate-workspaces}
---
# Workspaces must outlive the pods. Name a storageClassName that is a shared file system, if the default is not.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: kernelgate-workspaces
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests: {storage: 100Gi}
