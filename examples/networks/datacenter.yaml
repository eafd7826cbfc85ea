# Case 1 of Yuan et al., "Decentralized Training of Foundation Models in Heterogeneous
# Environments" (2022): eight machines of eight devices in one data centre.
name: datacenter
regions:
  - {name: instance, count: 8, devices: 8}
within: {delay_ms: 0, bandwidth_gbps: 100}
between: {delay_ms: 0, bandwidth_gbps: 3.125}
