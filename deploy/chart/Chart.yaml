apiVersion: v2
name: muster
description: A DNS server for Kubernetes
type: application
version: 0.1.0
appVersion: dev
keywords: [dns, coredns, kube-dns]
