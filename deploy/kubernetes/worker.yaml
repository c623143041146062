# Needs a Secret named kernelgate with the key `redis-url`, and `s3-access-key` and `s3-secret-key` unless the
# service account has a role.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: kernelgate-worker
  # On EKS, name the role here, or associate one through Pod Identity.
  # annotations:
  #   eks.amazonaws.com/role-arn: arn:aws:iam::123456789012:role/kernelgate
---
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
      serviceAccountName: kernelgate-worker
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
            # For rediss:// with a private authority, and a client certificate:
            # - {name: KERNELGATE_REDIS_TLS_CA_FILE, value: /etc/redis-tls/ca.crt}
            # - {name: KERNELGATE_REDIS_TLS_CERT_FILE, value: /etc/redis-tls/tls.crt}
            # - {name: KERNELGATE_REDIS_TLS_KEY_FILE, value: /etc/redis-tls/tls.key}
            - name: KERNELGATE_WORKSPACES_DIR
              value: /workspaces
            - name: KERNELGATE_STORE_URL
              value: s3://your-bucket/kernelgate
            - name: KERNELGATE_STORE_S3_REGION
              value: us-east-1
            - name: KERNELGATE_STORE_S3_ACCESS_KEY
              valueFrom:
                secretKeyRef: {name: kernelgate, key: s3-access-key, optional: true}
            - name: KERNELGATE_STORE_S3_SECRET_KEY
              valueFrom:
                secretKeyRef: {name: kernelgate, key: s3-secret-key, optional: true}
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
            - {name: redis-tls, mountPath: /etc/redis-tls, readOnly: true}
      volumes:
        - name: state
          emptyDir: {}
        - name: workspaces
          persistentVolumeClaim: {claimName: kernelgate-workspaces}
        - name: redis-tls
          secret: {secretName: kernelgate-redis-tls, optional: true}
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
