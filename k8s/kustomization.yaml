# docs/deployment.md lists the secrets that these manifests expect.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: evalfarm

resources:
  - namespace.yaml
  - serviceaccount.yaml
  - redis.yaml
  - gate.yaml
  - scheduler.yaml
  - worker.yaml
  - autoscaler.yaml
  - flower.yaml

labels:
  - pairs: {app.kubernetes.io/name: evalfarm}
    includeSelectors: true

# Add newName: with the place to which you pushed the image.
images:
  - name: evalfarm
    newTag: 0.2.0

configMapGenerator:
  - name: settings
    files: [evalfarm.toml]

patches:
  - path: patches/restricted.yaml
    target: {kind: Deployment}
  - path: patches/broker.yaml
    target: {kind: Deployment, name: gate|scheduler|worker|flower}
  - path: patches/store.yaml
    target: {kind: Deployment, name: gate|scheduler|worker}
