# Deletes preview namespaces that are older than three days, once an hour.
apiVersion: v1
kind: Namespace
metadata: {name: previews}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: expire, namespace: previews}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: expire-previews}
rules:
  # unwind searches every kind before it deletes a namespace. This includes Secrets, where Helm keeps its records.
  - {apiGroups: ["*"], resources: ["*"], verbs: [get, list, watch]}
  # List here every kind that your previews contain.
  - apiGroups: [""]
    resources:
      - namespaces
      - configmaps
      - endpoints
      - limitranges
      - persistentvolumeclaims
      - pods
      - resourcequotas
      - secrets
      - serviceaccounts
      - services
    verbs: [delete]
  - {apiGroups: [apps], resources: [controllerrevisions, daemonsets, deployments, replicasets, statefulsets], verbs: [delete]}
  - {apiGroups: [autoscaling], resources: [horizontalpodautoscalers], verbs: [delete]}
  - {apiGroups: [batch], resources: [cronjobs, jobs], verbs: [delete]}
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [delete]}
  - {apiGroups: [networking.k8s.io], resources: [ingresses, networkpolicies], verbs: [delete]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [delete]}
  - {apiGroups: [rbac.authorization.k8s.io], resources: [rolebindings, roles], verbs: [delete]}
  # The locks.
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create, update, patch, delete]}
  # The state of releases that unwind applied, and the journal.
  - {apiGroups: [""], resources: [secrets], verbs: [create, update, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: expire-previews}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: expire-previews}
subjects:
  - {kind: ServiceAccount, name: expire, namespace: previews}
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: expire, namespace: previews}
spec:
  schedule: "17 * * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 0
      template:
        spec:
          serviceAccountName: expire
          restartPolicy: Never
          containers:
            - name: unwind
              # Build an image that contains the unwind program.
              image: registry.example.com/unwind
              command: [unwind]
              args: [delete, namespace, --selector=env=preview, --older-than=3d, "--include=all,releases", --no-backup, --yes]
