apiVersion: drover/v1
name: PACKAGE
clusters:
  PACKAGE:
    kind: app
    package: .
    version: 1.0.0
