# The identity of the pods that use the store. It has no rights in Kubernetes. To reach the bucket without
# stored keys, bind it to a cloud role, as docs/deployment.md describes.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: evalfarm
automountServiceAccountToken: false
