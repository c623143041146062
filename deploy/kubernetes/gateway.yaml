# Needs a Secret named kernelgate with the keys `token` and `redis-url`; see docs/operations.md.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: kernelgate-gateway
spec:
  replicas: 2
  selector:
    matchLabels: {app: kernelgate-gateway}
  template:
    metadata:
      labels: {app: kernelgate-gateway}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      containers:
        - name: gateway
          image: kernelgate
          args: [gateway]
          env:
            - name: KERNELGATE_TOKEN
              valueFrom:
                secretKeyRef: {name: kernelgate, key: token}
            - name: KERNELGATE_REDIS
              valueFrom:
                secretKeyRef: {name: kernelgate, key: redis-url}
            # For rediss:// with a private authority, and a client certificate:
            # - {name: KERNELGATE_REDIS_TLS_CA_FILE, value: /etc/redis-tls/ca.crt}
            # - {name: KERNELGATE_REDIS_TLS_CERT_FILE, value: /etc/redis-tls/tls.crt}
            # - {name: KERNELGATE_REDIS_TLS_KEY_FILE, value: /etc/redis-tls/tls.key}
            # With ingress.yaml:
            # - {name: KERNELGATE_GATEWAY_PUBLIC_URL, value: "https://kernelgate.example.org"}
            # - {name: KERNELGATE_PORTS_URL, value: "https://*.ports.example.net"}
          ports:
            - {name: http, containerPort: 8787}
          # Not /readyz: while Redis or the workers are away, clients should still hear why.
          readinessProbe:
            httpGet: {path: /healthz, port: http}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
          resources:
            requests: {cpu: 250m, memory: 256Mi}
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: redis-tls, mountPath: /etc/redis-tls, readOnly: true}
      volumes:
        - name: redis-tls
          secret: {secretName: kernelgate-redis-tls, optional: true}
---
apiVersion: v1
kind: Service
metadata:
  name: kernelgate
spec:
  selector: {app: kernelgate-gateway}
  ports:
    - {name: http, port: 80, targetPort: http}
