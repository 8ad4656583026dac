# The store and the settings. Flower needs neither.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  template:
    spec:
      serviceAccountName: evalfarm
      containers:
        - name: main
          env:
            # Named alone, so that a pod without it fails to start instead of trying a local folder.
            - name: EVALFARM_STORE
              valueFrom:
                secretKeyRef: {name: evalfarm-store, key: EVALFARM_STORE}
            - name: EVALFARM_CONFIG
              value: /etc/evalfarm/evalfarm.toml
          volumeMounts:
            - {name: settings, mountPath: /etc/evalfarm, readOnly: true}
      volumes:
        - name: settings
          configMap: {name: settings}
