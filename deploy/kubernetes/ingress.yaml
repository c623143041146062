# One name for the notebook and the API, and a wildcard for sessions' ports; see docs/ports.md.
# gateway.yaml must name the same two. The Secret holds a certificate for both.
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: kernelgate
  # For ingress-nginx. Any other controller must also pass WebSockets and streams, and keep the Host header.
  annotations:
    nginx.ingress.kubernetes.io/proxy-body-size: "0"
    nginx.ingress.kubernetes.io/proxy-buffering: "off"
    nginx.ingress.kubernetes.io/proxy-request-buffering: "off"
    nginx.ingress.kubernetes.io/proxy-read-timeout: "86400"
    # Its usual log has the query and the Referer, which can hold a token or a port's secret name.
    nginx.ingress.kubernetes.io/enable-access-log: "false"
spec:
  tls:
    - hosts: [kernelgate.example.org, "*.ports.example.net"]
      secretName: kernelgate-tls
  rules:
    - host: kernelgate.example.org
      http: &gateways
        paths:
          - path: /
            pathType: Prefix
            backend:
              service: {name: kernelgate, port: {name: http}}
    - host: "*.ports.example.net"
      http: *gateways
