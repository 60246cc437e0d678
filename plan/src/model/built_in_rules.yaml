# What unwind knows about particular products. The format is the same as that of a user's rules file.
# `leave` is the merge patch that makes a controller keep the external resource when the object is deleted.
rules:
  # terraform-controller
  - groups: [terraform.core.oam.dev]
    kind: Configuration
    plural: configurations
    resolver: terraform-controller
    leave: {spec: {deleteResource: false}}
    inputs: [/spec/hcl, /spec/remote, /spec/path, /spec/gitRef, /spec/variable, /spec/providerRef, /spec/customRegion]
    connectionSecret: /spec/writeConnectionSecretToRef
    connectionSecretOwner: {name: terraform.core.oam.dev/owned-by, namespace: terraform.core.oam.dev/owned-namespace}

  # tofu-controller
  - groups: [infra.contrib.fluxcd.io]
    kind: Terraform
    plural: terraforms
    resolver: tofu-controller
    leave: {spec: {destroyResourcesOnDeletion: false}}
    # This controller keeps the external resource by default, so an object without the field needs no patch.
    except: [{field: /spec/destroyResourcesOnDeletion, holds: [null], leave: {}}]
    inputs: [/spec/sourceRef, /spec/path, /spec/vars, /spec/varsFrom, /spec/values]
    connectionSecret: /spec/writeOutputsToSecret
    suspendedBy: /spec/suspend

  # Crossplane. A provider can use any API group, so its objects are also recognized by their finalizer.
  - groups: ["*.crossplane.io", "*.upbound.io"]
    finalizer: finalizer.managedresource.crossplane.io
    requires: /spec/forProvider
    identity: [/metadata/annotations/crossplane.io~1external-name]
    # An external name is unique only within an account, a region or a parent.
    qualifiers:
      - /spec/providerConfigRef/name
      - /spec/forProvider/region
      - /spec/forProvider/zone
      - /spec/forProvider/project
      - /spec/forProvider/resourceGroupName
      - /spec/forProvider/instance
    # Unlike a ClusterProviderConfig, a ProviderConfig of one name is another object in each namespace.
    perNamespace: [{field: /spec/providerConfigRef/kind, holds: [ProviderConfig]}]
    # Each provider has other parents, so equal names alone prove nothing.
    confirmedBy: [/status/atProvider/arn, /status/atProvider/selfLink]
    leave: {spec: {deletionPolicy: Orphan}}
    # The first exception that applies wins, so the order matters.
    except:
      - {field: /spec/managementPolicies, holds: [Delete], leave: {spec: {managementPolicies: [Observe]}}}
      - {field: /spec/managementPolicies, holds: [Observe], leave: {}}
      - {field: /spec/deletionPolicy, holds: [Delete, Orphan], leave: {spec: {deletionPolicy: Orphan}}}
      - field: /spec/managementPolicies
        holds: ["*"]
        leave: {spec: {managementPolicies: [Observe, Create, Update, LateInitialize]}}
    inputs: [/spec/forProvider]

  # AWS Controllers for Kubernetes
  - groups: ["*.services.k8s.aws"]
    identity: [/status/ackResourceMetadata/arn]
    leave: {metadata: {annotations: {services.k8s.aws/deletion-policy: retain}}}
    observesIf: [{field: /metadata/annotations/services.k8s.aws~1read-only, holds: ["true"]}]
    namespaceKeeps:
      annotation: "{group}/deletion-policy"
      holds: [retain]
      unless: /metadata/annotations/services.k8s.aws~1deletion-policy
    inputs: [/spec]

  # Azure Service Operator
  - groups: ["*.azure.com"]
    requires: /status/id
    identity: [/status/id]
    leave: {metadata: {annotations: {serviceoperator.azure.com/reconcile-policy: detach-on-delete}}}
    observesIf: [{field: /metadata/annotations/serviceoperator.azure.com~1reconcile-policy, holds: [skip]}]
    namespaceKeeps:
      annotation: serviceoperator.azure.com/reconcile-policy
      holds: [skip, detach-on-delete]
      unless: /metadata/annotations/serviceoperator.azure.com~1reconcile-policy
    inputs: [/spec]

  # Google Config Connector
  - groups: ["*.cnrm.cloud.google.com"]
    identity: [/spec/resourceID, /metadata/name]
    qualifiers:
      - /metadata/annotations/cnrm.cloud.google.com~1project-id
      - /metadata/annotations/cnrm.cloud.google.com~1folder-id
      - /metadata/annotations/cnrm.cloud.google.com~1organization-id
      - /spec/projectRef
      - /spec/instanceRef
      - /spec/clusterRef
      - /spec/datasetRef
      - /spec/location
      - /spec/region
      - /spec/zone
    # The name of an object of these kinds is not the name of anything in the cloud.
    perNamespace:
      - {field: /kind, holds: [IAMPolicyMember, IAMPolicy, IAMPartialPolicy, IAMAuditConfig]}
    unique: [/status/externalRef, /status/selfLink]
    leave: {metadata: {annotations: {cnrm.cloud.google.com/deletion-policy: abandon}}}
    inputs: [/spec]

