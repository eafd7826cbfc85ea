# Case 3 of Yuan et al., "Decentralized Training of Foundation Models in Heterogeneous
# Environments" (2022): two sites.
name: universities
regions:
  - {name: Ohio, devices: 32}
  - {name: Virginia, devices: 32}
within: {delay_ms: 1, bandwidth_gbps: 5}
links:
  - {between: [Ohio, Virginia], delay_ms: 11, bandwidth_gbps: 1.12}
