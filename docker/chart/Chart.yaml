apiVersion: v2
name: fleetkeeper
description: Finds what Kubernetes workloads leave behind, previews what a change destroys, and acts only on approval.
type: application
version: 0.1.0
appVersion: 0.1.0