# While one of these holds, the controller does not finalize the object.
paused:
  - {groups: ["*"], field: /metadata/annotations/crossplane.io~1paused, holds: ["true"]}
  - {groups: ["*.crossplane.io", "*.upbound.io"], field: /spec/managementPolicies, holds: [[]]}
  - {groups: [cluster.x-k8s.io], field: /spec/paused, holds: [true]}
  - {groups: ["*cluster.x-k8s.io"], field: /metadata/annotations/cluster.x-k8s.io~1paused, holds: ["", "true"]}

# What a controller needs in order to finalize objects that do not name it.
settings:
  - {group: services.k8s.aws, kinds: [IAMRoleSelector], of: ["*.services.k8s.aws"]}
  - {group: core.cnrm.cloud.google.com, kinds: [ConfigConnector, ConfigConnectorContext], of: ["*.cnrm.cloud.google.com"]}

# Kinds that report their readiness as a word in the status, and not as conditions.
readiness:
  # terraform-controller. It tries a failed apply again and again, so that state is not final.
  - group: terraform.core.oam.dev
    kind: Configuration
    field: /status/apply/state
    ready: [Available]
    failed: [ConfigurationSpecNotValid]
    message: /status/apply/message

# How custom resources come back. Any other gets its saved status right after it is created.
restoring:
  - {groups: [velero.io], kinds: [Backup, Restore, "*Request", "PodVolume*", "Data*"], runsOnce: true}
  - {groups: [postgresql.cnpg.io], kinds: [Backup], runsOnce: true}
  - {groups: [cert-manager.io, acme.cert-manager.io], kinds: [CertificateRequest, Order, Challenge], runsOnce: true}
  - {groups: [postgresql.cnpg.io], kinds: [Cluster], pausedBy: {cnpg.io/reconciliationLoop: disabled}}
  - groups: [kafka.strimzi.io]
    kinds: [Kafka, KafkaConnect, KafkaConnector, KafkaMirrorMaker2, KafkaTopic]
    pausedBy: {strimzi.io/pause-reconciliation: "true"}
  - {groups: ["*cluster.x-k8s.io"], pausedBy: {cluster.x-k8s.io/paused: "true"}}
  # Crossplane finds a resource by its external name, which is an annotation.
  - groups: ["*.crossplane.io", "*.upbound.io", "*.toolkit.fluxcd.io", cert-manager.io, gateway.networking.k8s.io]
    rebuildsStatus: true

