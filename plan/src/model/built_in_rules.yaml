# The built-in rules for external resources. The format is the same as that of a user's rules file.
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
    unique: [/status/externalRef, /status/selfLink]
    leave: {metadata: {annotations: {cnrm.cloud.google.com/deletion-policy: abandon}}}
    inputs: [/spec]
