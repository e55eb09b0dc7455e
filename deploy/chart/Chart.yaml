apiVersion: v2
name: usher
description: A highly available admission webhook gateway
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.30.0-0"
