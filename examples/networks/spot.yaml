# Case 2 of Yuan et al., "Decentralized Training of Foundation Models in Heterogeneous
# Environments" (2022): eight machines of four devices, and 32 of one.
name: spot
regions:
  - {name: spot_instance, count: 8, devices: 4}
  - {name: standalone, devices: 32, within: {delay_ms: 0, bandwidth_gbps: 1.25}}
within: {delay_ms: 0, bandwidth_gbps: 100}
between: {delay_ms: 0, bandwidth_gbps: 1.25}