# What platforms put into namespaces. These objects do not keep a namespace, and are deleted with it.
inEveryNamespace:
  # Istio
  - {kinds: [ConfigMap], names: [istio-ca-root-cert, istio-ca-crl], label: istio.io/config}
  # trust-manager
  - {kinds: [ConfigMap, Secret], label: trust.cert-manager.io/bundle}
  # OpenShift
  - {kinds: [ConfigMap], names: [openshift-service-ca.crt]}
  - group: rbac.authorization.k8s.io
    kinds: [RoleBinding]
    names: ["system:image-pullers", "system:image-builders", "system:deployers"]
  - {kinds: [ServiceAccount], names: [builder, deployer, pipeline], ifServed: project.openshift.io}
  # Rancher
  - {kinds: [ResourceQuota, LimitRange], label: resourcequota.management.cattle.io/default-resource-quota}
  - {group: rbac.authorization.k8s.io, kinds: [RoleBinding], label: authz.cluster.cattle.io/rtb-owner-updated}
  # GKE
  - {kinds: [ResourceQuota], names: [gke-resource-quotas]}
  # terraform-controller
  - {kinds: [ServiceAccount], names: [tf-executor-service-account]}

# How the field managers of installers and of people's tools begin. What they wrote is never taken for a platform's.
authorManagers:
  [kubectl, helm, HashiCorp, Terraform, terraform-provider, pulumi, OpenAPI-Generator, argocd, kustomize-controller, k9s]

# The field managers under which distributions run Kubernetes' own controllers.
controlPlaneManagers: [kube-controller-manager, k3s, kubelite, microshift]

# Programs that have no finalizer, and clean up at their next poll.
pollers:
  - image: external-dns
    interval: 1m
    intervalFlag: interval
    cleansUpWith: {policy: sync}
    idleWith: [once, dry-run]
    variablePrefix: EXTERNAL_DNS_
    dnsNames:
      - /metadata/annotations/external-dns.alpha.kubernetes.io~1hostname
      - /metadata/annotations/external-dns.kubernetes.io~1hostname
      - /spec/rules/*/host
      - /spec/hostnames/*
      - /spec/endpoints/*/dnsName

# The labels of pods that every other pod needs without naming them. Node agents are recognised by their pod spec.
clusterServices: [k8s-app=kube-dns, k8s-app=coredns, k8s-app=kube-proxy]

