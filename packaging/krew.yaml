apiVersion: krew.googlecontainertools.github.com/v1alpha2
kind: Plugin
metadata:
  name: unwind
spec:
  version: v@VERSION@
  homepage: @HOMEPAGE@
  shortDescription: Ordered apply and complete, safe teardown
  description: |
    Takes down a release, a Helm release, a Flux installation, a namespace or any
    object in a safe order, proves that it is gone, and explains what is stuck.
  platforms:
    - selector:
        matchLabels: {os: @OS@, arch: @ARCH@}
      uri: @DOWNLOADS@/@NAME@.tar.gz
      sha256: "@SHA256@"
      bin: kubectl-unwind
      files:
        - {from: "*/bin/kubectl-unwind", to: .}
        - {from: "*/LICENSE", to: .}
