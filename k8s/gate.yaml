# One at a time. Its state is in the store, and a waiting client rides out the restart.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: gate
spec:
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/component: gate}
  template:
    metadata:
      labels: {app.kubernetes.io/component: gate}
    spec:
      containers:
        - name: main
          image: evalfarm
          args: [gate, --host=0.0.0.0, --port=8700]
          ports:
            - {name: http, containerPort: 8700}
          env:
            - name: EVALFARM_ADMIN_TOKEN
              valueFrom:
                secretKeyRef: {name: evalfarm, key: admin-token}
          envFrom:
            - secretRef: {name: evalfarm-store}
            - secretRef: {name: evalfarm-notify, optional: true}
          resources:
            requests: {cpu: 250m, memory: 512Mi}
            limits: {memory: 2Gi}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 90
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 10
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 10
---
apiVersion: v1
kind: Service
metadata:
  name: gate
spec:
  selector: {app.kubernetes.io/component: gate}
  ports:
    - {name: http, port: 8700, targetPort: http}