# What a platform manages. Emptying a cluster keeps these objects, and what they need.
platform:
  # Kubernetes
  - {groups: [rbac.authorization.k8s.io], managers: [kube-apiserver]}
  - {label: kube-aggregator.kubernetes.io/automanaged, unlessInstalled: true}
  - {label: kubernetes.io/bootstrapping, unlessInstalled: true}
  - {annotation: apf.kubernetes.io/autoupdate-spec, unlessInstalled: true}
  - {groups: [rbac.authorization.k8s.io], names: ["system:*"], unlessInstalled: true}
  - {kinds: [PriorityClass], names: ["system-*"]}
  - {kinds: [Service, Endpoints, EndpointSlice], namespaces: [default], names: [kubernetes], unlessInstalled: true}
  - groups: ["*.k8s.io"]
    kinds: [CertificateSigningRequest, ClusterTrustBundle, CSINode, IPAddress, ResourceSlice, ServiceCIDR, VolumeAttachment]
    unlessInstalled: true
  # The add-on manager, which GKE and AKS use
  - {label: addonmanager.kubernetes.io/mode, namespaces: ["", kube-system, "gke-*", "gmp-*"]}
  - {label: addonmanager.kubernetes.io/mode, unlessInstalled: true}
  - {label: kubernetes.io/cluster-service=true, unlessInstalled: true}
  # kubeadm
  - {managers: [kubeadm]}
  - {groups: [rbac.authorization.k8s.io], names: ["kubeadm:*"], unlessInstalled: true}
  # EKS
  - {managers: [eks, eks-internal, eks-auto-mode]}
  - {label: app.kubernetes.io/managed-by=eks}
  # It maps IAM roles to the users and the nodes.
  - {kinds: [ConfigMap], namespaces: [kube-system], names: [aws-auth]}
  - {label: eks.amazonaws.com/component}
  - kinds: [ClusterRole, ClusterRoleBinding, CustomResourceDefinition, FlowSchema, PriorityLevelConfiguration, StorageClass]
    names: ["eks:*", "eks-*", gp2, "*.vpcresources.k8s.aws", "*.networking.k8s.aws", "*.k8s.amazonaws.com", "*.eks.amazonaws.com"]
    unlessInstalled: true
  # GKE
  - {annotation: "components.gke.io/*"}
  - {kinds: [Namespace], names: ["gke-managed-*", gke-gmp-system, gmp-system, gmp-public]}
  - {groups: ["*.gke.io"], namespaces: [""], unlessInstalled: true}
  # AKS
  - {label: kubernetes.azure.com/managedby=aks}
  - {kinds: [Namespace], names: [aks-command, aks-istio-system, app-routing-system]}
  - {kinds: [Secret], namespaces: [kube-system], names: ["sh.helm.release.v1.aks-managed-*"]}
  # OpenShift
  - {kinds: [Namespace], names: [openshift, "openshift-*"]}
  - {annotation: "include.release.openshift.io/*"}
  - {managers: [cluster-version-operator]}
  - {groups: ["*.openshift.io"], namespaces: [""], unlessInstalled: true}
  - {kinds: [CustomResourceDefinition, APIService], names: ["*.openshift.io"], unlessInstalled: true}
  - {kinds: [Service], namespaces: [default], names: [openshift], unlessInstalled: true}
  - {kinds: [Service], label: ingresscontroller.operator.openshift.io/owning-ingresscontroller=default}
  # k3s and RKE2. Their servers apply their manifests again at every start.
  - {managers: ["deploy@*"], namespaces: ["", kube-system]}
  - {groups: [helm.cattle.io], namespaces: [kube-system], names: ["rke2-*"]}
  - {groups: [k3s.cattle.io]}
  # k0s
  - {label: k0s.k0sproject.io/stack}
  - {kinds: [Namespace], names: [k0s-autopilot]}
  - {groups: [autopilot.k0sproject.io, etcd.k0sproject.io, k0s.k0sproject.io]}
  - {kinds: [CustomResourceDefinition], names: ["*.k0sproject.io"], unlessInstalled: true}
  # Talos
  - {managers: [talos]}
  # Rancher. Its users reach the cluster through a tunnel that the agent opens.
  - kinds: [Deployment, DaemonSet, StatefulSet]
    namespaces: ["cattle-*"]
    names: [cattle-cluster-agent, cattle-node-agent, kube-api-auth, rancher-webhook, fleet-agent, system-upgrade-controller]
  - {kinds: [Namespace], names: [cattle-system, cattle-impersonation-system, cattle-fleet-system]}
  - {label: authz.cluster.cattle.io/impersonator}
  - {label: cattle.io/creator=norman, namespaces: [""], unlessInstalled: true}
  - {groups: ["*.cattle.io"], namespaces: [""], unlessInstalled: true}
  - {kinds: [CustomResourceDefinition], names: ["*.cattle.io"], unlessInstalled: true}
  # Gardener
  - {label: resources.gardener.cloud/managed-by}
  - {label: shoot.gardener.cloud/no-cleanup=true}
  # DigitalOcean
  - {label: doks.digitalocean.com/managed=true}
  - {label: c3.doks.digitalocean.com/component}

