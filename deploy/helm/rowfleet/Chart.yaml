apiVersion: v2
name: rowfleet
description: A distributed parameter server for graph networks and recommenders
version: 0.1.0
appVersion: "0.1.0"
kubeVersion: ">=1.28.0-0"
