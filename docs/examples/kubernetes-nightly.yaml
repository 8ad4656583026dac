# A nightly bench of the registered pack "tutor". The Job fails if it is worse than the earlier ones beyond noise.
# It needs a token with the scope run, and the image that the farm runs:
#   kubectl -n evalfarm create secret generic evalfarm-nightly --from-literal=EVALFARM_TOKEN=...
apiVersion: batch/v1
kind: CronJob
metadata:
  name: nightly
  namespace: evalfarm
spec:
  schedule: "17 3 * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 2
      # Exit 1 means drift, which a retry would only find again.
      podFailurePolicy:
        rules:
          - action: FailJob
            onExitCodes: {containerName: trend, operator: In, values: [1]}
      template:
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          enableServiceLinks: false
          securityContext:
            runAsNonRoot: true
            runAsUser: 10001
            seccompProfile: {type: RuntimeDefault}
          initContainers:
            - &step
              name: bench
              image: evalfarm:0.2.0
              # With the Job's name as its key, a retry follows the same run.
              args: [teaching-bench, --cases=tutor, --key=$(JOB), --label=schedule=nightly]
              env:
                - {name: EVALFARM_URL, value: "http://gate:8700"}
                - name: JOB
                  valueFrom:
                    fieldRef: {fieldPath: "metadata.labels['batch.kubernetes.io/job-name']"}
              envFrom:
                - secretRef: {name: evalfarm-nightly}
              resources:
                requests: {cpu: 50m, memory: 128Mi}
                limits: {memory: 256Mi}
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: {drop: [ALL]}
          containers:
            - <<: *step
              name: trend
              args: [trend, --cases=tutor, --fail-on-drift, --limit=14]