# What objects stand for outside the cluster. The first entry that applies wins. An object that has one of the `rules`
# above needs no entry. Any other custom resource with a controller's finalizer may stand for something.
externalResources:
  # vcluster shows this in the place of the host's volume.
  - what: disk
    groups: [""]
    kinds: [PersistentVolume]
    when: [{field: /metadata/labels/vcluster.loft.sh~1fake-pv, holds: ["true"]}]
    id: [/metadata/name]
    size: /spec/capacity/storage
    decidedElsewhere: true
  - what: disk
    groups: [""]
    kinds: [PersistentVolume]
    id:
      - /spec/csi/volumeHandle
      - /spec/awsElasticBlockStore/volumeID
      - /spec/gcePersistentDisk/pdName
      - /spec/azureDisk/diskURI
      - /metadata/name
    size: /spec/capacity/storage
    outlivesIf: [{field: /spec/persistentVolumeReclaimPolicy, holds: [Retain, null]}]
  - what: snapshot
    groups: ["*snapshot.storage.k8s.io"]
    kinds: ["*SnapshotContent"]
    id: [/status/snapshotHandle, /status/volumeGroupSnapshotHandle, /spec/source/snapshotHandle]
    outlivesIf: [{field: /spec/deletionPolicy, holds: [Retain]}]
  - what: database
    groups: [k8s.mariadb.com]
    kinds: [Database]
    id: [/spec/name, /metadata/name]
    outlivesIf: [{field: /spec/cleanupPolicy, holds: [Skip]}]
  - what: resource
    groups: [k8s.mariadb.com]
    kinds: [User, Grant]
    outlivesIf: [{field: /spec/cleanupPolicy, holds: [Skip]}]
  - what: load-balancer
    groups: [""]
    kinds: [Service]
    when: [{field: /spec/type, holds: [LoadBalancer]}]
    id: [/status/loadBalancer/ingress/0/hostname, /status/loadBalancer/ingress/0/ip]
  # Without a finalizer, these only configure a proxy that runs in the cluster.
  - what: load-balancer
    groups: [networking.k8s.io, gateway.networking.k8s.io]
    kinds: [Ingress, Gateway]
    finalized: true
    id: [/status/loadBalancer/ingress/0/hostname, /status/loadBalancer/ingress/0/ip, /status/addresses/0/value]
  # Karpenter and Cluster API
  - {what: node, groups: [karpenter.sh], kinds: [NodeClaim], id: [/status/providerID]}
  - {what: node, groups: [""], kinds: [Node], finalizer: karpenter.sh/termination, id: [/spec/providerID]}
  - {what: node, groups: [cluster.x-k8s.io], kinds: [Machine], id: [/spec/providerID]}
  - what: cluster
    groups: [cluster.x-k8s.io, hypershift.openshift.io]
    kinds: [Cluster, HostedCluster]
    id: [/spec/controlPlaneEndpoint/host, /status/controlPlaneEndpoint/host]
  # external-dns
  - {what: dns-record, groups: [externaldns.k8s.io], kinds: [DNSEndpoint], id: [/spec/endpoints/0/dnsName]}
  # Crossplane, AWS Controllers for Kubernetes and Config Connector
  - what: cluster
    groups:
      - eks.aws.upbound.io
      - eks.aws.m.upbound.io
      - container.gcp.upbound.io
      - container.gcp.m.upbound.io
      - containerservice.azure.upbound.io
      - containerservice.azure.m.upbound.io
      - eks.services.k8s.aws
      - container.cnrm.cloud.google.com
    kinds: ["*Cluster"]
  - what: database
    groups:
      - rds.aws.upbound.io
      - rds.aws.m.upbound.io
      - sql.gcp.upbound.io
      - sql.gcp.m.upbound.io
      - dbforpostgresql.azure.upbound.io
      - dbforpostgresql.azure.m.upbound.io
      - database.aws.crossplane.io
      - rds.services.k8s.aws
      - sql.cnrm.cloud.google.com
    kinds: ["*Instance", "*Cluster", "*Database", "*Server"]
  # Argo Workflows deletes the artifacts from their bucket.
  - {what: resource, groups: [argoproj.io], kinds: [Workflow], finalizer: workflows.argoproj.io/artifact-gc}
  - what: nothing
    groups:
      - "*.toolkit.fluxcd.io"
      - fluxcd.controlplane.io
      - argoproj.io
      - pkg.crossplane.io
      - operators.coreos.com
      - core.cnrm.cloud.google.com
  # Their finalizers only wait until nothing uses them.
  - what: nothing
    groups: ["*.crossplane.io", "*.upbound.io", gateway.networking.k8s.io]
    kinds: ["*ProviderConfig", GatewayClass]
