# The tutorial removes this object from the release, to show pruning.
apiVersion: v1
kind: ConfigMap
metadata:
  name: sale
data:
  discount: "10"
