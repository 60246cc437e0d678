# No controller removes this finalizer, so the deletion of this object gets stuck. The tutorial shows how to fix that.
apiVersion: v1
kind: ConfigMap
metadata:
  name: orders
  finalizers: [example.com/archive]
data:
  count: "3"
